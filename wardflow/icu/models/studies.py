"""Small trees fitted anew, to show what the accuracy rests on and how well it travels.

Each learns from training patients, is calibrated on validation patients, and is judged on test patients.
None of them is kept.
"""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.parallel import spread
from wardflow.core.privacy import MIN_PATIENTS, shown
from wardflow.core.progress import progress
from wardflow.core.splits import SPLITS, positions
from wardflow.core.summary import read_summary
from wardflow.evaluation.binary import count_patients
from wardflow.evaluation.stays import can_judge, discrimination
from wardflow.icu.data.features_habits import Usual, masks_only, values_only
from wardflow.icu.grid import Grid, read_grids
from wardflow.icu.models.evaluation import hourly_utility
from wardflow.icu.models.predictors.scores import score_labelled
from wardflow.icu.models.selection import AlertRule, fit_candidate
from wardflow.icu.models.targets import outcomes, require_both_classes
from wardflow.icu.models.trees import TreeModel
from wardflow.icu.results.data import GridSummary
from wardflow.icu.results.evaluation import Refit, RefitStudies, SkippedTransfer, Transfer
from wardflow.methods.trees import TreeSettings

MOST_SITES = 6
# Each fit holds its own view of these in memory.
MOST_TRAINING_HOURS = 2_000_000
EARLIER_SHARE = 0.7
TOO_FEW_TO_FIT, TOO_FEW_TO_JUDGE = "too few to train on", "too few to judge"
_FEWER_ROUNDS = 3
_QUIET_ROWS = 25_000
_FITS_AT_ONCE = 3

Chooser = Callable[[Grid], NDArray[np.bool_]]


def read_sample(folder: Path) -> tuple[list[Grid], list[Grid], list[Grid]]:
    """The training, validation and test stays of a cohort. Of a very large one, patients drawn by a hash."""
    share = MOST_TRAINING_HOURS / (read_summary(folder, GridSummary)["flow"]["splits"]["train"]["hours"] or 1)
    training, validation, test = (
        _some(read_grids(folder, split), lambda grid: positions(grid.stays["patient_id"], "refits") < share)
        for split in SPLITS
    )
    return training, validation, test


def _as_it_is(grid: Grid) -> Grid:
    return grid


