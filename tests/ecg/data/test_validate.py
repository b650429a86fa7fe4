import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.leads import Reason
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources import ingest
from wardflow.ecg.synthetic import FAULTS, write_archive
from wardflow.waveforms.channels import LEADS

PLANTED = {fault: f"ecg{number:06d}" for number, fault in FAULTS.items()}


def edit_table(archive, change):
    table = pd.read_csv(archive / "labels.csv")
    change(table).to_csv(archive / "labels.csv", index=False)


def test_every_planted_fault_is_found_and_nothing_else(synthetic_archive, prepare, tmp_path):
    work = prepare(synthetic_archive)
    signals = Signals.open(work / "signals")
    masks = {
        record: {
            (LEADS[lead], Reason(why)) for lead in range(12) for why in set(signals.reasons(i)[lead]) if why
        }
        for i, record in enumerate(signals.records["record_id"])
        if np.isnan(signals[i]).any()
    }
    assert masks == {
        PLANTED["flat lead"]: {("V2", Reason.FLAT)},
        PLANTED["clipped lead"]: {("V5", Reason.CLIPPED)},
        PLANTED["absent lead"]: {("V4", Reason.LEAD_ABSENT)},
        PLANTED["long gap"]: {(lead, Reason.NOT_MEASURED) for lead in LEADS},
        PLANTED["flat start"]: {(lead, Reason.FLAT) for lead in LEADS},
    }
    set_aside = pd.read_csv(tmp_path / "quarantine" / "set-aside.csv").set_index("record_id")["reason"]
    assert set_aside.index.tolist() == [PLANTED["broken header"], PLANTED["wrong unit"]]
    assert pd.read_csv(tmp_path / "quarantine" / "left-out.csv")["record_id"].tolist() == [PLANTED["no row"]]
    summary = read_json(work / "validate" / "summary.json")
    assert [check["unexpected"] for check in summary["checks"] if not check["passed"]] == [1, 1, 1, 1, 2, 1]
    assert (summary["found"], summary["kept"], len(signals)) == (120, 118, 117)
    for path in work.rglob("summary.json"):
        assert "ecg0" not in path.read_text()
        assert "S0" not in path.read_text()


def test_the_synthetic_labels_show_in_the_signal(synthetic_archive, prepare):
    signals = Signals.open(prepare(synthetic_archive) / "signals")
    peaks = [np.nanmax(np.abs(signals[i])) for i in range(len(signals))]
    assert roc_auc_score(signals.labels[:, signals.label_names.index("HIGH_VOLTAGE")], peaks) > 0.9


def test_scoring_sees_what_training_saw_with_or_without_the_table(archive, prepare, for_scoring):
    signals = Signals.open(prepare(archive) / "signals")
    (archive / "labels.csv").unlink()
    scored = {record.record_id: record for record in for_scoring(archive, **signals.contract)}
    assert len(scored) == 120
    assert (
        {name for name, record in scored.items() if record.not_scored}
        == {name for name, record in scored.items() if record.signal is None}
        == {PLANTED["broken header"], PLANTED["wrong unit"]}
    )
    for index, name in enumerate(signals.records["record_id"]):
        np.testing.assert_array_equal(scored[name].signal, signals[index])
    for spelling in ("ecg000043.hea", "ecg000043.dat", "ecg000043"):
        [alone] = for_scoring(archive / "records" / spelling)
        np.testing.assert_array_equal(alone.signal, scored[alone.record_id].signal)
    with pytest.raises(DataRefused, match="No ECG record"):
        for_scoring(shutil.copy(archive / "records" / "ecg000043.dat", archive / "stray.dat"))


def test_outputs_repeat_byte_for_byte_from_another_place(synthetic_archive, prepare, tmp_path):
    first = hash_tree(prepare(synthetic_archive))
    for store in ("parsed", "checked"):
        shutil.rmtree(tmp_path / store)
    write_archive(tmp_path / "elsewhere", 120, seed=0)
    assert hash_tree(prepare(tmp_path / "elsewhere")) == first


