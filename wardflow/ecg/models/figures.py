"""What follows from labelled ECGs' risks alone."""

from collections.abc import Sequence

import pandas as pd

from wardflow.ecg.models.metrics import macro_metrics
from wardflow.ecg.results import EcgEvaluation
from wardflow.evaluation.binary import evaluate_binary
from wardflow.evaluation.patient_groups import age_bands
from wardflow.evaluation.subgroups import evaluate_subgroups


def label_figures(rows: pd.DataFrame, names: Sequence[str], seed: int) -> EcgEvaluation:
    """`rows` has `patient_id`, `age`, `sex` and `site`, and `label_<X>` and `risk_<X>` for each name."""
    labels, risks = (rows[[f"{kind}_{name}" for name in names]].to_numpy(float) for kind in ("label", "risk"))
    patients = rows["patient_id"].to_numpy()
    macro = macro_metrics(labels, risks, patients, seed)
    groupings = {"Sex": rows["sex"], "Age": age_bands(rows["age"]), "Site": rows["site"]}
    headline = {"macro_auroc": macro["auroc"]["value"], "macro_auprc": macro["auprc"]["value"]}
    return {
        "headline": {name: value for name, value in headline.items() if value is not None},
        "records": len(rows),
        "patients": len(set(patients)),
        "macro": macro,
        "labels": {
            name: evaluate_binary(truth, risk, patients, seed=seed)
            for name, truth, risk in zip(names, labels.T, risks.T, strict=True)
        },
        "subgroups": evaluate_subgroups(labels, risks, patients, groupings, seed=seed) if len(rows) else [],
        "lead_sets": [],
        "reconstruction": None,
    }
