"""What a stage depends on besides data: its parameters, its code and its libraries.

The `stamp` stage writes one file for each stage, and DVC reruns a stage when its file changes. Stages read
their parameters from this snapshot, so editing params.yaml during a run cannot mislabel a result.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wardflow.config.document import parse_params
from wardflow.config.params import Params
from wardflow.config.section import Section
from wardflow.core.files import digest, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.tasks.engine.fingerprint import fingerprint, scoring_fingerprint
from wardflow.tasks.engine.stage import Stage

STAMPS = "data/stamps"
SNAPSHOT = f"{STAMPS}/params.json"


def stamp_file(name: str) -> str:
    return f"{STAMPS}/{name}.json"


def write_stamps(root: Path, params: Params, stages: Iterable[Stage], forgotten: Forgotten) -> None:
    plain = params.model_dump(mode="json", exclude={"approvers", "backup", "notify", "serve", "workers"})
    for branch in params.branches:
        # Only the export's content counts. Its path may name a patient, and stamps go into the registry.
        plain[branch]["source"]["path"] = "."
        for key in ("scoring", "monitoring", "card"):
            del plain[branch][key]
    write_json(root / SNAPSHOT, plain)
    for stage in stages:
        stamp: dict[str, Any] = {"params": {key: _lookup(plain, key) for key in stage.params}}
        if forgotten and stage.step == "ingest":
            stamp["forgotten"] = digest(sorted(forgotten.marks))
        if stage.step == "register":
            stamp["scoring"] = scoring_fingerprint(stage.branch)
        write_json(root / stamp_file(stage.name), stamp | fingerprint(stage.function))


def read_snapshot(root: Path) -> Params:
    return parse_params(read_json(root / SNAPSHOT))


def only(section: Any, keys: Iterable[str]) -> Any:
    """A copy with nothing but the dotted keys, so that a stage cannot use what it did not declare."""
    paths = [key.partition(".") for key in keys]
    copy = section.model_copy()
    for name, value in section:
        below = [rest for head, _, rest in paths if head == name]
        if not below:
            del vars(copy)[name]
        elif all(below) and isinstance(value, Section):
            vars(copy)[name] = only(value, below)
    return copy


def _lookup(plain: Any, key: str) -> Any:
    for part in key.split("."):
        plain = plain[part]
    return plain
