"""Gives a version today's mapping. Its files stay as they are: the history holds the mapping."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wardflow.config.branch import mapping_differences
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import digest
from wardflow.core.workspace import Workspace
from wardflow.evaluation.gate import KEYS
from wardflow.operations.loading import LoadedModel, load_model
from wardflow.operations.probe import TOLERANCE
from wardflow.registry.approvers import admit, approve, request
from wardflow.registry.entries import RemapEffect, Remapped, ScoreCounts
from wardflow.registry.promotion import decider
from wardflow.registry.registry import Registry, change


def remap(
    workspace: Workspace,
    model: str,
    by: str,
    reason: str,
    export: str | None = None,
    *,
    record: bool = True,
    key_file: Path | None = None,
) -> Remapped:
    """Adopt the mapping, and return the history's entry, whose `effect` compares the scores of an export.

    That is `export`, or else `scoring.path`, or else the source. These scores are neither logged nor delivered.
    """
    who, loaded = decider(by, reason), load_model(workspace.root, model)
    version, section = loaded.version, workspace.params().model(loaded.version.model)
    old, new = Registry.open(workspace).scoring_settings(version).mapping(), section.mapping()
    if not (changed := list(mapping_differences(version.branch, old, new))):
        raise ConfigError(f"{version.name} already reads exports as params.yaml says.")
    loaded.branch.require_same_inputs(version.settings, section, loaded.contract)
    path, format = workspace.locate(section.source.path), None
    if export:
        path = export if "://" in export else Path(export).expanduser()
    elif section.scoring.path:
        path, format = workspace.locate(section.scoring.path), section.scoring.format
    if export and isinstance(path, Path) and not path.exists():
        raise ConfigError("The path of --on does not exist.")
    approval = request("remapped", version.name, who)
    key = admit(workspace, approval, key_file) if record else None
    event: Remapped = {
        **approval,
        "event": "remapped",
        "changed": changed,
        "mapping": new,
        "mapping_sha256": digest(new),
        "previous_mapping_sha256": digest(old),
        "effect": _effect(*(_scores(loaded, mapping, path, format) for mapping in (old, new))),
    }
    if not record:
        return event
    with change(workspace) as pending:
        if pending.registry.scoring_settings(version).mapping() != old:
            raise ConfigError(f"{version.name} was remapped meanwhile. Run the command again.")
        return approve(pending, event, key)


def _scores(
    model: LoadedModel, mapping: Mapping[str, Any], path: str | Path, format: str | None
) -> pd.DataFrame | str:
    """The scores by a mapping, or why there are none: a mapping may be adopted before its export arrives."""
    with model.workspace.scratch() as scratch:
        try:
            config = model.config(path, format, mapping)
            return model.checked_scores(path, config, scratch / "inputs")
        except (ConfigError, DataRefused) as error:
            return str(error)


def _effect(before: pd.DataFrame | str, after: pd.DataFrame | str) -> RemapEffect:
    effect: RemapEffect = {"before": _counts(before), "after": _counts(after)}
    if isinstance(before, str) or isinstance(after, str):
        return effect
    keys = [key for key in KEYS if key in before]
    old, new = (
        table.set_index(keys).filter(regex="^risk|^alert$").astype(float) for table in (before, after)
    )
    old, new = old.align(new)
    gaps = (new - old).abs()
    had, has = (table.filter(regex="^risk").notna().any(axis=1) for table in (old, new))
    return {
        **effect,
        "risks_lost": int((had & ~has).sum()),
        "risks_gained": int((has & ~had).sum()),
        "risks_changed": int((gaps.filter(regex="^risk") > TOLERANCE).any(axis=1).sum()),
        "alerts_changed": int((old.eq(1) != new.eq(1))["alert"].sum()) if "alert" in old else None,
        "largest_change": round(float(np.nanmax(gaps.filter(regex="^risk").to_numpy(), initial=0)), 3),
    }


def _counts(scores: pd.DataFrame | str) -> ScoreCounts:
    if isinstance(scores, str):
        return {"refused": scores}
    counts: ScoreCounts = {
        "rows": len(scores),
        "not_scored": int(scores["not_scored"].notna().sum()),
        "caution": int(scores["caution"].notna().sum()),
    }
    if "alert" in scores:
        counts["alerts"] = int(scores["alert"].sum())
    return counts
