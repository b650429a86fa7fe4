"""Check that no registered, pinned or logged file was changed, removed or added."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import sha256
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.pack import pack_faults
from wardflow.operations.audit.review import review
from wardflow.registry.chain_heads import Heads, head_faults
from wardflow.registry.entries import Entry, Forgot, Retired, is_approval
from wardflow.registry.history import HEAD, HISTORY, read_history
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import WAIT_S, Registry
from wardflow.registry.version import RECORD, differences
from wardflow.registry.version_data import VersionData
from wardflow.registry.wording import describe_event


@dataclass
class Verification:
    faults: list[str] = field(default_factory=list)
    authorised_removals: list[str] = field(default_factory=list)
    checked: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    """What an auditor should ask about, though nothing was tampered with."""
    approver_changes: list[str] = field(default_factory=list)


def verify(workspace: Workspace, heads: Heads | None = None) -> Verification:
    """Hash every registered, pinned and logged file. `heads` were kept elsewhere by `audit head`."""
    with workspace.using_data():
        return _verify(workspace, heads)


def _verify(workspace: Workspace, heads: Heads | None) -> Verification:
    try:
        # Listed in the same moment as the history, since a run may register a version meanwhile.
        with hold(workspace, "registry", WAIT_S):
            registry = Registry.read(workspace)
            strays = list(_strays(registry))
    except VerificationFailed as error:
        return Verification([str(error).removesuffix(".")])
    try:
        listed = workspace.params().approvers
    except ConfigError:  # A slip in params.yaml must not keep an auditor from the records.
        listed = None
    found = _verify_entries(registry.history, listed)
    found.faults += strays
    version_data, pinned = VersionData(registry), dict[Blob, list[str]]()
    for version in registry.versions.values():
        faults = version.faults()
        found.faults += faults
        if version.name not in registry.retired and not any(f"/{RECORD} was" in fault for fault in faults):
            index = version_data.index(version)
            for blob in [index] if version_data.cache.fault(index) else version_data.blobs(version):
                pinned.setdefault(blob, []).append(version.name)
    for blob, models in pinned.items():
        if fault := version_data.cache.fault(blob):
            found.faults.append(f"{version_data.shown(blob)}, pinned by {', '.join(models)}, was {fault}")
    # The pin may protect more than this, as it does while a version is being registered.
    if not pinned.keys() <= version_data.cache.pinned():
        listing, _ = version_data.cache.pin_texts(pinned)
        found.faults.append(
            f"data/pinned.dvc, or its listing {listing.name} in the cache, was changed or removed"
        )
    found.faults += _forgotten_list_faults(registry)
    faults, batches = PredictionLog(workspace).verify(registry.amended_batches())
    found.faults += faults
    if heads and not found.faults:
        found.faults += head_faults(registry, heads)
    found.checked |= {
        "versions": len(registry.versions),
        "pinned files": len(pinned),
        "prediction batches": batches,
    }
    return found


def verify_pack(folder: Path) -> Verification:
    """The files of an exported pack, and then what its history says."""
    faults = pack_faults(folder)
    return Verification(faults) if faults else _verify_entries(read_history(folder))


def require_intact(workspace: Workspace, heads: Heads | None = None) -> None:
    if faults := verify(workspace, heads).faults:
        raise VerificationFailed(f"The workspace does not verify: {'; '.join(faults)}.")


def _verify_entries(history: list[Entry], listed: Mapping[str, str] | None = None) -> Verification:
    remarks, approvals = review(history, listed), [e for e in history if is_approval(e)]
    return Verification(
        faults=[remark.text for remark in remarks if remark.is_fault],
        warnings=[remark.text for remark in remarks if not remark.is_fault],
        authorised_removals=[_removal(e) for e in history if e["event"] in ("retired", "forgot")],
        approver_changes=[
            f"{e['time']}, account {e['account']} (history entry {e['number']}): {describe_event(e)}"
            for e in history
            if e["event"] == "approvers changed"
        ],
        checked={
            "history entries": len(history),
            "signed approvals": sum("signature" in entry for entry in approvals),
            "unsigned approvals": sum("signature" not in entry for entry in approvals),
            "looks": sum(entry["event"] == "looked" for entry in history),
        },
    )


def _strays(registry: Registry) -> Iterator[str]:
    root = registry.workspace.registry
    known = {root / HISTORY, root / HEAD}
    for version in registry.versions.values():
        known |= {version.folder, version.folder.parent}
    for path in sorted({*root.glob("*"), *root.glob("*/*")} - known):
        yield f"registry/{path.relative_to(root)} was added"


def _forgotten_list_faults(registry: Registry) -> list[str]:
    """Check the list of forgotten patients, without which they would come back with the next export."""
    lists = [entry["list"] for entry in registry.history if entry["event"] in ("forgot", "barred")]
    path = registry.workspace.forgotten_file
    expected, found = (
        {path.name: lists[-1]} if lists else {},
        {path.name: sha256(path)} if path.exists() else {},
    )
    return differences("data", expected, found)


def _removal(entry: Retired | Forgot) -> str:
    what = f"the data of {entry['model']}" if entry["event"] == "retired" else "a patient"
    return (
        f"{entry['time']}: {entry['by']} removed {what} (history entry {entry['number']}): {entry['reason']}"
    )
