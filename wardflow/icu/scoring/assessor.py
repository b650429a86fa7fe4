"""The ICU branch under `wardflow evaluate`: an export's labels and own scores, and the thresholds that it needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit, logit

from wardflow.core.errors import ConfigError
from wardflow.evaluation.alarms import budget_threshold
from wardflow.evaluation.assessor import Assessor, Export, Labelled
from wardflow.evaluation.observer import Watched
from wardflow.evaluation.paired import Comparator
from wardflow.evaluation.ward import Ward
from wardflow.icu.config import Icu, IcuData, RecordedScore
from wardflow.icu.data.cohort import why_left_out
from wardflow.icu.data.gridding import build_grids
from wardflow.icu.data.kinds import as_numbers
from wardflow.icu.data.masking import mask
from wardflow.icu.data.recorded_scores import recorded_scores, spec_of_scores
from wardflow.icu.data.spec import book_for
from wardflow.icu.grid import TaskSpec
from wardflow.icu.models.evaluation import evaluate, judged_rows
from wardflow.icu.models.predictors.scores import BASELINE, BEDSIDE, load_predictors, score_labelled
from wardflow.icu.models.selection import Selection, fit_candidate
from wardflow.icu.outcomes.reasons import GIVE_ONSET, NO_ONSET, REMEDIES
from wardflow.icu.results import IcuResults
from wardflow.icu.results.evaluation import IcuEvaluation
from wardflow.icu.scoring.input_contract import InputContract
from wardflow.icu.scoring.own_labels import (
    ingest_with_outcomes,
    labelled_shards,
    rule_notes,
    with_trained_task,
)
from wardflow.icu.scoring.refusal import LacksVariables
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.set_aside import read_set_aside
from wardflow.icu.sources.stored import ingest_for_scoring

if TYPE_CHECKING:
    from markupsafe import Markup

    from wardflow.reports.blocks import Section

# The outcome of a format with a file per stay, and the built-in one that asks the same question.
_SAME_QUESTION = ({"sepsis", "sepsis-3"}, {"mortality", "death"})
_STATED_BY_THE_EXPORT = {"table", "labels"}
_LOPSIDED_SHARE = 0.1


class IcuAssessor(Assessor[Icu]):
    noun = "stays"

    def __init__(self, watched: Watched[Icu, IcuResults]) -> None:
        super().__init__(watched)
        trained = Selection.load(watched.folder / "select")
        # The other candidates were never shipped, and so gave no scores.
        kept = {n: c for n, c in trained.candidates.items() if n in (trained.shipped, BASELINE, BEDSIDE)}
        self._selection, self._spec = replace(trained, candidates=kept), trained.spec
        self.timing = trained.timing
        self.burden_unit = "per 100 patient-days" if self.timing else "per 100 stays"

    def label(self, export: Export[Icu], scratch: Path) -> Labelled:
        (config, notes), ingested = self._labelling(export), scratch / "labelled"
        ingest_with_outcomes(export.path, config, ingested, self.watched.forgotten)
        aside = pd.Series({entry.stay_id: entry.reason for entry in read_set_aside(ingested)}, dtype="str")
        if not (names := tables.read_shard_names(ingested)):
            return Labelled(pd.DataFrame(), aside, ingested)
        notes += rule_notes(ingested, config)
        parts, fates = [], []
        for name, shard in zip(names, labelled_shards(ingested, config), strict=True):
            parts.append(self._labelled_rows(shard, tables.read_table(ingested, "events", name)))
            said = {column: shard.outcomes[column] for column in ("label", "unknown_reason")}
            fates.append(tables.with_columns(shard.stays, said).to_pandas())
        stays, rows = pd.concat(fates).set_index("stay_id"), pd.DataFrame()
        if parts := [part for part in parts if len(part)]:
            rows = judged_rows(pd.concat(parts, ignore_index=True), self._spec.task)
        why = why_left_out(stays).fillna(tables.NO_PREDICTION_TIME)
        left_out = pd.concat([why[~why.index.isin(rows.get("stay_id", ()))], aside])
        return Labelled(rows, left_out, ingested, [*notes, *_loss_notes(stays, self._spec.task)])

    def _labelled_rows(self, shard: tables.Tables, events: pa.Table) -> pd.DataFrame:
        """The `outcomes` of a labelled shard, with the baselines' scores, which need its ingested `events`."""
        values = events.filter(tables.positions(events["variable"], [tables.LABEL_EVENT]) < 0)
        whole = replace(
            shard, events=pa.concat_tables([values, shard.events]) if len(shard.events) else values
        )
        known, spec = whole.select(shard.outcomes["label"].is_valid().to_numpy()), self._spec
        grids = build_grids(mask(as_numbers(known, spec), spec), spec) if len(known.stays) else ()
        return score_labelled(load_predictors({}), list(grids))

    def _labelling(self, export: Export[Icu]) -> tuple[IcuData, list[str]]:
        """The settings whose task labels this export, and what a reader must know of them."""
        trained, reading, site = self.watched.trained, self.reading(export), export.stated
        form, own = format_of(reading.source), format_of(trained.source)
        if not form.shares_labels_with(own):
            return self._labelled_by_site(reading, site, export.is_elsewhere)
        config = with_trained_task(reading, trained, self._spec)
        if form.can_derive:
            in_rule = book_for(trained).names_in(trained.task.conditions)
            variables = {
                name: v for name, v in config.variables.items() if not (v.derive and name in in_rule)
            }
            variables |= {name: v for name, v in trained.variables.items() if v.derive and name in in_rule}
            config = config.model_copy(update={"variables": variables})
        if form.can_derive and export.is_elsewhere:
            # What an export knows, and what its tables are called, is the site's to say.
            stated = site.task.model_dump(include={"deaths_known_until", "onset_after_prediction"})
            if site.task.tables and self._spec.task.name in _STATED_BY_THE_EXPORT:
                stated["tables"] = site.task.tables
            config = config.model_copy(update={"task": config.task.model_copy(update=stated)})
        theirs, ours = form.outcome(config), own.outcome(trained)
        # A variable's codes say where its values are found, and not what the outcome is.
        changed = [key for key in theirs.differences(ours) if not key.startswith(("variables.", "task."))]
        if changed and not export.is_elsewhere:
            raise ConfigError(
                f"The version's mapping of today differs in {changed[0]} from the one that it learnt from, so these "
                "labels may answer another question. If they do not, state so by naming params.yaml with --params."
            )
        return config, [_stated_note(theirs.words)] * bool(changed and theirs.words != ours.words)

    def _labelled_by_site(self, reading: Icu, site: Icu, is_elsewhere: bool) -> tuple[IcuData, list[str]]:
        """Between formats that define outcomes in different ways, the site's own task must ask the same."""
        form, ours = format_of(reading.source), self._spec.task
        config = reading.model_copy(update={"task": site.task})
        theirs = form.task(config) if is_elsewhere else None
        if not (theirs and _asks_the_same(theirs, ours)):
            timing = (
                f"hourly: true, horizon_hours: {ours.lead_hours}"
                if ours.hourly
                else f"prediction_hour: {ours.prediction_hour}"
            )
            raise ConfigError(
                f"The labels of {form.name} do not answer the version's question ({ours.name}). Name a file with "
                f"--params whose icu.task defines that outcome in this export, with {timing}."
            )
        return config, [_stated_note(form.outcome(config).words)]

    def scores(
        self, ingested: Path, contract: InputContract, config: Icu
    ) -> tuple[pd.DataFrame, Sequence[str]]:
        """What a site loses by not measuring something is among the things that it wants to learn."""
        try:
            return super().scores(ingested, contract, config)
        except LacksVariables as lack:
            absent, names = config.source.never_measured, lack.names
        stated = config.changed(
            {"source": {"never_measured": absent | {"*": [*absent.get("*", ()), *names]}}}
        )
        return super().scores(ingested, contract, stated)[0], [
            f"Most stays here lack {', '.join(names)}, unlike in training, so scoring refuses this export. These "
            "are the scores that it gives once they are named under icu.source.never_measured."
        ]

    def marks(self, ingested: Path) -> pd.Series:
        stays = tables.read_stays(ingested).reindex(columns=["stay_id", "start", "end_s", "age"])
        return pd.util.hash_pandas_object(stays.set_index("stay_id"), index=False)

    def require_recorded(self, export: Export[Icu], names: Sequence[str]) -> None:
        if wanted := self._wanted(export, names):
            spec_of_scores(self._reading_scores(export, wanted), wanted)

    def recorded(
        self, export: Export[Icu], names: Sequence[str], labelled: Labelled, scratch: Path
    ) -> list[Comparator]:
        wanted, ingested = self._wanted(export, names), labelled.ingested
        config = self._reading_scores(export, wanted)
        if config != self.reading(export):
            ingest_for_scoring(export.path, config, ingested := scratch / "recorded", self.watched.forgotten)
        inputs = {*self._spec.variable_names, *self._spec.static_names}
        return [
            replace(
                other, notes=(*other.notes, *["It is one of the model's inputs."] * (other.name in inputs))
            )
            for other in recorded_scores(ingested, config, wanted, labelled.rows)
        ]

    def _wanted(self, export: Export[Icu], names: Sequence[str]) -> dict[str, RecordedScore]:
        return dict.fromkeys(names, RecordedScore()) | export.stated.beside

    def _reading_scores(self, export: Export[Icu], wanted: Mapping[str, RecordedScore]) -> Icu:
        """A score may have been mapped only since the version was trained."""
        own, today = self.reading(export), export.stated
        is_newer = any(
            today.variables.get(name, own.variables.get(name)) != own.variables.get(name) for name in wanted
        )
        return own.with_mapping(today.mapping()).with_todays(today) if is_newer else own

    def figures(self, rows: pd.DataFrame, others: Sequence[Comparator], seed: int) -> IcuEvaluation:
        selection = self._selection
        risks = {
            f"risk_{name}": rows["risk"] if name == selection.shipped else candidate.risk(rows)
            for name, candidate in selection.candidates.items()
        }
        dated = rows if rows["time"].notna().any() else rows.drop(columns="time")
        return {**evaluate(dated.assign(**risks), selection, seed, others), "stress": None, "studies": None}

    def thresholds(self, rows: pd.DataFrame) -> Mapping[str, float]:
        selection, risk = self._selection, rows["risk"].to_numpy()
        scores = rows.assign(score=logit(risk.clip(1e-12, 1 - 1e-12)))
        fitted = fit_candidate({"score": 1.0}, scores, self._spec.task, selection.rule)
        line = fitted.calibrator
        found = {
            "by the rule that set its own": float(
                expit((logit(fitted.threshold) - line.intercept) / line.slope)
            )
        }
        tested = self.watched.results["evaluate"]
        share = tested["alarm"] and tested["alarm"]["alerted_share"]["value"]
        if burden := tested["headline"].get("alerts_per_100_days") if self.timing else share and 100 * share:
            found["for as many alerts as on its test patients"] = budget_threshold(
                risk, Ward(rows, self.timing).burden, burden
            )
        return found

    def answer(self, figures: IcuEvaluation) -> "Sequence[Markup]":
        from wardflow.icu.report.overview import answer

        return answer(figures)

    def sections(self, figures: IcuEvaluation) -> "Sequence[Section]":
        from wardflow.icu.report.sections import evaluation_sections

        return evaluation_sections(figures)