@dataclass(frozen=True)
class Studies:
    training: Sequence[Grid]
    validation: Sequence[Grid]
    test: Sequence[Grid]
    settings: TreeSettings
    """Those of the real trees, which the small ones scale down."""
    rule: AlertRule
    seed: int

    def run(self, usual: Usual) -> RefitStudies | None:
        """Safe aggregates, unless too few can be judged. Each stands beside the same trees with nothing taken away."""
        if (rows := _rows_to_judge(self.test)) is None:
            return None
        progress("Fitting small models for the report's comparisons")
        views = {
            "everything": _as_it_is,
            "masks": masks_only,
            "values": lambda grid: values_only(grid, usual),
        }
        sites, later = self._sites(rows), self._later()
        targets = [*sites.values(), *later]
        fits: list[Callable[[], pd.DataFrame | str]] = [
            *(partial(self._fit_and_score, view) for view in views.values()),
            *(partial(self._fit_apart, *target) for target in targets),
        ]
        # In one queue, so that no core waits for the last fit of a study.
        scored = list(spread(operator.call, fits, threads=_FITS_AT_ONCE))
        inputs = cast("list[pd.DataFrame]", scored[: len(views)])
        transfers = [
            self._transfer(inputs[0], target, apart)
            for (_, target), apart in zip(targets, scored[len(views) :], strict=True)
        ]
        return {
            "inputs": dict(zip(views, map(self._judge, inputs), strict=True)),
            "sites": [
                SkippedTransfer({"site": site, **found})
                if "skipped" in found
                else Transfer({"site": site, **found})
                for site, found in zip(sites, transfers, strict=False)
            ],
            "later": transfers[-1] if later else None,
        }

    def _sites(self, rows: pd.DataFrame) -> dict[str, tuple[Chooser, Chooser]]:
        """For each of the largest sites, the stays of all others and its own."""
        sizes = Counter(site for grid in self.training for site in grid.stays["site"].dropna())
        patients = rows.groupby("site")["patient_id"].nunique()
        sites = [site for site, _ in sizes.most_common(MOST_SITES) if patients.get(site, 0) >= MIN_PATIENTS]

        def leave_out(site: str) -> tuple[Chooser, Chooser]:
            def there(grid: Grid) -> NDArray[np.bool_]:
                return grid.stays["site"].isin([site]).to_numpy()

            return lambda grid: ~there(grid), there

        return {site: leave_out(site) for site in sorted(sites)} if len(sizes) > 1 else {}

    def _later(self) -> list[tuple[Chooser, Chooser]]:
        """The stays whose hours had all passed by a date, and those that began after it. Empty without dates."""
        starts = pd.concat([grid.stays["start"] for grid in self.training]).dropna()
        if starts.nunique() < 2:
            return []
        cut = starts.quantile(EARLIER_SHARE)

        def earlier(grid: Grid) -> NDArray[np.bool_]:
            last_hour = pd.to_timedelta(grid.hour[grid.offsets[1:] - 1], unit="h")
            return (grid.stays["start"] + last_hour <= cut).to_numpy()

        return [(earlier, lambda grid: (grid.stays["start"] > cut).to_numpy())]

    def _fit_apart(self, source: Chooser, target: Chooser) -> pd.DataFrame | str:
        """The target's test rows as trees that know only the source score them, or why there are none."""
        test = _some(self.test, target)
        if _rows_to_judge(test) is None:
            return TOO_FEW_TO_JUDGE
        apart = replace(
            self, training=_some(self.training, source), validation=_some(self.validation, source), test=test
        )
        try:
            require_both_classes(apart.training, "train")
            require_both_classes(apart.validation, "validation")
        except DataRefused:
            return TOO_FEW_TO_FIT
        return apart._fit_and_score()

    def _transfer(
        self, whole: pd.DataFrame, target: Chooser, apart: pd.DataFrame | str
    ) -> Transfer | SkippedTransfer:
        stays = pd.concat([grid.stays["stay_id"][target(grid)] for grid in self.test])
        rows = whole[whole["stay_id"].isin(stays)]
        patients = shown(count_patients(rows["label"], rows["patient_id"])[0])
        if isinstance(apart, str):
            return {"patients": patients, "skipped": apart}
        return {"patients": patients, "left_out": self._judge(apart), "included": self._judge(rows)}

    def _fit_and_score(self, view: Callable[[Grid], Grid] = _as_it_is) -> pd.DataFrame:
        """The test rows with the `risk` and `alert` of small trees that see every grid through `view`."""
        small = replace(
            self.settings,
            bags=1,
            rounds=max(1, self.settings.rounds // _FEWER_ROUNDS),
            learning_rate=min(1.0, 2 * self.settings.learning_rate),
        )
        model = TreeModel.fit(
            [view(grid) for grid in self.training], small, self.seed, quiet_rows=_QUIET_ROWS
        )
        validation, test = (
            score_labelled({"trees": model.logits}, list(map(view, grids)))
            for grids in (self.validation, self.test)
        )
        candidate = fit_candidate({"trees": 1.0}, validation, self.test[0].spec.task, self.rule)
        risk = candidate.risk(test)
        return test.assign(risk=risk, alert=candidate.alert(risk))

    def _judge(self, rows: pd.DataFrame) -> Refit:
        task, patients = self.test[0].spec.task, pd.factorize(rows["patient_id"])[0]
        alert = rows["alert"].to_numpy()
        return {
            **discrimination(rows["label"], rows["risk"], patients, self.seed),
            **hourly_utility(rows, alert, patients, task),
            "burden": self.rule.ward(rows, task).burden(alert),
            "predicted_over_observed": float(rows["risk"].mean() / rows["label"].mean()),
        }


def _rows_to_judge(test: Sequence[Grid]) -> pd.DataFrame | None:
    rows = pd.concat(map(outcomes, test)) if test else None
    return rows if rows is not None and can_judge(rows["label"], rows["patient_id"]) else None


def _some(grids: Iterable[Grid], choose: Chooser) -> list[Grid]:
    return [grid.take(chosen) for grid in grids if (chosen := choose(grid)).any()]
