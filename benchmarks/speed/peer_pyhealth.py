"""PyHealth on the long table: peer_pyhealth.py tensors|gru FOLDER HOURS

`tensors` stops at each stay's hourly values and masks. `gru` goes on to a 64-unit GRU, which stops early on
wardflow's validation patients and is judged on its test patients.
"""

import sys
import tempfile
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
import torch
import yaml
from pyhealth.datasets import BaseDataset, get_dataloader
from pyhealth.models import RNN
from pyhealth.tasks import BaseTask
from pyhealth.trainer import Trainer

CORES = 2


class Hours(BaseTask):
    task_name = "hours"
    input_schema: ClassVar = {"series": "timeseries"}
    output_schema: ClassVar = {"label": "binary"}

    def __init__(self, scales, hours, needs_outcome):
        self.codes, self.mean, self.sd = (scales[name].to_list() for name in ("code", "mean", "sd"))
        self.hours, self.needs_outcome = hours, needs_outcome

    def __call__(self, patient):
        (stay,) = patient.get_events("stays")
        events = patient.get_events("events", return_df=True)
        if self.needs_outcome and not stay["outcome"]:
            return []
        hour = (events["timestamp"].to_numpy() - np.datetime64(stay.timestamp)) // np.timedelta64(1, "h")
        column = np.searchsorted(self.codes, events["events/code"].to_numpy())
        values = np.full((min(hour.max(initial=0), self.hours) + 1, len(self.codes)), np.nan)
        early = hour <= self.hours
        values[hour[early], column[early]] = events["events/value"].cast(pl.Float64).to_numpy()[early]
        facts = np.tile([float(stay["age"]) / 50 - 1, float(stay["male"])], (len(values), 1))
        series = np.hstack([((values - self.mean) / self.sd).clip(-5, 5), ~np.isnan(values), facts])
        times = (
            np.datetime64(stay.timestamp, "s") + np.arange(len(values)) * np.timedelta64(1, "h")
        ).tolist()
        return [
            {"patient_id": patient.patient_id, "series": (times, series), "label": int(stay["outcome"] or 0)}
        ]


def main(job, folder, hours, work):
    def table(name, time, *attributes):
        roles = {"file_path": f"{name}.csv", "patient_id": "stay_id", "timestamp": time}
        return {name: {**roles, "attributes": list(attributes)}}

    tables = table("events", "charttime", "code", "value") | table(
        "stays", "intime", "age", "male", "outcome"
    )
    (work / "tables.yaml").write_text(yaml.safe_dump({"version": "1", "tables": tables}))
    value = pl.col("value")
    first_rows = pl.read_csv(folder / "events.csv", n_rows=10**6, schema_overrides={"value": pl.Float64})
    scales = first_rows.group_by("code").agg(mean=value.mean(), sd=value.std())
    codes = pl.DataFrame({"code": pl.read_parquet_schema(folder.parent / "hourly/dyn.parquet").names()[2:]})
    scales = codes.join(scales, "code", "left").fill_null(1).sort("code")
    dataset = BaseDataset(
        str(folder), list(tables), "sepsis", str(work / "tables.yaml"), work, num_workers=CORES
    )
    samples = dataset.set_task(Hours(scales, hours, needs_outcome=job == "gru"))
    print(f"note: {len(samples):,} stays")
    if job == "gru":
        torch.manual_seed(0)
        stays, loaders = pl.read_csv(folder / "stays.csv"), {}
        for (split,), members in stays.group_by("split"):
            rows = [row for stay in members["stay_id"] for row in samples.patient_to_index.get(str(stay), ())]
            loaders[split] = get_dataloader(samples.subset(sorted(rows)), 128, shuffle=split == "train")
        trainer = Trainer(RNN(samples, 64, 64, rnn_type="GRU"), metrics=["roc_auc"], output_path=str(work))
        trainer.train(loaders["train"], loaders["validation"], epochs=30, monitor="roc_auc", patience=3)
        print(f"\nnote: AUROC {trainer.evaluate(loaders['test'])['roc_auc']:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(name))
