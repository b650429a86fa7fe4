"""`wardflow audit verify` for an exported model. None of its code runs."""

from pathlib import Path

from wardflow.core.errors import VerificationFailed
from wardflow.core.files import hash_tree, sha256
from wardflow.core.own_code.sources import own_code_below
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.verify import Verification
from wardflow.operations.portable.model import private_folder
from wardflow.operations.portable.model_file import ExportFacts, unpack
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version


def verify_model_file(path: Path, workspace: Workspace | None = None) -> Verification:
    """Check every byte of the file, and with a workspace that its history registered this version."""
    with private_folder() as folder:
        try:
            version, facts = unpack(path, folder)
        except VerificationFailed as error:
            return Verification([str(error).removesuffix(".")])
        found = Verification(checked={"files": len(hash_tree(folder))})
        found.warnings += sorted(
            {f"it runs its author's code {c.import_path}" for c in own_code_below(folder)}
        )
    if workspace:
        _hold_against(Registry.open(workspace), version, facts, found)
        return found
    if facts["status"] != "champion":
        found.warnings.append(f"{version.name} was not the champion when it was exported ({facts['status']})")
    found.warnings.append(
        f"who made the file was not checked. Compare its SHA-256, {sha256(path)}, with the one that `export` printed"
    )
    return found


def _hold_against(registry: Registry, version: Version, facts: ExportFacts, found: Verification) -> None:
    own, then = registry.versions.get(version.name), registry.history[: facts["history_entries"]]
    if not own or own.sha256 != version.sha256:
        found.faults.append(f"this workspace did not register the file's {version.name}")
    elif not then or then[-1]["hash"] != facts["history_head"]:
        found.faults.append("this workspace's history is not the one from which the file was exported")
    elif Registry(registry.workspace, then).scoring_settings(own).mapping() != facts["mapping"]:
        found.faults.append(f"the file's mapping is not the one that {own.name} had when it was exported")
    else:
        found.checked["history entries"] = len(then)
        if (status := registry.statuses[own.name]) != "champion":
            found.warnings.append(f"{own.name} is not the champion ({status})")
        if registry.scoring_settings(own).mapping() != facts["mapping"]:
            found.warnings.append(f"{own.name} was remapped since. Export it again")
