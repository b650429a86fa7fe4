"""From a version and a labelled export to rounded figures. Nothing here needs a workspace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from wardflow.core.branch import Branch
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.core.results import SharedResults
from wardflow.evaluation.assessor import Assessor, Export, Labelled
from wardflow.evaluation.gate import KEYS
from wardflow.evaluation.observer import Watched
from wardflow.evaluation.paired import Comparator, compare
from wardflow.evaluation.paired_results import Comparison
from wardflow.evaluation.ward import Ward, flags
from wardflow.operations.evaluate.ledger import Ledger
from wardflow.operations.evaluate.logged import Given
from wardflow.operations.evaluate.needs import site_needs
from wardflow.operations.evaluate.results import RULES, Evaluation, SiteNeeds
from wardflow.registry.published import publish, round_by

NOT_LOGGED = "the log has no score for it"
NOT_IN_EXPORT = "it was scored, but the export lacks it"
NO_SCORE = "no score was given"
REREAD = (
    "The model's scores are as they were logged, but bedside and recorded scores come from this export. Values that "
    "were corrected or added since reach only those, and can favour either side."
)


@dataclass(frozen=True)
class Learnt:
    """The patients that a version was trained or tuned on."""

    patients: set[str]
    marks: Callable[[], pd.Series]
    """`Assessor.marks` of its own data."""


@dataclass(frozen=True)
class Subject:
    """A version that is evaluated, or that stands beside one."""

    name: str
    branch: Branch[Any, Any]
    watched: Watched[Any, Any]
    contract: Any
    predicts: str
    synthetic: bool
    learnt: Learnt | None = None
    """None where its patients are not known."""
    given: Given | None = None
    """Its logged scores, which then take the place of new ones."""

    @cached_property
    def assessor(self) -> Assessor[Any]:
        return self.branch.assessor(self.watched)


def assess(
    subject: Subject,
    export: Export[Any],
    scratch: Path,
    rivals: Sequence[Subject] = (),
    variables: Sequence[str] = (),
    seed: int = 0,
) -> Evaluation:
    """Judge the subject beside other versions and the export's own scores. `scratch` is an empty, private folder."""
    assessor, everyone = subject.assessor, [subject, *rivals]
    assessor.require_recorded(export, variables)
    for version in everyone:
        if version.branch.name != subject.branch.name:
            raise ConfigError(f"{version.name} reads another kind of data than {subject.name}.")
        if export.is_elsewhere and not version.given:
            _require_inputs(version, export)
    labelled = _labelled(assessor, export, scratch)
    ledger = Ledger(labelled, subject.watched.stored.ID, assessor.noun)
    if subject.given:
        ledger.keep(subject.given.within_trial(ledger.rows), NOT_LOGGED)
        ledger.add_unknown(subject.given.scores[ledger.key], NOT_IN_EXPORT)
    patients = set(ledger.rows["patient_id"])
    for version in everyone:
        _leave_out_learnt(ledger, version, export, labelled)
    learnt_from = len(patients) - ledger.rows["patient_id"].nunique()
    scores, notes = zip(
        *(_scores(version, export, scratch / version.name) for version in everyone), strict=True
    )
    rows = _scored(ledger, subject, scores[0])
    cohort = ledger.cohort(rows, learnt_from)
    exact: Evaluation = {
        "model": subject.name,
        "branch": subject.branch.name,
        "outcome": subject.predicts,
        "synthetic": subject.synthetic,
        "metrics": {},
        "tested_metrics": subject.watched.results["evaluate"]["headline"],
        "cohort": cohort,
        "needs": [],
        "beside": [],
        "logged": subject.given.trial(rows) if subject.given else None,
        "notes": [*ledger.notes, *labelled.notes, *dict.fromkeys(chain(*notes))],
        "evaluate": None,
    }
    if rows["patient_id"].nunique() < MIN_PATIENTS:
        return _hidden(exact, f"There are under {MIN_PATIENTS} patients to evaluate")
    if assessor.has_alerts and "label" in rows and not Ward(rows, assessor.timing).can_be_judged:
        return _hidden(exact, f"Under {MIN_PATIENTS} patients have the outcome, or lack it")
    progress(f"Evaluating {subject.name} on {cohort['evaluated']:,} {assessor.noun}")
    recorded = assessor.recorded(export, variables, replace(labelled, rows=rows), scratch)
    keys, risks = rows[[key for key in KEYS if key in rows]], _risks(rows)
    theirs = [(rival, _joined(keys, rival, own)) for rival, own in zip(rivals, scores[1:], strict=True)]
    others = {risk: [*recorded, *(_rival(subject, *rival, risk) for rival in theirs)] for risk in risks}
    summary = assessor.figures(rows, others.get("risk", ()), seed)
    for risk in risks:
        needs, beside = _for_outcome(assessor, rows, risk, () if "beside" in summary else others[risk], seed)
        exact["needs"] += needs
        exact["beside"] += beside
    exact["beside"] += summary.get("beside", [])
    if subject.given and (reread := [other for other in exact["beside"] if other["kind"] != "version"]):
        exact["notes"].append(REREAD)
        for other in reread:
            other["is_reread"] = True
    figures = publish(subject.branch.name, cast(SharedResults, {"evaluate": summary}))["evaluate"]
    return {**round_by(RULES, exact), "metrics": figures["headline"], "evaluate": figures}


def _require_inputs(version: Subject, export: Export[Any]) -> None:
    try:
        version.branch.require_same_inputs(version.watched.trained, export.stated, version.contract)
    except ConfigError as error:
        raise ConfigError(f"The file of --params does not fit {version.name}. {error}") from None


