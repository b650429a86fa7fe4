"""The steps of the toy branch."""

from wardflow.core.files import write_json
from wardflow.tasks.engine.stage import step


@step(after=["manifest"])
def ingest(run):
    from wardflow.toy.stored import ingest_for_scoring

    ingest_for_scoring(run.workspace.source_path("toy"), None, run.out, run.workspace.forgotten())


@step(after=["ingest"])
def validate(run):
    import pandas as pd
    from wardflow.toy.stored import read

    from wardflow.core.summary import write_summary
    from wardflow.core.validation import conclude

    total, none = len(read(run.inputs["ingest"])), pd.DataFrame(columns=["reason"])
    summary = conclude(
        run.quarantine,
        unit="tests",
        total=total,
        set_aside=none,
        max_set_aside=0,
        checks=[],
        masked={},
    )
    write_summary(run.out, summary)


@step(after=["ingest", "validate"], params=["split", "toy.label"])
def labels(run):
    from wardflow.toy.stored import ID, ROWS, read

    from wardflow.core.errors import DataRefused
    from wardflow.core.splits import assign_splits

    rows = read(run.inputs["ingest"])
    if run.config.label not in rows:
        raise DataRefused(f"The export has no column {run.config.label}.")
    rows = rows[[ID, "patient_id", "value"]].assign(label=rows[run.config.label])
    rows.assign(split=assign_splits(rows["patient_id"], run.params.split)).to_parquet(run.out / ROWS)


@step(after=["labels"], weights=True)
def fit(run):
    import numpy as np
    from wardflow.toy.stored import read

    rows = read(run.inputs["labels"]).query("split == 'train'")
    slope, intercept = np.polyfit(rows["value"], 4 * rows["label"] - 2, 1)
    write_json(run.out / "weights.json", {"slope": slope, "intercept": intercept})


@step(after=["labels", "fit"])
def evaluate(run):
    from sklearn.metrics import roc_auc_score
    from wardflow.toy.model import Model
    from wardflow.toy.stored import read

    scores = Model(run.inputs["fit"].parent).score_ingested(run.inputs["labels"])
    rows = read(run.inputs["labels"]).assign(risk=scores["risk"]).query("split == 'test'")
    rows.to_parquet(run.out / "predictions.parquet", index=False)
    write_json(run.out / "summary.json", {"headline": {"auroc": roc_auc_score(rows["label"], rows["risk"])}})


STEPS = [ingest, validate, labels, fit, evaluate]
