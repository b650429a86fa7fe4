"""From a window's measures to a decision."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from wardflow.core.files import read_json, write_json
from wardflow.methods.density.classifier import ABSTAIN, DensityClassifier
from wardflow.methods.density.densities import column_scale
from wardflow.rhythm.config import Decision
from wardflow.rhythm.data.measured_cohort import DISTURBED, INTERRUPTED, PREFIX, measures_of
from wardflow.rhythm.data.measures import noise_measures
from wardflow.rhythm.outcomes.labels import SHOCKABLE, TRANSITION

FAR = "the window is far from all training data"
DOUBTFUL = "neither decision is worth its expected loss"

MAX_WINDOWS = 300
"""Of one patient in one class, so that a Holter day neither drowns the other patients nor slows the fit."""

_LIMIT_SDS = 5
_PENALTY_C = 0.001
_BURST_WEIGHT = 0.5
_FAR_MARGIN = 250.0
_RIDGE_ROWS = 3  # a small archive has fewer shockable windows than there are measures
_STARTS = 3


@dataclass(frozen=True)
class Learned:
    """The learned measure: a weighted sum of all others, standardised. It is a logistic regression's log odds."""

    table: pd.DataFrame
    """By measure: `mean`, `scale` and `weight`."""
    intercept: float

    @classmethod
    def fit(cls, cohort: pd.DataFrame) -> Self:
        measures, labels, patients = examples(cohort)
        values, noise = measures.to_numpy(dtype=float), noise_measures()
        table = pd.DataFrame({"mean": values.mean(axis=0), "scale": column_scale(values)}, measures.columns)
        # A patient's windows are much alike, so each further one says less.
        weights = 1 / np.sqrt(patients.groupby([patients, labels]).transform("size").to_numpy() + 10)
        weights /= weights.mean()
        # Under a burst only a non-shockable window keeps its label for sure.
        bursts = examples(cohort, INTERRUPTED)[0][~labels]
        model = LogisticRegression(C=_PENALTY_C, solver="newton-cholesky").fit(
            cls(table, 0).standardise(pd.concat([measures, examples(cohort, DISTURBED)[0], bursts, noise])),
            np.pad(np.tile(labels, 2), (0, len(bursts) + len(noise))),
            np.concatenate([weights, weights, _BURST_WEIGHT * weights[~labels], np.ones(len(noise))]),
        )
        return cls(table.assign(weight=model.coef_[0]), float(model.intercept_[0]))

    def standardise(self, measures: pd.DataFrame) -> NDArray[np.float64]:
        centred = measures[self.table.index].to_numpy(dtype=float) - self.table["mean"].to_numpy()
        return (centred / self.table["scale"].to_numpy()).clip(-_LIMIT_SDS, _LIMIT_SDS)

    def contributions(self, measures: pd.DataFrame) -> pd.DataFrame:
        """What each measure adds to the intercept."""
        terms = self.standardise(measures) * self.table["weight"].to_numpy()
        return pd.DataFrame(terms, measures.index, self.table.index)

    def extend(self, measures: pd.DataFrame) -> pd.DataFrame:
        """The measures and the learned one."""
        return measures.assign(learned=self.contributions(measures).sum(axis=1) + self.intercept)


@dataclass(frozen=True)
class Detector:
    learned: Learned
    densities: DensityClassifier
    """Over the few measures that decide."""
    extent: DensityClassifier
    """Over all of them: a weighted sum can look ordinary for a window that is like no ECG."""

    @classmethod
    def fit(cls, cohort: pd.DataFrame, decision: Decision, seed: int) -> Self:
        measures, labels, patients = examples(cohort)
        learned = Learned.fit(cohort)
        densities = classifier(decision, seed)
        densities.fit(learned.extend(measures)[list(dict.fromkeys(decision.measures))], labels, patients)
        extent = DensityClassifier("gaussian", far_margin=_FAR_MARGIN, ridge_rows=_RIDGE_ROWS).fit(
            measures, labels
        )
        return cls(learned, densities, extent)

    @property
    def deciding(self) -> list[str]:
        return self.densities.feature_names_in_.tolist()

    @property
    def threshold(self) -> float:
        """The risk from which an alert has the lesser expected loss."""
        loss = self.densities.loss_
        return float(loss[1, 0] / (loss[1, 0] + loss[0, 1]))

    def decide(self, measures: pd.DataFrame, gated: pd.Series) -> pd.DataFrame:
        """`risk`, `alert` and `not_scored` for each window. One that is not scored never alerts."""
        reasons, risk = gated.astype("str"), pd.Series(np.nan, gated.index)
        if len(passed := measures[gated.isna()]):
            chosen = self.learned.extend(passed)[self.deciding]
            risk[passed.index] = self.densities.predict_proba(chosen)[:, 1]
            if self.densities.abstain_loss is not None:
                reasons[passed.index[self.densities.decide(chosen) == ABSTAIN]] = DOUBTFUL
            far = self.extent.is_far(passed[self.learned.table.index]) | self.densities.is_far(chosen)
            reasons[passed.index[far]] = FAR
        risk = risk.where(reasons.isna())
        return pd.DataFrame({"risk": risk, "alert": risk >= self.threshold, "not_scored": reasons})

    def save(self, folder: Path) -> None:
        table = self.learned.table.to_dict("split")
        write_json(folder / "learned.json", {"table": table, "intercept": self.learned.intercept})
        self.densities.save(folder / "densities.json")
        self.extent.save(folder / "extent.json")

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / "learned.json")
        return cls(
            Learned(pd.DataFrame(**stored["table"]), stored["intercept"]),
            DensityClassifier.load(folder / "densities.json"),
            DensityClassifier.load(folder / "extent.json"),
        )


def classifier(decision: Decision, seed: int) -> DensityClassifier:
    return DensityClassifier(
        decision.density,
        priors=[1 - decision.prior, decision.prior],
        loss=[[0.0, decision.miss_cost], [1.0, 0.0]],
        abstain_loss=decision.abstain_cost,
        max_components=3,
        n_starts=_STARTS,
        random_state=seed,
    )


def examples(cohort: pd.DataFrame, prefix: str = PREFIX) -> tuple[pd.DataFrame, NDArray[np.bool_], pd.Series]:
    """Measures, classes and patients to learn from. Slow tachycardia teaches what not to alert on."""
    usable = cohort[cohort["gated"].isna() & (cohort["rhythm"] != TRANSITION)]
    alike = usable.groupby([usable["patient_id"], usable["rhythm"].isin(SHOCKABLE)])["start_s"]
    kept = usable[alike.cumcount() % np.ceil(alike.transform("size") / MAX_WINDOWS) == 0]
    return (
        measures_of(kept, prefix).astype(float),
        kept["rhythm"].isin(SHOCKABLE).to_numpy(),
        kept["patient_id"],
    )
