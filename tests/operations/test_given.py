"""Tables and arrays in memory score as their files do."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import wfdb

import wardflow
from tests.icu.scoring import ward
from tests.support import copy_workspace
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.progress import LOGGER
from wardflow.core.workspace import Workspace
from wardflow.icu.sources.exports.values import read_values
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.operations.removal import forget
from wardflow.registry.registry import Registry
from wardflow.tabular.frames import text_table
from wardflow.waveforms.arrays import Signal


def same(first, second, **tolerance):
    pd.testing.assert_frame_equal(*(s.drop(columns="prediction_id") for s in (first, second)), **tolerance)


def test_frames_arrow_tables_and_rows_score_as_their_files(dated, tmp_path):
    model = wardflow.load(copy_workspace(dated / "study", tmp_path / "study"), "icu")
    beds = ward.stays(3, 1, today=True)
    expected = model.score(ward.write(tmp_path / "beds", beds))
    for form in (lambda f: f.set_index("stay"), pa.Table.from_pandas, lambda f: f.to_dict("records")):
        same(model.score({name: form(rows) for name, rows in beds.items()}), expected, check_exact=True)

    with pytest.raises(DataRefused, match=r"no file for icu\.source\.tables\.labs"):
        model.score({name: beds[name] for name in ("stays", "vitals")})
    assert model.score(beds | {"labs": []})["risk"].count() == expected["risk"].count()
    with pytest.raises(ConfigError, match="Did you mean 'labs'"):
        model.score(beds | {"lab": []})
    with pytest.raises(DataRefused, match="table stays lacks the column site"):
        model.score(beds | {"stays": beds["stays"].drop(columns="site")})
    inexact = beds["labs"].assign(stay=np.float32(38_820_001))
    with pytest.raises(DataRefused, match="column stay has ids as float32"):
        model.score(beds | {"labs": inexact})
    (tmp_path / "beds/labs.csv").unlink()
    inexact.assign(stay=2.0**53).to_parquet(tmp_path / "beds/labs.parquet")
    with pytest.raises(DataRefused, match="column stay has ids as float64"):
        model.score(tmp_path / "beds")
    with pytest.raises(DataRefused, match="durations"):
        model.score(beds | {"labs": beds["labs"].assign(time=timedelta(hours=1))})


def test_a_stays_own_table_and_an_array_score_as_their_files(study):
    icu, path = wardflow.load(study, "icu@1"), min((study / "data/synthetic/icu").rglob("*.psv"))
    same(icu.score({path.stem: pd.read_csv(path, sep="|")}), icu.score({path.name: path.read_bytes()}))
    with pytest.raises(ConfigError, match="no slash"):
        icu.score({"../stay.psv": path.read_bytes()})

    ecg, header = wardflow.load(study, "ecg@1"), min((study / "data/synthetic/ecg").rglob("*.hea"))
    record, expected = wfdb.read_record(header, layout="expanded"), ecg.score(header)
    samples, leads = np.column_stack(record.signals.values), [s.name for s in record.metadata.signals]
    facts = {
        "rate_hz": float(header.read_text().split()[2]),
        "leads": leads,
        "unit": "µV",
        "patient_id": "patient 9",
    }
    found = ecg.score({header.stem: Signal(samples=samples * 1000, **facts)})
    assert expected["not_scored"].isna().all()
    same(found, expected, atol=1e-4)
    with pytest.raises(ConfigError, match="a column for each of its leads"):
        ecg.score({"turned": Signal(samples=samples.T, **facts)})
    with pytest.raises(ConfigError, match="those names, in their order"):
        ecg.score({"named": Signal(samples=pd.DataFrame(samples, columns=leads[::-1]), **facts)})
    masked = np.ma.masked_array(samples * 1000, mask=np.zeros(samples.shape))
    masked[:300, -1] = np.ma.masked
    same(*(ecg.score({"gap": Signal(samples=one, **facts)}) for one in (masked, masked.filled(np.nan))))


def test_forget_spares_other_patients_whose_ecgs_have_the_same_name(study, caplog, monkeypatch):
    place = Workspace.open(study)
    ecg, header = wardflow.load(place.root, "ecg@1"), min((study / "data/synthetic/ecg").rglob("*.hea"))
    files = {path.name: path.read_bytes() for path in header.parent.glob(f"{header.stem}.*")}

    def of(patient, **more):
        table = f"record_id,patient_id\n{header.stem},{patient}\n"
        return ecg.score(files | {"records.csv": table.encode()} | more)

    theirs, other = of("PATIENT-A"), of("PATIENT-B")
    place.scores.mkdir(parents=True, exist_ok=True)
    pd.concat([theirs, other]).to_parquet(place.scores / "both.parquet")
    done = forget(place, "PATIENT-A", "Privacy office", "Withdrew")
    assert (done["versions"], done["prediction_batches"]) == ([], 1)
    assert pd.read_parquet(place.scores / "both.parquet")["prediction_id"].tolist() == [
        *other["prediction_id"]
    ]
    assert trace_prediction(Registry.open(place), other["prediction_id"].item())["replay"]["matches"]
    assert not place.forgotten().covers_file(header.name)
    monkeypatch.setattr(LOGGER, "handlers", [caplog.handler])
    same(of("PATIENT-C", **{"letter.pdf": b"%PDF"}), other)
    assert "1 files are no ECG record" in caplog.text
    for barred in (lambda: of("PATIENT-A"), lambda: ecg.score(files)):
        with pytest.raises(DataRefused, match="forgotten"):
            barred()


def test_typed_cells_keep_their_meaning_whatever_the_exports_spelling():
    numbers = text_table(pd.DataFrame({"value": [7.345, -1.125, 36.6]}))["value"].combine_chunks()
    np.testing.assert_array_equal(read_values(numbers, lambda: "comma").numbers[:, 0], [7.345, -1.125, 36.6])
    times = [datetime(2026, 1, 1, 12, tzinfo=timezone(timedelta(hours=1))), datetime(2026, 1, 1, 12)]
    spelt = text_table([{"time": time} for time in times])["time"].to_pylist()
    assert spelt == ["2026-01-01 12:00:00+01:00", "2026-01-01 12:00:00"]
