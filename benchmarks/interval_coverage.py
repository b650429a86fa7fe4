"""How often the 95% intervals cover the truth in the smallest cohorts that get figures. All data are simulated.

python benchmarks/interval_coverage.py [--draws 1000]
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.alarms import evaluate_alarm
from wardflow.evaluation.binary import Ranking
from wardflow.evaluation.calibration import calibration_estimates
from wardflow.evaluation.intervals import share_estimate
from wardflow.evaluation.net_benefit import benefit_at
from wardflow.evaluation.paired import Comparator, Contest, compare
from wardflow.evaluation.results import Estimate
from wardflow.evaluation.utility import alarm_gain, utility, utility_estimate
from wardflow.evaluation.ward import Ward

TIMING = {"silence_hours": 6, "window_hours": 12}
ACTS_FROM = 0.2
TRUTH_CASES = 20_000


@dataclass(frozen=True)
class Cohort:
    """Every draw has 11 cases, the fewest that get figures."""

    auroc: float
    others: int
    hidden: float = 0
    """The share of the cases who look like anybody else."""
    hourly: bool = False

    def __str__(self) -> str:
        kind = "hourly" if self.hourly else "once"
        return f"{kind}, {self.others} others, AUROC {self.auroc}" + f", {self.hidden:.0%} hidden" * bool(
            self.hidden
        )

    def draw(self, random: np.random.Generator, cases: int = MIN_PATIENTS) -> pd.DataFrame:
        count = cases + round(self.others * cases / MIN_PATIENTS)
        case, shift = np.arange(count) < cases, 2**0.5 * ndtri(self.auroc)
        shows = case & (random.random(count) >= self.hidden)
        hours = random.integers(8, 48, count) if self.hourly else np.ones(count, dtype=int)
        stay = np.repeat(np.arange(count), hours)
        hour = np.arange(len(stay)) - (hours.cumsum() - hours)[stay] + 1
        since_onset = np.where(case[stay] & self.hourly, hour - hours[stay] - 1.0, np.nan)
        label = since_onset >= -6 if self.hourly else case
        # Most of the noise is the patient's own, and lasts for the whole stay.
        noise = 0.8 * random.normal(size=count)[stay] + 0.6 * random.normal(size=len(stay))
        score = noise + shift * (label & shows[stay])
        prevalence = MIN_PATIENTS / (MIN_PATIENTS + self.others) * (6 / 27.5 if self.hourly else 1)
        return pd.DataFrame(
            {
                "stay_id": stay,
                "patient_id": stay,
                "hour": hour,
                "hours_since_onset": since_onset,
                "label": label.astype(int),
                "risk": expit(shift * score - shift**2 / 2 + logit(prevalence)),
                "alert": score > 1.5,
                "points": np.round(score + random.normal(size=len(stay))),
            }
        )


COHORTS = (
    Cohort(0.7, 11),
    Cohort(0.93, 11),
    Cohort(0.7, 200),
    Cohort(0.93, 200),
    Cohort(0.99, 200),
    Cohort(0.99, 200, hidden=0.15),
    Cohort(0.8, 11, hourly=True),
    Cohort(0.93, 100, hourly=True),
)


def computed(rows: pd.DataFrame, hourly: bool) -> dict[str, Estimate]:
    """The figures of a report whose intervals have a formula."""
    label, alert = rows["label"].to_numpy(float), rows["alert"].to_numpy()
    risk, patient = rows["risk"].to_numpy(), rows["patient_id"].to_numpy()
    alarm = evaluate_alarm(Ward(rows, TIMING if hourly else None), alert)
    found = {name: alarm[name] for name in ("sensitivity", "specificity", "precision")}
    found["calibration_slope"], found["calibration_intercept"] = calibration_estimates(label, risk, patient)
    found["brier"] = share_estimate((label - risk) ** 2, np.ones(len(label)), patient)
    found["net_benefit"] = benefit_at(label, risk, patient, ACTS_FROM)
    if hourly:
        found["utility"] = utility_estimate(alarm_gain(rows["hours_since_onset"]), alert, patient)
        found["alerts_per_100_patient_days"] = alarm["alerts_per_100_patient_days"]
    return found


def resampled(rows: pd.DataFrame, hourly: bool) -> dict[str, Estimate]:
    """Those that resample patients, and so are slow."""
    paired = compare(rows, Comparator("points", "baseline", rows["points"]), TIMING if hourly else None)[
        "figures"
    ]
    return {
        **{name: paired[name]["model"] for name in ("auroc", "auprc")},
        **{f"difference {name}": paired[name]["difference"] for name in ("auroc", "auprc", "found")},
        "other found": paired["found"]["other"],
    }


def truths(rows: pd.DataFrame, hourly: bool) -> dict[str, float]:
    """The same figures in a cohort so large that chance plays no part."""
    timing, label, alert = TIMING if hourly else None, rows["label"].to_numpy(), rows["alert"].to_numpy()
    risk, patient, ward = rows["risk"].to_numpy(), rows["patient_id"].to_numpy(), Ward(rows, timing)
    slope, intercept = calibration_estimates(label.astype(float), risk, patient)
    found, alerted = ward.found(alert), ward.alerted(alert)
    return {
        **Contest(rows, rows["points"].to_numpy(), timing).statistics(np.ones(len(rows))),
        **Ranking(label, risk).metrics(),
        "calibration_slope": slope["value"],
        "calibration_intercept": intercept["value"],
        "brier": np.mean((label - risk) ** 2),
        "sensitivity": found[ward.case].mean(),
        "specificity": 1 - alerted[~ward.case].mean(),
        "precision": found.sum() / alerted.sum(),
        "net_benefit": np.mean((risk >= ACTS_FROM) * np.where(label, 1, -ACTS_FROM / (1 - ACTS_FROM))),
        "utility": utility(alarm_gain(rows["hours_since_onset"]), alert) if hourly else np.nan,
        "alerts_per_100_patient_days": ward.burden(alert),
    }


def coverage(
    cohort: Cohort, draws: int, measure: Callable[[pd.DataFrame, bool], dict[str, Estimate]]
) -> pd.DataFrame:
    """By figure: the share of its intervals that hold the truth, and their median width."""
    random = np.random.default_rng(0)
    truth = truths(cohort.draw(random, TRUTH_CASES // (5 if cohort.hourly else 1)), cohort.hourly)

    def outcomes() -> Iterator[tuple[str, bool, float]]:
        for _ in range(draws):
            for name, found in measure(cohort.draw(random), cohort.hourly).items():
                if found["low"] is not None:
                    yield name, found["low"] <= truth[name] <= found["high"], found["high"] - found["low"]

    table = pd.DataFrame(outcomes(), columns=["figure", "coverage", "width"])
    return table.groupby("figure", sort=False).agg({"coverage": "mean", "width": "median"})


def _all_figures(cohort: Cohort, draws: int) -> pd.DataFrame:
    return pd.concat([coverage(cohort, draws // 5, resampled), coverage(cohort, draws, computed)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--draws", type=int, default=1000, help="a fifth as many where patients are resampled"
    )
    draws, found = parser.parse_args().draws, {}
    with ProcessPoolExecutor() as pool:
        for cohort, table in zip(COHORTS, pool.map(partial(_all_figures, draws=draws), COHORTS), strict=True):
            found[str(cohort)] = table
            print(f"\n{cohort}\n{table.round(3).to_string()}", flush=True)
    least = pd.concat(found).groupby("figure", sort=False)["coverage"].agg(["min", "mean"])
    print(f"\nOver all cohorts\n{least.round(3).to_string()}")


if __name__ == "__main__":
    main()
