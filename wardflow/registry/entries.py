"""The kinds of entry in the history. `event` tells them apart, and `model` is a version's name, such as icu@3."""

from typing import Any, Literal, NotRequired, TypeGuard

from typing_extensions import TypedDict

from wardflow.registry.record import VersionFacts


class Seal(TypedDict, total=False):
    """What the history adds to an event when it writes it. Every entry that is read has all of these."""

    format_version: int
    time: str
    account: str
    number: int
    """Its place in the history, from 1."""
    previous: str | None
    hash: str


class Registered(Seal, VersionFacts):
    event: Literal["registered"]
    sha256: str
    """Of the version's record."""


class RecordedFinding(TypedDict):
    criterion: str
    passed: bool
    value: float | None
    note: str


class Alerted(TypedDict):
    """The stays of a cohort whose outcome a delivered alert may have changed."""

    stays: int | None
    """None for under 11 patients."""
    share: float
    holds_promotion: bool
    without: dict[str, float]
    """The figures of the other test stays, if enough are left. `found` is the share of cases found in time."""


class Verdict(Seal):
    """The gate's judgement of a version."""

    event: Literal["gated"]
    model: str
    passed: bool
    findings: list[RecordedFinding]
    criteria: dict[str, object]
    """The `gate` section of params.yaml."""
    criteria_fixed_before_run: bool
    champion: str | None
    split: str
    """A digest of the settings that chose the test patients."""
    test_uses: int
    """How many verdicts these test patients have served, with this one."""
    alerted: NotRequired[Alerted]


class Decider(Seal):
    """Who decided, and why."""

    by: str
    reason: str


class _Approval(Decider):
    model: str
    model_sha256: NotRequired[str]
    key: NotRequired[str]
    """The public key that verifies `signature`. An unsigned approval has neither."""
    signature: NotRequired[str]


class ApprovalRequest(_Approval):
    event: Literal["promoted", "remapped"]


class Promoted(_Approval):
    event: Literal["promoted"]
    override: bool
    obstacles: list[str]


class ScoreCounts(TypedDict, total=False):
    """Of the scores of one export, or only why it was `refused`."""

    refused: str
    rows: int
    not_scored: int
    caution: int
    alerts: int


class RemapEffect(TypedDict):
    """An export's scores under the old and the new mapping. They are compared only if both could read it."""

    before: ScoreCounts
    after: ScoreCounts
    risks_lost: NotRequired[int]
    risks_gained: NotRequired[int]
    risks_changed: NotRequired[int]
    alerts_changed: NotRequired[int | None]
    largest_change: NotRequired[float]


class Remapped(_Approval):
    event: Literal["remapped"]
    changed: list[str]
    """The settings that differ."""
    mapping: dict[str, Any]
    mapping_sha256: str
    previous_mapping_sha256: str
    effect: RemapEffect


class Refused(Decider):
    event: Literal["promotion refused", "remap refused"]
    model: str
    obstacles: list[str]


class RolledBack(Decider):
    event: Literal["rolled back"]
    model: str
    champion: str
    """The version that took `model`'s place."""


class Retired(Decider):
    event: Literal["retired"]
    model: str


class Forgot(Decider):
    """A patient was removed from stored data."""

    event: Literal["forgot"]
    versions: dict[str, list[str]]
    """The SHA-256 and MD5 of the new index of each version that held the patient."""
    batches: dict[str, str]
    """The SHA-256 of the new list of files of each batch of predictions that did."""
    list: str
    """The SHA-256 of the list of forgotten patients."""


class Barred(Decider):
    """An id that no stored data held joined the list of forgotten patients."""

    event: Literal["barred"]
    list: str


class ApproversChanged(Seal):
    """Both tables hold public keys, by name."""

    event: Literal["approvers changed"]
    approvers: dict[str, str]
    before: dict[str, str]


class Looked(Seal):
    event: Literal["looked"]
    command: str
    model: str | None


Approval = Promoted | Remapped
Decision = Approval | Refused | RolledBack | Retired | Forgot | Barred
"""What a person did, with their name and reason."""
Entry = Registered | Verdict | Decision | ApproversChanged | Looked


def is_approval(entry: Entry) -> TypeGuard[Approval]:
    """Whether it is of a kind that needs an approver."""
    return entry["event"] in ("promoted", "remapped")