def _asks_the_same(theirs: TaskSpec, ours: TaskSpec) -> bool:
    """An hourly task's window is its `lead_hours`, which a format's own task states without a horizon."""
    is_same_event = theirs.name in _STATED_BY_THE_EXPORT or {theirs.name, ours.name} in _SAME_QUESTION
    ignored = replace(theirs, horizon_hours=ours.horizon_hours) if ours.hourly else theirs
    return is_same_event and replace(ignored, name=ours.name) == ours


def _stated_note(words: str) -> str:
    return f"The labels here are {words}. Only the file of --params says that this is the version's outcome."


def _loss_notes(stays: pd.DataFrame, task: TaskSpec) -> list[str]:
    """Losses from one class shift the calibration, which no figure on the remaining stays can show."""
    if "lost_as" not in stays:
        return []
    lost, kept = (
        np.array([(stays[column] == label).sum() for label in (0, 1)]) for column in ("lost_as", "label")
    )
    without, among = lost / np.maximum(lost + kept, 1)
    # A version's task is fixed, and one with a window cannot do without onsets.
    remedies = REMEDIES | (
        {NO_ONSET: GIVE_ONSET} if task.hourly or task.horizon_hours or task.gap_hours else {}
    )
    notes = [remedies[reason] for reason in stays["unknown_reason"].dropna().unique() if reason in remedies]
    if abs(among - without) > _LOPSIDED_SHARE:
        notes.insert(
            0,
            f"Stays {'with' if among > without else 'without'} a recorded outcome lack a label far more often than "
            "the others, so the calibration and the thresholds are biased.",
        )
    return notes
