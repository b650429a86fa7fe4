"""The threshold and the calibration that a site's patients would call for."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from wardflow.core.privacy import significant
from wardflow.evaluation.assessor import Assessor
from wardflow.evaluation.binary import count_patients
from wardflow.evaluation.calibration import Calibrator
from wardflow.evaluation.stays import can_judge
from wardflow.evaluation.utility import utility
from wardflow.evaluation.ward import Ward
from wardflow.operations.evaluate.results import AtThreshold, SiteNeeds

ITS_OWN = "the version's own"


def site_needs(assessor: Assessor[Any], rows: pd.DataFrame) -> SiteNeeds | None:
    """For rows of one outcome, whose `risk` is 0 without a score. None with under 11 patients in a class."""
    scored = rows[rows["risk"] > 0]
    if not can_judge(scored["label"], scored["patient_id"]):
        return None
    line = Calibrator.fit(scored["label"], logit(scored["risk"].clip(1e-7, 1 - 1e-7)))
    patients, cases = count_patients(rows["label"], rows["patient_id"])
    thresholds = []
    if assessor.has_alerts:
        ward, own = Ward(rows, assessor.timing), assessor.watched.results["evaluate"]["threshold"]
        wanted = {ITS_OWN: own} | {why: _round(level) for why, level in assessor.thresholds(scored).items()}
        thresholds = [_tried(why, level, rows, ward) for why, level in wanted.items()]
    return {
        "patients": patients,
        "cases": cases,
        "slope": line.slope,
        "intercept": line.intercept,
        "observed_over_expected": float(scored["label"].sum() / scored["risk"].sum()),
        "thresholds": thresholds,
    }


def _round(threshold: float) -> float:
    """The exact one lies at a patient's risk."""
    return significant(threshold, 2) if threshold < 0.5 else round(1 - significant(1 - threshold, 2), 12)


def _tried(reason: str, threshold: float, rows: pd.DataFrame, ward: Ward) -> AtThreshold:
    alert = ((rows["risk"] > 0) & (rows["risk"] >= threshold)).to_numpy()
    tried: AtThreshold = {
        "reason": reason,
        "threshold": threshold,
        "burden": ward.burden(alert),
        "found": float(np.mean(ward.found(alert)[ward.case])),
        "others_alerted": float(np.mean(ward.alerted(alert)[~ward.case])),
    }
    if ward.timing and (rows["gain"] > 0).any():
        tried["utility"] = utility(rows["gain"].to_numpy(), alert)
    return tried
