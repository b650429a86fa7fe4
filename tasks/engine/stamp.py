"""What a stage depends on besides data: its parameters, its code and its libraries.

The `stamp` stage writes one file for each stage, and DVC reruns a stage when its file changes. Stages read
their parameters from this snapshot, so editing params.yaml during a run cannot mislabel a result.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wardflow.config.document import parse_params
from wardflow.config.imported import imported_in
from wardflow.config.params import Params
from wardflow.core.branch import branch_named
from wardflow.core.files import digest, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.own_code.sources import OwnCode
from wardflow.tasks.engine.fingerprint import fingerprint, scoring_fingerprint
from wardflow.tasks.engine.stage import Stage, only

STAMPS = "data/stamps"
SNAPSHOT = f"{STAMPS}/params.json"


def stamp_file(name: str) -> str:
    return f"{STAMPS}/{name}.json"


def write_stamps(root: Path, params: Params, stages: Iterable[Stage], forgotten: Forgotten) -> None:
    plain = params.model_dump(mode="json", exclude={"approvers", "backup", "notify", "serve", "workers"})
    for section in (plain[branch] for branch in params.branches):
        # Only the export's content counts. Its path may name a patient, and stamps go into the registry.
        section["source"]["path"] = "."
        for keys in (section, *section["models"].values()):
            for key in ("scoring", "monitoring", "card"):
                keys.pop(key, None)
    write_json(root / SNAPSHOT, plain)
    snapshot, views = parse_params(plain), dict[str, Any]()
    for stage in stages:
        if stage.model not in views:
            views[stage.model] = stage.view(snapshot).model_dump(mode="json")
        step = stage.step
        stamp: dict[str, Any] = {"params": {key: _lookup(views[stage.model], key) for key in step.params}}
        if forgotten and step.name == "ingest":
            stamp["forgotten"] = digest(sorted(forgotten.marks))
        if step.name == "register":
            stamp["scoring"] = scoring_fingerprint(branch_named(stage.branch))
        stamp |= fingerprint(step.function, *step.uses)
        for code in own_code_of(root, stage, snapshot):
            stamp["code"] |= code.hashes
            stamp["libraries"] |= code.distributions
        write_json(root / stamp_file(stage.name), stamp)


def own_code_of(root: Path, stage: Stage, params: Params) -> list[OwnCode]:
    """The user's code that a stage's parameters name, as it is now."""
    declared = only(stage.view(params), stage.step.params)
    return [OwnCode.gather(root, imported) for imported in imported_in(declared)]


def read_snapshot(root: Path) -> Params:
    return parse_params(read_json(root / SNAPSHOT))


def _lookup(plain: Any, key: str) -> Any:
    for part in key.split("."):
        plain = plain[part]
    return plain