def test_new_records_leave_old_shards_alone_and_unparsed(archive, prepare, monkeypatch):
    monkeypatch.setattr(ingest, "MEAN_SHARD_RECORDS", 16)
    before = prepare(archive)
    write_archive(archive, 140, seed=0)
    after = prepare(archive)
    for pattern in ("ingest/shards/*", "validate/*.int16"):
        old = list(before.glob(pattern))
        assert len(old) > 4
        new = {path.stat().st_ino for path in after.glob(pattern)}
        assert sum(path.stat().st_ino not in new for path in old) <= 1


def test_a_changed_signal_file_is_read_again(archive, prepare):
    before = Signals.open(prepare(archive) / "signals")[0]
    path = archive / "records" / "ecg000000.dat"
    (-np.fromfile(path, "<i2")).tofile(path)
    np.testing.assert_array_equal(Signals.open(prepare(archive) / "signals")[0], -before)


def test_training_does_not_depend_on_test_patients(archive, prepare):
    before = Signals.open(prepare(archive) / "signals")
    test, train = (before.records["record_id"][before.indices(split)].tolist() for split in ("test", "train"))
    # One test record goes, another becomes a copy of a training record, and all gain a label.
    records = archive / "records"
    (records / f"{test[0]}.hea").unlink()
    shutil.copy(records / f"{train[-1]}.dat", records / f"{test[1]}.dat")
    (records / f"{test[1]}.hea").write_text(
        (records / f"{train[-1]}.hea").read_text().replace(train[-1], test[1])
    )
    edit_table(archive, lambda table: table.assign(dx=np.where(table["record_id"].isin(test), "NEW", "none")))
    after = Signals.open(prepare(archive) / "signals")
    assert after.label_names == before.label_names
    assert after.records["record_id"][after.indices("test")].tolist() == test[2:]
    old, new = before.indices("train"), after.indices("train")
    np.testing.assert_array_equal(after.crops(new, 0, 1000), before.crops(old, 0, 1000))
    np.testing.assert_array_equal(after.labels[new], before.labels[old])


@pytest.mark.parametrize("spoiled", [20, 120])
def test_too_many_bad_files_stop_the_run_without_naming_one(archive, prepare, tmp_path, spoiled):
    for path in sorted(archive.rglob("*.dat"))[:spoiled]:
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DataRefused, match=r"over the limit of 10%.*shorter than its header says") as refusal:
        prepare(archive)
    assert "ecg0" not in str(refusal.value)
    assert "records/ecg000000.hea" in (tmp_path / "quarantine" / "set-aside.csv").read_text()


@pytest.mark.parametrize(
    ("change", "contract", "message"),
    [
        (lambda table: table.head(30), {}, "50 or more ECGs"),
        (lambda table: table.assign(patient_id="one"), {}, "each have patients"),
        (lambda table: table.replace(0, np.nan).drop(columns=["ST_CHANGE", "WIDE_QRS"]), {}, "write 0"),
        (lambda table: table, {"min_coverage": 0.999}, "samples are observed"),
    ],
)
def test_floors_stop_the_run(archive, prepare, change, contract, message):
    edit_table(archive, change)
    with pytest.raises(DataRefused, match=message):
        prepare(archive, contract=contract)


def test_a_forgotten_patient_reaches_no_output(synthetic_archive, tmp_path):
    out, forgotten = tmp_path / "out", Forgotten().adding("patient", ["S000000"])
    ingest.ingest(
        Source.scan(synthetic_archive), "files", EcgLabels(), out, Store(tmp_path / "store"), forgotten
    )
    files = {file for path in out.rglob("*.parquet") for file in pd.read_parquet(path)["file"]}
    assert len(files) > 110
    assert "records/ecg000000.hea" not in files
