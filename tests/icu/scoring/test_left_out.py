"""Rows that are left out in doubt never leave a risk that passes for sound."""

from dataclasses import replace
from tempfile import mkdtemp

import pandas as pd
import pytest

import wardflow
from tests.icu.scoring.ward import NOW, stays, write
from tests.support import copy_workspace
from wardflow.core.errors import DataRefused
from wardflow.core.progress import LOGGER
from wardflow.icu.scoring.left_out import LATER_ROWS, caution_for
from wardflow.icu.sources.exports.meaning import UNKNOWN_STATUS


def test_a_stay_is_cautioned_from_the_row_and_a_feed_is_refused_until_its_word_is_mapped(
    dated, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(LOGGER, "handlers", [caplog.handler])
    caplog.set_level("INFO", LOGGER.name)
    model, beds = (
        wardflow.load(copy_workspace(dated / "study", tmp_path / "study"), "icu"),
        stays(5, 1, today=True),
    )
    mapping, inputs = model.reading().mapping(), tmp_path / "inputs"
    for name in ("vitals", "labs"):
        mapping["source"]["tables"][name]["columns"]["status"] = "status"

    def cautions(changes):
        """By stay and time. `changes` has a column and its new text, by the rows that get it."""
        nonlocal inputs
        tables = beds | {name: beds[name].assign(status="final") for name in ("vitals", "labs")}
        for where, (column, text) in changes.items():
            for rows in (tables["vitals"], tables["labs"]):
                rows.loc[rows.eval(where), column] = text
        export, inputs = write(tmp_path / "beds", tables), tmp_path / mkdtemp(dir=tmp_path) / "inputs"
        config = model.config(export, mapping=mapping)
        model.ingest(export, config, inputs)
        scores = model.model.score_checked(inputs, model.contract, config)
        return scores.set_index(["stay_id", "time"])["caution"].fillna("")

    def ago(hours):
        return NOW - pd.Timedelta(hours=hours)

    found = cautions(
        {
            f"stay == 'bed000' and '{ago(3)}' < time < '{ago(2)}'": ("status", "Endbefund"),
            f"stay == 'bed001' and time > '{ago(5)}'": ("status", "Endbefund"),
            f"stay == 'bed002' and time > '{ago(5)}'": ("code", "NEW"),
            f"stay == 'bed003' and time > '{ago(1)}'": ("code", "NEW"),
            f"stay == 'bed004' and '{ago(10)}' < time < '{ago(9)}'": ("stay", None),
        }
    )
    doubted = found.index[found.str.contains(caution_for(UNKNOWN_STATUS))].tolist()
    assert doubted == [*(("bed000", ago(hours)) for hours in (2, 1, 0)), ("bed001", ago(5))]
    assert found.index[found.str.contains(LATER_ROWS)].tolist() == [("bed002", ago(5))]
    assert "each names no stay or patient" in caplog.text

    renamed = {"code == 'TEMP' and time.dt.hour > 6": ("status", "Endbefund")}
    with pytest.raises(DataRefused, match=r"status that is not known.*icu\.source\.tables\.NAME\.words"):
        cautions(renamed)
    contract = model.contract
    model.model.write_contract(inputs, set(beds["stays"]["patient"]), tmp_path)
    usual = model.model.read_contract(tmp_path).usual_losses
    model.contract = replace(contract, usual_losses=usual)
    assert usual == [["temperature", UNKNOWN_STATUS]] and not cautions(renamed).str.contains("left out").any()
    model.contract = contract
    mapping["source"]["tables"]["vitals"]["words"] = {"status": {"Endbefund": 1}}
    assert cautions(renamed).equals(cautions({}))
