"""How each number in an ECG version's results is hidden or rounded."""

from collections.abc import Mapping
from typing import Any

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.reports.rounding.data import (
    INGEST,
    MANIFEST,
    VALIDATE,
    kept_records,
    of_patients,
    patients_around,
)
from wardflow.reports.rounding.evaluation import (
    BINARY,
    EVALUATE,
)
from wardflow.reports.rounding.factors import COREX
from wardflow.reports.rounding.rules import count, faults, figure, safe, share, total
from wardflow.reports.rounding.walk import Field, Rules


def _labelled(field: Field) -> Any:
    split = field.around("splits").exact[field.key]
    return total(lambda _: max(field.exact * split["patients"] / split["records"], MIN_PATIENTS))(field)


RULES: Mapping[str, Rules] = {
    "manifest": MANIFEST,
    "ingest": INGEST,
    "validate": {
        **VALIDATE,
        **dict.fromkeys(("derived_leads", "bridged_gaps"), faults),
        "rare_labels": safe,
    },
    "labels": {**VALIDATE, "rare_labels": safe},
    "signals": {
        "records": count,
        "splits": {"*": {"patients": count, "records": of_patients}},
        "labels": {"*": {"*": _labelled}},
        "leads": {"*": {"*": share(kept_records)}},
    },
    "corex": COREX,
    "predictor": {"weights": safe, "epochs": safe, "training_cases": {"*": count}, "validation": figure},
    "drvae": {
        **dict.fromkeys(("latents", "generative_allowance", "beta", "sweep", "ppca", "morphs"), safe),
        "start_patients": count,
    },
    "evaluate": {
        **EVALUATE,
        "patients": count,
        "records": total(patients_around),
        "macro": figure,
        "labels": {"*": BINARY},
        "lead_sets": {"auroc": figure, "calibration": {"slope": figure, "intercept": figure}},
        "reconstruction": {
            "beats_auroc": figure,
            "*": {"auroc": figure, **dict.fromkeys(("generative", "discriminative", "logit_rmse"), safe)},
        },
    },
}
