"""Authorised removals: a version's data, or a patient from everything. Each is one change, with a history entry."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from wardflow.core.dvc_repo import SITE_CACHE, blocking_dvc_commands
from wardflow.core.dvc_repo.lock_file import LockFile
from wardflow.core.errors import ConfigError
from wardflow.core.files import sha256
from wardflow.core.forgotten import HIDDEN, HOSPITALIZATION, word_pattern
from wardflow.core.locks import GLANCE_S, hold
from wardflow.core.workspace import Workspace
from wardflow.operations.erasure import Erasure
from wardflow.operations.free_text import without_ids
from wardflow.operations.pruning import cache_leftovers
from wardflow.registry.entries import Barred, Forgot
from wardflow.registry.promotion import decider
from wardflow.registry.registry import Registry, change
from wardflow.registry.version_data import VersionData


class RetireResult(TypedDict):
    model: str


class ForgetResult(TypedDict):
    """What the patient was removed from. `Erasure` explains the keys."""

    versions: list[str]
    prediction_batches: int
    merged_ids: int
    score_files: list[str]
    is_record_id: bool
    other_files: list[str]
    found: bool
    was_forgotten: bool


def retire(workspace: Workspace, model: str, by: str, reason: str) -> RetireResult:
    """Drop the data that only this version pins. Its record, report and weights stay."""
    who = decider(without_ids(workspace, by), without_ids(workspace, reason))
    with _exclusive_scratch(workspace) as scratch, change(workspace) as pending:
        version, version_data = pending.registry.resolve(model), VersionData(pending.registry)
        if version == pending.registry.champion(version.model):
            raise ConfigError(
                f"{version.name} is the champion. Promote another version, or roll back, first."
            )
        if version.name not in pending.registry.retired:
            pending.events.append({"event": "retired", "model": version.name, **who})
        blobs = version_data.all_blobs(but_for=[version])
        pending.replace |= version_data.cache.draft_pin(blobs, scratch)
        pending.remove += cache_leftovers(version_data, blobs, LockFile.read(workspace))
        pending.remove.append(workspace.data / "store" / "monitor" / version.model)
    return {"model": version.name}


def forget(
    workspace: Workspace, patient_id: str, by: str, reason: str, wait_s: float = GLANCE_S
) -> ForgetResult:
    """Remove a patient from all that the workspace stores, and keep them out from now on.

    An id that occurs nowhere is only kept out.
    """
    who, patient_id = decider(by, reason), patient_id.strip()
    if not patient_id:
        raise ConfigError("Name the patient.")
    with _exclusive_scratch(workspace, wait_s) as scratch:
        erasure = Erasure(VersionData(Registry.open(workspace)), patient_id, scratch)
        done: ForgetResult = {
            "versions": list(erasure.versions),
            "prediction_batches": len(erasure.batches),
            "merged_ids": sum(
                not id.startswith(HOSPITALIZATION) for id in erasure.patient_ids - {patient_id}
            ),
            "score_files": erasure.score_files,
            "is_record_id": erasure.is_record_id and not erasure.found,
            "other_files": erasure.other_files,
            "found": erasure.found,
            "was_forgotten": workspace.forgotten().covers("", patient_id),
        }
        if done["was_forgotten"] and not erasure.found and not workspace.linked_file.exists():
            return done
        who = decider(
            *(
                re.sub(word_pattern([patient_id]), HIDDEN, without_ids(workspace, text))
                for text in (by, reason)
            )
        )
        replace(erasure.forgotten, has_new_merge=False).save(listed := scratch / "forgotten.json")
        event: Barred | Forgot = {"event": "barred", "list": sha256(listed), **who}
        if erasure.found:
            indexes = {name: list(index) for name, index in erasure.versions.items()}
            event = {**event, "event": "forgot", "versions": indexes, "batches": erasure.batches}
        with change(workspace) as pending:
            pending.events.append(event)
            pending.replace |= {**erasure.replace, workspace.forgotten_file: listed}
            pending.remove += [*erasure.remove, workspace.linked_file]
            # DVC's own index lists the names of files.
            pending.remove += [workspace.root / SITE_CACHE] if erasure.found else []
    return done


@contextmanager
def _exclusive_scratch(workspace: Workspace, wait_s: float = GLANCE_S) -> Iterator[Path]:
    """A scratch folder, once scores and audits have ended, while no run and no DVC command can start."""
    with (
        hold(workspace, "run", max(wait_s, GLANCE_S)),
        workspace.scratch(alone=True) as scratch,
        blocking_dvc_commands(workspace),
        hold(workspace, "stage"),  # DVC lets go of its lock while a stage runs.
    ):
        yield scratch
