"""Fit Linear CorEx to a clinical table, and describe the fit in aggregates that are safe to report."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from wardflow.config.corex import Corex
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.progress import progress
from wardflow.evaluation.binary import Ranking, class_sizes, ranking_estimate
from wardflow.evaluation.bootstrap import bootstrap
from wardflow.evaluation.results import CorexFit, CorrelationMap, Estimate, Factor, SkippedFit
from wardflow.methods.corex.estimator import FewerFactorsWarning, LinearCorex
from wardflow.methods.corex.stability import cluster_stability
from wardflow.methods.corex.table import NothingVaries

MAP_VARIABLES = 72
LISTED_VARIABLES = 12


@dataclass(frozen=True)
class Study:
    """A table of training patients, with what is needed to choose and judge its factors."""

    title: str
    sample: pd.DataFrame
    """Rows of at most `max_patients` training patients, by variable."""
    patients: NDArray[Any]
    """The patient of each row of the sample."""
    units: NDArray[np.int64]
    """For each row of the sample, the row of `outcomes` that its scores count towards, or −1."""
    outcomes: pd.DataFrame
    """A column of 0, 1 or NaN per outcome, and a row per stay or ECG, indexed by patient."""
    validation: pd.DataFrame
    shards: Callable[[], Iterable[pd.DataFrame]]
    """All the rows to fit, afresh on each call."""
    fitted_patients: int
    name_factor: Callable[[pd.Series], str]
    """From the correlations of a factor's variables with it, the strongest first."""


def run_study(
    study: Study, config: Corex, seed: int, folder: Path
) -> tuple[LinearCorex | None, CorexFit | SkippedFit]:
    """Fit, save into `folder` and summarise. A table that cannot be fitted gives no model, and the reason."""
    if study.fitted_patients < MIN_PATIENTS:
        return None, {
            "title": study.title,
            "skipped": f"fewer than {MIN_PATIENTS} training patients have data",
        }
    rare = _rare_variables(study)
    # One thread, because the order of a parallel sum would reach the saved bytes.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=FewerFactorsWarning):
        try:
            model = _fit(study, rare, config)
        except NothingVaries:
            return None, {
                "title": study.title,
                "skipped": f"no variable varies in {MIN_PATIENTS} or more patients",
            }
        model.save(folder)
        progress(f"{study.title}: {model.n_factors_} factors; refitting on {config.resamples} resamples")
        stability = cluster_stability(model, study.sample, study.patients, config.resamples, seed)
        return model, _describe(study, model, stability, seed)


def _rare_variables(study: Study) -> NDArray[np.bool_]:
    """Variables in which too few patients differ from the rest: their correlations would be those patients'."""
    differs = study.sample.notna() & (study.sample != study.sample.median())
    return differs.groupby(study.patients).any().sum().to_numpy() < MIN_PATIENTS


def _fit(study: Study, rare: NDArray[np.bool_], config: Corex) -> LinearCorex:
    def blanked(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(np.where(rare, np.nan, rows), columns=rows.columns)

    def shards() -> Iterator[pd.DataFrame]:
        return map(blanked, study.shards())

    # A factor needs two variables to explain anything.
    most = max(min(config.max_factors, int((~rare).sum()) // 2), 1)
    model = LinearCorex(config.n_factors, gaussianize=config.gaussianize, max_factors=most)
    if len(study.validation):
        return model.fit_shards(shards, validation=study.validation)
    chosen = clone(model).fit(blanked(study.sample), groups=study.patients).n_factors_
    return model.set_params(n_factors=chosen).fit_shards(shards)


def _describe(study: Study, model: LinearCorex, stability: NDArray[np.float64], seed: int) -> CorexFit:
    clusters = [[str(name) for name in names] for names in model.get_clusters()]
    correlations = pd.DataFrame(model.correlations_.round(3), columns=study.sample.columns)
    associations = _associations(study, model.transform(study.sample), seed)
    factors: list[Factor] = [
        {
            "name": study.name_factor(correlations.loc[j, names]) if names else "no variables of its own",
            "size": len(names),
            "variables": correlations.loc[j, names[:LISTED_VARIABLES]].to_dict(),
            "total_correlation": round(float(model.tcs_[j]), 4),
            "stability": _spread(stability[:, j]),
            "auroc": {outcome: estimates[j] for outcome, estimates in associations.items()},
        }
        for j, names in enumerate(clusters)
    ]
    used = study.sample.loc[:, model.labels_ >= 0]
    return {
        "title": study.title,
        "patients": study.fitted_patients,
        "sample_patients": len(set(study.patients)),
        "variables": used.shape[1],
        "missing_share": round(float(used.isna().to_numpy().mean()), 4),
        "total_correlation": round(model.tc_, 4),
        "validation_scores": [(count, round(score, 4)) for count, score in model.validation_scores_.items()],
        "resamples": len(stability),
        "factors": factors,
        "left_out": [str(name) for name in model.empty_columns_ + model.constant_columns_],
        "duplicates": {str(copy): str(original) for copy, original in model.duplicate_columns_.items()},
        "map": _correlation_map(model, study.sample, clusters),
    }


def _spread(values: NDArray[np.float64]) -> Estimate:
    low, high = np.quantile(values, [0.1, 0.9]).round(3).tolist()
    return Estimate(value=round(float(values.mean()), 3), low=low, high=high)


def _associations(study: Study, scores: NDArray[np.float64], seed: int) -> dict[str, list[Estimate]]:
    """Each factor's AUROC for each outcome that has enough patients in both classes."""
    counted = study.units >= 0
    means = pd.DataFrame(scores[counted]).groupby(study.units[counted]).mean()
    found = {}
    for outcome, labels in study.outcomes.iloc[means.index].items():
        known = labels.notna().to_numpy()
        truth, patients = labels.to_numpy()[known], labels.index[known]
        if min(class_sizes(truth, patients)) >= MIN_PATIENTS:
            found[str(outcome)] = _aurocs(truth, means.to_numpy()[known], patients, seed)
    return found


def _aurocs(
    truth: NDArray[Any], scores: NDArray[np.float64], patients: pd.Index, seed: int
) -> list[Estimate]:
    rankings = {str(j): Ranking(truth, column) for j, column in enumerate(scores.T)}

    def statistics(weights: NDArray[np.float64]) -> dict[str, float]:
        return {j: round(ranking.metrics(weights)["auroc"], 4) for j, ranking in rankings.items()}

    spreads, sizes = bootstrap(statistics, patients, seed=seed), class_sizes(truth, patients)
    return [ranking_estimate("auroc", spread, *sizes) for spread in spreads.values()]


def _correlation_map(model: LinearCorex, sample: pd.DataFrame, clusters: list[list[str]]) -> CorrelationMap:
    """Observed correlations in percent, factor by factor; of a wide table, evenly spaced variables."""
    ordered = sample.columns.get_indexer([name for names in clusters for name in names])
    shown = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), MAP_VARIABLES)).round().astype(int)]
    z = np.nan_to_num(model.standardize(sample)[:, shown])
    z -= z.mean(axis=0)
    z /= np.maximum(np.linalg.norm(z, axis=0), 1e-12)
    return {
        "variables": sample.columns[shown].tolist(),
        "factors": model.labels_[shown].tolist(),
        "percent": np.rint(100 * z.T @ z).astype(int).tolist(),
    }
