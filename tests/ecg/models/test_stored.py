import os
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support import files_holding
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree
from wardflow.core.forgotten import Forgotten
from wardflow.ecg.config import EcgData
from wardflow.ecg.scoring.records import records_from_ingested, write_probe
from wardflow.ecg.sources import stored
from wardflow.ecg.synthetic import write_archive
from wardflow.waveforms import lazy_hashes

CONFIG = EcgData(source={"format": "files", "path": "unused"})


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    write_archive(folder, 70, seed=0)
    return folder


def ingested(path, out, forgotten=None):
    stored.ingest_for_scoring(path, CONFIG, out, forgotten or Forgotten())
    return stored.identities(out).set_index("id")


def read(folder, patients=None):
    return {r.record_id: r for batch in records_from_ingested(folder, {}, patients) for r in batch}


def test_every_record_is_listed_with_the_tables_patient_and_its_files(archive, tmp_path):
    found = ingested(archive, tmp_path)
    table = pd.read_csv(archive / "labels.csv", index_col="record_id")
    assert found["patient_id"].to_dict() == table["patient_id"].to_dict()
    assert found["files"]["ecg000003"] == ["records/ecg000003.hea", "records/ecg000003.dat"]
    assert read(tmp_path)["ecg000067"].not_scored == "the header is malformed"
    patient = table["patient_id"].mode()[0]
    assert set(read(tmp_path, {patient})) == set(table.index[table["patient_id"] == patient])


def test_one_record_gets_its_patient_and_no_folder_is_listed(archive, tmp_path, monkeypatch):
    scandir = os.scandir

    def guarded(path="."):
        assert str(archive) not in str(path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    found = ingested(archive / "records/ecg000000.dat", tmp_path)
    assert found["patient_id"].to_dict() == {"ecg000000": "S000000"}


@pytest.mark.parametrize("cell", ["ecg000000", "ECG000000.hea", "records\\ecg000000.dat"])
def test_one_record_follows_a_table_that_changes_between_calls(archive, tmp_path, monkeypatch, cell):
    monkeypatch.setattr(lazy_hashes, "_SETTLED_S", 0)
    folder = shutil.copytree(archive, tmp_path / "archive")
    for number, patient in enumerate(["A1", "B22", "77.0"]):
        (folder / "labels.csv").write_text(
            f"record_id,patient_id\necg0000001,other\n,blank\n{cell},{patient}\n"
        )
        found = ingested(folder / "records/ecg000000.hea", tmp_path / str(number))
        assert found["patient_id"].tolist() == [patient.removesuffix(".0")]


def test_a_record_is_stored_alone_as_among_others(archive, tmp_path):
    among = ingested(archive, tmp_path / "all")
    for name in ("ecg000003", "ecg000067"):
        alone = ingested(archive / f"records/{name}.hea", tmp_path / name)
        pd.testing.assert_frame_equal(alone, among.loc[[name]])
        np.testing.assert_equal(read(tmp_path / name)[name], read(tmp_path / "all")[name])
        assert {path.name for path in (tmp_path / name).iterdir()} == {"records.parquet", "shards"}


def test_a_forgotten_patient_is_not_stored(archive, tmp_path):
    forgotten = Forgotten().adding("patient", ["S000000"])
    assert "ecg000000" not in ingested(archive, tmp_path / "all", forgotten).index
    with pytest.raises(DataRefused, match="forgotten patient's"):
        ingested(archive / "records/ecg000000", tmp_path / "one", forgotten)
    assert not files_holding(["S000000"], tmp_path / "one")


def test_drop_leaves_no_trace_and_writes_into_no_linked_file(archive, tmp_path):
    folder, links = tmp_path / "in", tmp_path / "links"
    ingested(archive, folder)
    links.mkdir()
    for path in folder.rglob("*.parquet"):
        os.link(path, links / path.name)
    before, linked, tree = read(folder), hash_tree(links), hash_tree(folder)
    stored.drop(folder, {"another"})
    assert hash_tree(folder) == tree
    gone = {"ecg000000", "ecg000067"}
    stored.drop(folder, gone)
    after = read(folder)
    assert set(after) == set(before) - gone == set(stored.identities(folder)["id"])
    for name, record in after.items():
        np.testing.assert_array_equal(record.signal, before[name].signal)
    assert hash_tree(links) == linked
    assert not any(name.encode() in path.read_bytes() for path in folder.rglob("*.parquet") for name in gone)
    stored.drop(folder, set(after))
    assert not read(folder) and not list((folder / "shards").iterdir())


def test_the_probe_is_repeatable_and_has_absent_leads_and_a_gap(tmp_path):
    write_probe(tmp_path / "a")
    write_probe(tmp_path / "b")
    assert hash_tree(tmp_path / "a") == hash_tree(tmp_path / "b")
    masked = [np.isnan(record.signal).mean(axis=1) for record in read(tmp_path / "a").values()]
    assert not masked[0].any()
    assert masked[-1][0] == 1 and masked[-1][1] == pytest.approx(0.1, abs=0.01)
