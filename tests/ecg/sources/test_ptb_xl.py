import ast
import shutil

import numpy as np
import pandas as pd
import pytest
import wfdb

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.outcomes.labelling import label
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources.ptb_xl import DATABASE, STATEMENTS, read_catalog


@pytest.fixture
def piece(real_data, tmp_path):
    """The sample's first 200 records, and their table."""
    sample, folder = real_data("ptb-xl-sample"), tmp_path / "ptb-xl"
    table = pd.read_csv(sample / DATABASE).head(200)
    for stem in table["filename_lr"]:
        (folder / stem).parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".hea", ".dat"):
            shutil.copy(sample / f"{stem}{suffix}", folder / f"{stem}{suffix}")
    shutil.copy(sample / STATEMENTS, folder)
    table.to_csv(folder / DATABASE, index=False)
    return folder, table


def test_the_whole_table_gives_the_published_counts(real_data):
    source = Source.scan(real_data("ptb-xl-tables"))
    catalog = read_catalog(source, EcgLabels())

    def labelled(set):
        return label(catalog.records, catalog.labels, EcgLabels(set=set), "ptb-xl")

    records = labelled("superclasses")
    counts = {"NORM": 9514, "MI": 5469, "STTC": 5235, "CD": 4898, "HYP": 2649}
    assert records["labels"].explode().value_counts().to_dict() == counts
    assert (len(records), records["patient_id"].nunique(), records["age"].max()) == (21799, 18869, 90)
    assert labelled("statements")["labels"].explode().nunique() == 71
    rhythms = labelled("rhythm")["labels"].explode().value_counts()
    assert (len(rhythms), rhythms["AFIB"]) == (12, 1514)


def test_a_slice_reaches_the_store_with_wfdbs_samples_and_the_tables_labels(piece, prepare):
    folder, table = piece
    table = table.iloc[1:]  # a file with no row is no record
    table.to_csv(folder / DATABASE, index=False, sep=";", decimal=",")
    signals = Signals.open(prepare(folder, "ptb-xl") / "signals")
    classes = pd.read_csv(folder / STATEMENTS, index_col=0)["diagnostic_class"].dropna()
    table = table.assign(
        classes=[{classes[c] for c in ast.literal_eval(s) if c in classes} for s in table["scp_codes"]]
    )
    table = table[table["classes"].map(bool) | (table["strat_fold"] <= 8)].sort_values("ecg_id")
    assert signals.label_names == ["CD", "HYP", "MI", "NORM", "STTC"]
    assert len(signals) == len(table)
    assert {"SR", "MI"} < set(signals.finding_names)
    for index, row in enumerate(table.itertuples()):
        record = signals.records.iloc[index]
        assert (record.record_id, record.patient_id) == (f"{row.ecg_id:05d}_lr", str(int(row.patient_id)))
        assert record.split == {9: "validation", 10: "test"}.get(row.strat_fold, "train")
        assert (record.time, record.sex) == (pd.Timestamp(row.recording_date), ("male", "female")[row.sex])
        assert set(np.compress(signals.labels[index], signals.label_names)) == row.classes
        assert (index in signals.indices(record.split)) == bool(row.classes)
        said = {*row.classes, *ast.literal_eval(row.scp_codes)} & set(signals.finding_names)
        assert set(np.compress(signals.findings[index], signals.finding_names)) == said
        expected = wfdb.read_record(folder / row.filename_lr, layout="uniform").signals.values
        np.testing.assert_array_equal(signals[index], expected.T.astype("f4"))


def test_a_patient_in_two_folds_stops_the_run_unless_folds_are_off(piece, prepare):
    folder, table = piece
    table.loc[[0, 1], ["patient_id", "strat_fold"]] = [[424242, 1], [424242, 10]]
    table.to_csv(folder / DATABASE, index=False)
    with pytest.raises(DataRefused, match="No patient is in two splits") as refusal:
        prepare(folder, "ptb-xl")
    assert "424242" not in str(refusal.value)
    records = Signals.open(prepare(folder, "ptb-xl", labels={"published_folds": False}) / "signals").records
    assert records.groupby("patient_id")["split"].nunique().max() == 1


def test_a_table_without_folds_serves_only_a_model_that_needs_none(piece, prepare):
    folder, table = piece
    table.drop(columns="strat_fold").to_csv(folder / DATABASE, index=False)
    with pytest.raises(DataRefused, match=r"strat_fold.*published_folds"):
        prepare(folder, "ptb-xl")
    assert len(Signals(prepare(folder, "ptb-xl", labels={"published_folds": False}) / "signals")) > 190


def test_records500_serves_where_records100_is_absent(piece, save, ecg, for_scoring):
    folder, table = piece
    save(ecg(500), f"ptb-xl/{table['filename_hr'][0]}", rate_hz=500)
    assert read_catalog(Source.scan(folder), EcgLabels()).records["file"][0].endswith("_lr.hea")
    assert len(for_scoring(folder, "ptb-xl")) == 200
    shutil.rmtree(folder / "records100")
    assert read_catalog(Source.scan(folder), EcgLabels()).records["file"][0].endswith("_hr.hea")
    assert [record.signal.shape for record in for_scoring(folder, "ptb-xl")] == [(12, 1000)]


def test_a_folder_without_the_table_says_so(archive):
    with pytest.raises(DataRefused, match=f"has no {DATABASE}"):
        read_catalog(Source.scan(archive), EcgLabels())
