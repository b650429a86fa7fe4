"""Who may approve, and the signatures that prove that they did.

params.yaml says who may. The history says who might at each moment, so an approval is held to the list of its
own day, also in a pack and after a key was replaced.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from wardflow.core.errors import VerificationFailed
from wardflow.core.workspace import Workspace
from wardflow.registry.entries import (
    Approval,
    ApprovalRequest,
    Decider,
    Entry,
    Promoted,
    Refused,
    Remapped,
)
from wardflow.registry.history import next_entry
from wardflow.registry.keys import SigningKey, is_signed
from wardflow.registry.registry import Change, change

Kind = TypeVar("Kind", Promoted, Remapped)


def approvers_after(history: Sequence[Entry]) -> dict[str, str]:
    """The public keys, by name, that were in force at the end of these entries."""
    return next(
        (entry["approvers"] for entry in reversed(history) if entry["event"] == "approvers changed"), {}
    )


def record_approvers(workspace: Workspace) -> None:
    """Enter the list of params.yaml in the history, if it has changed."""
    with change(workspace) as pending:
        before, now = approvers_after(pending.registry.history), workspace.params().approvers
        if now != before:
            pending.events.append({"event": "approvers changed", "approvers": now, "before": before})


def objection(approvers: Mapping[str, str], by: str, public_key: str | None) -> str | None:
    """Why `by` may not approve with this key. None if they may."""
    if not approvers or (public_key and approvers.get(by) == public_key):
        return None
    if not public_key:
        return "it has no signature"
    owner = next((name for name, key in approvers.items() if key == public_key), None)
    return f"its key is that of {owner}, not of {by}" if owner else "its key is not an approver's"


def request(event: Literal["promoted", "remapped"], model: str, who: Decider) -> ApprovalRequest:
    return {"event": event, "model": model, "by": who["by"], "reason": who["reason"]}


def refusal(asked: ApprovalRequest, obstacles: list[str]) -> Refused:
    return {
        "event": "promotion refused" if asked["event"] == "promoted" else "remap refused",
        "model": asked["model"],
        "by": asked["by"],
        "reason": asked["reason"],
        "obstacles": obstacles,
    }


def admit(workspace: Workspace, approval: ApprovalRequest, key_file: Path | None) -> SigningKey | None:
    """Check that this person may approve, and return their key, if any. A refusal is recorded and raised."""
    key = SigningKey(key_file) if key_file else None
    record_approvers(workspace)
    with change(workspace) as pending:
        approvers = approvers_after(pending.registry.history)
        if why := objection(approvers, approval["by"], key.public if key else None):
            pending.events.append(refusal(approval, [why]))
    if why:
        raise VerificationFailed(
            f"The approval of {approval['model']} is refused: {why}. params.yaml lists approvers, so give one "
            f"of their names as --by ({', '.join(approvers)}), and that person's private key as --key."
        )
    return key


def approve(pending: Change, approval: Kind, key: SigningKey | None) -> Kind:
    """Make an admitted approval the change's one event.

    The signature covers the whole entry. That holds its number and the hash of the entry before it, so it is
    valid in no other place and in no other workspace.
    """
    history = pending.registry.history
    if objection(approvers_after(history), approval["by"], key.public if key else None):
        raise VerificationFailed("The approvers changed meanwhile. Run the command again.")
    approval = approval.copy()
    approval["model_sha256"] = pending.registry.versions[approval["model"]].sha256
    if key:
        approval["key"] = key.public
        approval = next_entry(history, approval)
        del approval["hash"]
        approval["signature"] = key.sign(_signed_part(approval))
    pending.events.append(approval)
    return approval


def approval_fault(entry: Approval, approvers: Mapping[str, str]) -> str | None:
    """What is wrong with a recorded approval, given the list of its day."""
    key, signature = entry.get("key", ""), entry.get("signature", "")
    if (key or signature) and not is_signed(_signed_part(entry), signature, key):
        return "its signature does not match it"
    return objection(approvers, entry["by"], key)


def _signed_part(entry: Approval) -> dict[str, object]:
    return {name: value for name, value in entry.items() if name not in ("signature", "hash")}
