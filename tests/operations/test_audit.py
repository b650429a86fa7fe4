import json
import shutil
import tarfile

import jsonschema
import pandas as pd
import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from prov.model import ProvDocument

import wardflow
from tests.support import REPOSITORY, answer, command, files_holding, lacking, run_page, set_params
from wardflow.config.split import Split
from wardflow.core.files import digest, sha256
from wardflow.core.locks import hold
from wardflow.core.splits import assign_splits
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.pack import pack_faults
from wardflow.operations.audit.standards import provenance
from wardflow.registry.prediction_log import PredictionLog


def scored(hospital, month):
    return pd.read_csv(hospital / f"{month}.csv").dropna(subset="risk")


def test_show_names_every_byte_of_a_deleted_export_even_during_a_run(hospital):
    export = hospital / "export-as-it-was"
    hashes = {path.relative_to(export).as_posix(): sha256(path) for path in export.rglob("*.psv")}
    with hold(Workspace.open(hospital / "study"), "run"):
        shown = answer(hospital / "study", "audit", "show", "icu@2")
        assert answer(hospital / "study", "audit", "verify")["intact"]
    assert shown["source"] == {"format": "sepsis-2019", "files": 880, "sha256": digest(hashes)}
    assert shown["stages"]["icu_ingest"]["after"] == ["icu_manifest"]
    assert [entry["event"] for entry in shown["history"]] == [
        "registered",
        "gated",
        "promoted",
        "rolled back",
    ]


def test_diff_tells_new_data_from_new_parameters(hospital):
    grown = answer(hospital / "study", "audit", "diff", "icu@1", "icu@2")["changes"]
    assert grown["data"]["source files"] == grown["cohort"]["validate.found"] == [700, 880]
    assert not (grown["configuration"] or grown["code"] or grown["libraries"]) and grown["results"]
    cut = answer(hospital / "study", "audit", "diff", "icu@2", "icu@3")["changes"]
    assert cut["configuration"] == {"icu.trees.rounds": [60, 1], "icu.trees.leaves": [None, 2]}
    assert not cut["cohort"] and "source sha256" not in cut["data"] and "output of icu_trees" in cut["data"]


@pytest.mark.parametrize(
    ("month", "model", "by"), [("january", "icu@1", "Dr Osei"), ("march", "icu@2", "wardflow")]
)
def test_a_prediction_leads_to_its_version_and_replays(audited, hospital, month, model, by):
    row = scored(hospital, month).iloc[37]
    trace = answer(audited, "audit", "prediction", row["prediction_id"])
    assert (trace["model"], trace["status_then"], trace["approval"]["by"]) == (model, "champion", by)
    assert trace["logged"]["risk"] == pytest.approx(row["risk"]) and trace["replay"]["matches"]
    assert row["alert"] == (row["risk"] >= trace["threshold"]) and row["stay_id"] not in json.dumps(trace)


def test_a_patient_leads_to_their_versions_and_predictions(audited, hospital):
    january = scored(hospital, "january")
    old, new = january["stay_id"].min(), january["stay_id"].max()
    trace = answer(audited, "audit", "patient", old)
    split = assign_splits([old], Split())[0]
    assert [(use["model"], use["split"]) for use in trace["used_by"]] == [
        (f"icu@{n}", split) for n in (1, 2, 3)
    ]
    assert (
        trace["scored_by"][0]["prediction_ids"]
        == january.loc[january["stay_id"] == old, "prediction_id"].tolist()
    )
    trace = answer(audited, "audit", "patient", new)
    assert not trace["used_by"] and [batch["model"] for batch in trace["scored_by"]] == ["icu@1", "icu@2"]


def test_scoring_again_logs_nothing_and_a_correction_adds_a_record(audited, hospital, tmp_path):
    log, model = PredictionLog(Workspace.open(audited)), wardflow.load(audited, "icu")
    ward, before = shutil.copytree(hospital / "ward", tmp_path / "ward"), log.names()
    assert (
        model.score(ward)["prediction_id"].tolist()
        == pd.read_csv(hospital / "january.csv")["prediction_id"].tolist()
    )
    assert log.names() == before
    path = max(ward.rglob("*.psv"))
    header, first, *rest = path.read_text().splitlines()
    path.write_text("\n".join([header, "151|" + first.partition("|")[2], *rest]))
    model.score(ward)
    assert log.names()[:-1] == before


def test_the_auditors_page_runs_and_its_pack_holds_no_patient(audited, hospital, tmp_path, open_page):
    for name in ("january.csv", "january.json", "january.pub"):
        shutil.copy(hospital / name, tmp_path)
    set_params(audited, {"icu.card.owner": "<script>alert(1)</script>"})
    printed = run_page("audit.md", tmp_path)
    assert "icu@1, trained again: identical" in printed and "Replay: the same score" in printed

    pack = tmp_path / "pack"
    assert (
        files_holding([path.stem for path in (hospital / "stays").rglob("*.psv")], pack, audited / "registry")
        == []
    )
    card = open_page(pack / "model-card.html").inner_text("body")
    assert all(
        text in card for text in ("<script>alert(1)</script>", "GAP: not stated", "TRIPOD+AI", "Dr Osei")
    )
    assert "also approved it" in card and "also approved it" in printed and "signed approvals: 1" in printed
    assert open_page(tmp_path / "lineage.html").locator("figure img").count() == 1
    assert open_page(audited / "reports/index.html").locator("a[href$='report.html']").count() == 3

    assert len(ProvDocument.deserialize(pack / "lineage.prov.json").get_records()) > 40
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str((pack / "bom.cdx.json").read_text()) is None

    (pack / "report.json").write_text("{}")
    assert pack_faults(pack) == ["pack/report.json was changed"]
    command("bash", "-c", "sha256sum $(LC_ALL=C ls | grep -v SHA256SUMS) > SHA256SUMS", cwd=pack)
    assert pack_faults(pack) == ["pack/report.json was changed"]


def test_the_lineage_is_valid_against_the_w3c_schema(hospital):
    """The schema comes with prov's source archive, which .ci/run downloads."""
    archive = next((REPOSITORY / "build").glob("prov-*.tar.gz"), None) or lacking(
        "prov's source is not in build/"
    )
    with tarfile.open(archive) as source:
        name = next(name for name in source.getnames() if name.endswith("prov-json.schema.json"))
        schema = json.load(source.extractfile(name))
    lineage = provenance(answer(hospital / "study", "audit", "show", "icu@2"))
    jsonschema.validate(lineage, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**lineage, "used": {"_:x": {"prov:entity": 3}}}, schema)