def _labelled(assessor: Assessor[Any], export: Export[Any], scratch: Path) -> Labelled:
    try:
        return assessor.label(export, scratch)
    except DataRefused as refusal:
        if export.is_elsewhere or "source.tables" not in str(refusal):
            raise
        raise DataRefused(
            f"{refusal} If this export has another layout, as another hospital's does, name its mapping with --params."
        ) from None


def _leave_out_learnt(ledger: Ledger, version: Subject, export: Export[Any], labelled: Labelled) -> None:
    """Two hospitals may both count their patients from 1, so there an id alone does not make the same patient."""
    if version.learnt is None:
        ledger.notes.append(f"Overlap with the patients that {version.name} learnt from was not checked.")
        return
    is_learnt = ledger.rows["patient_id"].isin(version.learnt.patients)
    if not is_learnt.any():
        return
    if export.is_elsewhere:
        here, there = (
            marks[~marks.index.duplicated()]
            for marks in (version.assessor.marks(labelled.ingested), version.learnt.marks())
        )
        shared = here.index.intersection(there.index)
        if not len(shared) or (here[shared] == there[shared]).mean() < 0.5:
            ledger.notes.append(
                f"Some ids are also those of patients that {version.name} learnt from. Their {ledger.noun} differ, "
                "so they count as other people. If this is the same hospital, evaluate without --params."
            )
            return
    ledger.keep(ledger.rows[~is_learnt], f"{version.name} learnt from the patient")


def _scores(version: Subject, export: Export[Any], folder: Path) -> tuple[pd.DataFrame, Sequence[str]]:
    """Those that `score` gives, or gave. New ones are not logged, since nobody gets them."""
    if version.given:
        return version.given.scores, ()
    config, watched = version.assessor.reading(export), version.watched
    folder.mkdir()
    watched.stored.ingest_for_scoring(export.path, config, folder, watched.forgotten, version.contract)
    try:
        return version.assessor.scores(folder, version.contract, config)
    except DataRefused as refusal:
        remedy = " To evaluate by another mapping without `remap`, name its file with --params."
        raise DataRefused(f"{refusal}{remedy * ('remap' in str(refusal))}") from None


def _risks(rows: pd.DataFrame) -> list[str]:
    return list(rows.filter(regex="^risk(_|$)"))


def _joined(rows: pd.DataFrame, version: Subject, scores: pd.DataFrame) -> pd.DataFrame:
    """The rows, in their order, with the version's columns of scores. A log of release 0.1.0 has no `caution`."""
    keys = [key for key in KEYS if key in scores]
    added = dict.fromkeys([*keys, *(name for name in scores if name not in rows), "caution"])
    placed = scores.dropna(subset=keys).reindex(columns=list(added)).astype(rows.dtypes[keys].to_dict())
    if "hour" not in keys or version.assessor.timing:
        return rows.merge(placed, on=keys, how="left", validate="many_to_one")
    # A score that is given once per stay stands from its hour on.
    by_hour = rows.assign(place=np.arange(len(rows))).sort_values("hour")
    joined = pd.merge_asof(by_hour, placed.sort_values("hour"), on="hour", by="stay_id")
    return joined.sort_values("place", ignore_index=True).drop(columns="place")


def _scored(ledger: Ledger, subject: Subject, scores: pd.DataFrame) -> pd.DataFrame:
    """The rows that are judged, as an `Assessor` takes them."""
    rows = _joined(ledger.rows, subject, scores)
    risks = _risks(rows)
    rows["not_scored"] = rows["not_scored"].astype("str").fillna(NO_SCORE).where(rows[risks[0]].isna())
    if subject.assessor.has_alerts and rows["not_scored"].isna().any():
        rows[risks] = rows[risks].fillna(0)
        return rows.assign(alert=flags(rows["alert"]))
    ledger.keep(
        rows[rows["not_scored"].isna()], "not scored: " + rows.groupby(ledger.key)["not_scored"].first()
    )
    return ledger.rows.reset_index(drop=True)


def _rival(subject: Subject, rival: Subject, scores: pd.DataFrame, risk: str) -> Comparator:
    notes = (f"It predicts {rival.predicts}.",) * (rival.predicts != subject.predicts)
    return Comparator(rival.name, "version", scores.reindex(columns=[risk])[risk], notes=notes)


def _for_outcome(
    assessor: Assessor[Any],
    rows: pd.DataFrame,
    risk: str,
    others: Sequence[Comparator],
    seed: int,
) -> tuple[list[SiteNeeds], list[Comparison]]:
    """What the site needs for the outcome of one column of risks, and how the others do on it."""
    name = risk.removeprefix("risk").removeprefix("_")
    label = rows[risk.replace("risk", "label", 1)]
    is_known = label.notna().to_numpy()
    own = rows.assign(risk=rows[risk], label=label)[is_known]
    needs = [found for found in [site_needs(assessor, own)] if found]
    beside = [
        compare(own, replace(other, score=np.asarray(other.score)[is_known]), assessor.timing, seed)
        for other in others
    ]
    for result in (*needs, *beside) if name else ():
        result["outcome"] = name
    return needs, beside


def _hidden(exact: Evaluation, why: str) -> Evaluation:
    """Of too few patients, nothing is told but that."""
    exact["notes"].insert(0, f"{why}, so no figure is shown.")
    exact["cohort"].update({"unscored_share": None, "caution_share": None})
    if trial := exact["logged"]:
        trial.update({"revised_share": None, "backfilled_share": None})
    return round_by(RULES, exact)
