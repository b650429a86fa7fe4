"""How often the 95% intervals cover the truth in the smallest cohorts that get figures. All data are simulated.

python benchmarks/interval_coverage.py [--draws 2000]
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.evaluation.alarms import evaluate_alarm
from wardflow.evaluation.binary import Ranking, evaluate_binary
from wardflow.evaluation.calibration import calibration_estimates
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


def estimates(rows: pd.DataFrame, hourly: bool) -> dict[str, Estimate]:
    """What a report would say."""
    timing, label, alert = TIMING if hourly else None, rows["label"].to_numpy(), rows["alert"].to_numpy()
    risk, patient = rows["risk"].to_numpy(), rows["patient_id"].to_numpy()
    binary, alarm = evaluate_binary(label, risk, patient), evaluate_alarm(Ward(rows, timing), alert)
    paired = compare(rows, Comparator("points", "baseline", rows["points"]), timing)["figures"]
    found = {
        name: binary[name]
        for name in ("auroc", "auprc", "calibration_slope", "calibration_intercept", "brier")
    }
    found |= {name: alarm[name] for name in ("sensitivity", "specificity", "precision")}
    found["net_benefit"] = benefit_at(label, risk, patient, ACTS_FROM)
    found |= {f"difference {name}": paired[name]["difference"] for name in ("auroc", "auprc", "found")}
    found["other found"] = paired["found"]["other"]
    if hourly:
        found["utility"] = utility_estimate(alarm_gain(rows["hours_since_onset"]), alert, patient)
        found["alerts_per_100_patient_days"] = alarm["alerts_per_100_patient_days"]
    return found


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
    cohort: Cohort, draws: int, measure: Callable[[pd.DataFrame, bool], dict[str, Estimate]] = estimates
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000)
    draws, found = parser.parse_args().draws, {}
    for cohort in COHORTS:
        found[str(cohort)] = coverage(cohort, draws)
        print(f"\n{cohort}\n{found[str(cohort)].round(3).to_string()}", flush=True)
    least = pd.concat(found).groupby("figure", sort=False)["coverage"].agg(["min", "max"])
    print(f"\nOver all cohorts\n{least.round(3).to_string()}")


if __name__ == "__main__":
    main()
