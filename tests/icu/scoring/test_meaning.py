"""A version keeps its mapping and its outcome, and records the code that scores."""

import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.hospital import APPROVAL
from tests.icu.scoring.ward import TABLES, write
from tests.support import answer, examples, set_params
from tests.support import wardflow as command
from wardflow.config.document import parse_params
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import hash_tree
from wardflow.icu.sources.catalog import format_of
from wardflow.operations.audit.pack import export_pack
from wardflow.operations.audit.tracing import trace_prediction
from wardflow.operations.audit.verify import verify
from wardflow.operations.remap import remap
from wardflow.registry.promotion import promote
from wardflow.registry.registry import Registry

DEATH = "'died' in the outcome table within 12 hours, predicted every hour"


def trace(unit, scores):
    return trace_prediction(Registry.open(unit.place), scores["prediction_id"].iloc[-1])


def test_editing_the_mapping_changes_no_score_until_remap(unit, today):
    before = unit.score(today)
    edits = {
        "icu.variables.lactate": ["LACT2"],
        "icu.source.decimal_mark": "comma",
        "icu.source.as_of": "2020-01-01",
    }
    set_params(unit.study, edits)
    pd.testing.assert_frame_equal(unit.score(today), before)
    assert "differs in icu.source.decimal_mark, icu.variables.lactate. To adopt" in unit.needs()[0]

    set_params(unit.study, {"icu.source.decimal_mark": None})
    renamed = today | {"labs": today["labs"].replace({"code": {"LAC": "LACT2"}})}
    assert unit.flow(renamed).exit_code == 3
    files = hash_tree(unit.study / "registry/icu/1")
    shown = command(*examples("docs/scoring.md")[-1], cwd=unit.study.parent).stdout
    assert "Before: refused" in shown and f"alerts: {before['alert'].sum()}" in shown
    after = unit.score(renamed)
    assert after["risk"].equals(before["risk"]) and unit.flow().exit_code == 0 and unit.needs() == []
    entry = Registry.open(unit.place).history[-1]
    assert (entry["event"], entry["by"], entry["changed"]) == (
        "remapped",
        "Dr Osei",
        ["icu.variables.lactate"],
    )
    hashes = [trace(unit, scores)["mapping_sha256"] for scores in (before, after)]
    assert hashes == [entry["previous_mapping_sha256"], entry["mapping_sha256"]] and len(set(hashes)) == 2
    assert trace(unit, before)["replay"]["matches"]
    assert hash_tree(unit.study / "registry/icu/1") == files and verify(unit.place).faults == []
    with pytest.raises(ConfigError, match="already reads"):
        remap(unit.place, "icu", *APPROVAL[1::2])


def test_remap_counts_what_changes_and_a_dry_run_records_nothing(unit, today):
    today["vitals"].loc[today["vitals"].eval("stay in ['bed001', 'bed003']"), "code"] += "2"
    before = unit.score(today)
    set_params(
        unit.study, {"icu.variables.heart_rate": ["HR", "HR2"], "icu.variables.temperature": ["TEMP*"]}
    )
    history = Registry.open(unit.place).history
    effect = answer(unit.study, "remap", "icu@1", *APPROVAL, "--dry-run")["effect"]
    assert Registry.open(unit.place).history == history
    remap(unit.place, "icu@1", *APPROVAL[1::2])
    both = before.merge(unit.score(today), how="outer", on=["stay_id", "hour"])
    moved = (both["risk_x"].fillna(-1) - both["risk_y"].fillna(-1)).abs() > 1e-4
    assert effect["risks_changed"] + effect["risks_gained"] == moved.sum() > effect["risks_lost"] == 0
    assert effect["alerts_changed"] == (both["alert_x"].fillna(False) != both["alert_y"].fillna(False)).sum()


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({"lactate": {"codes": ["LAC"], "kind": "presence"}}, "another unit, kind"), ({}, "does not map")],
)
def test_remap_refuses_what_would_change_an_inputs_meaning(unit, variables, cause):
    kept = {"heart_rate": ["HR"], "temperature": ["TEMP"], "creatinine": ["CREA"]}
    set_params(unit.study, {"icu.variables": kept | variables})
    with pytest.raises(ConfigError, match=cause):
        remap(unit.place, "icu@1", *APPROVAL[1::2])


def test_another_outcome_is_never_compared_or_promoted_without_an_override(unit, today, open_page):
    columns = {"stay": "stay", "label": "aki", "onset": "aki_at"}
    set_params(unit.study, {"icu.source.tables.outcomes.columns": columns, "icu.promotion": "automatic"})
    answer(unit.study, "run", code=4)
    first, second = answer(unit.study, "models")["models"]
    assert (first["status"], first["outcome"], second["outcome"]) == (
        "champion",
        DEATH,
        DEATH.replace("died", "aki"),
    )
    assert [f"icu@1 predicts {DEATH}" in reason for reason in second["unmet"]] == [True]
    assert not any("gain" in f["criterion"] for f in Registry.open(unit.place).verdicts["icu@2"]["findings"])
    assert second["outcome"] in open_page(unit.study / "reports/latest/report.html").inner_text("body")
    assert set(unit.score(today)["outcome"]) == {DEATH}
    with pytest.raises(VerificationFailed, match="differs in the table of outcomes"):
        promote(unit.place, "icu@2", *APPROVAL[1::2])
    assert promote(unit.place, "icu@2", *APPROVAL[1::2], override=True)["override"]
    assert set(unit.score(today)["outcome"]) == {second["outcome"]}


def outcome(task, variables=None, **tables):
    source = {
        "format": "table",
        "tables": TABLES | {name: TABLES[name] | edit for name, edit in tables.items()},
    }
    config = parse_params({"icu": {"source": source, "task": task, "variables": variables or {}}}).icu
    return format_of(config.source).outcome(config)


@pytest.mark.parametrize(
    ("other", "differences"),
    [
        (
            outcome(
                {"outcome": "table", "hourly": False, "prediction_hour": 24, "not_features": ["lactate"]}
            ),
            [],
        ),
        (outcome({}, labs={"name": "results"}), []),
        (outcome({"horizon_hours": 48}), ["task.horizon_hours"]),
        (outcome({"min_age": 18, "first_stay_only": True}), ["task.first_stay_only", "task.min_age"]),
        (outcome({}, stays={"where": {"site": "north"}}), ["the rows of the table of stays"]),
        (outcome({}, outcomes={"name": "kidney"}), ["the table of outcomes"]),
        (outcome({"outcome": "death"}), ["task.outcome", "the columns of death", "the table of outcomes"]),
    ],
)
def test_what_makes_two_outcomes_differ(other, differences):
    assert outcome({}).differences(other) == differences


def test_the_codes_of_a_rule_and_the_column_of_death_are_part_of_the_outcome():
    rule = {"outcome": "rule", "rule": [{"variable": "lactate", "above": 2}]}
    first, second = (outcome(rule, {"lactate": [code], "ph": [code]}) for code in "AB")
    assert first.differences(second) == ["variables.lactate"]
    first, second = (
        outcome({"outcome": "death"}, stays={"columns": {"stay": "id", "death": c}}) for c in "AB"
    )
    assert first.differences(second) == ["the columns of death"]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"outcome": "death"}, "death in hospital, predicted at hour 24"),
        ({"outcome": "death", "horizon_hours": 720}, "death within 720 hours, predicted at hour 24"),
        (
            {"outcome": "rule", "gap_hours": 2, "rule": [{"variable": "map", "below": 65, "for_hours": 3}]},
            "map below 65 in the last 3 hours, 2 to 14 hours later, predicted every hour",
        ),
    ],
)
def test_an_outcome_in_words(task, words):
    assert outcome(task).words == words


def test_the_audit_names_the_outcome_of_a_version_from_a_few_tables(unit, tmp_path):
    shown = command("-C", unit.study, "audit", "show", "icu", "--out", tmp_path / "lineage.html").stdout
    assert f"Predicts: {DEATH}" in shown and "Source: 4 table files" in shown
    export_pack(Registry.open(unit.place), "icu", tmp_path / "pack")
    assert "in the outcome table" in (tmp_path / "pack/model-card.html").read_text()


def test_a_version_records_every_module_that_scoring_loads(unit, today):
    program = "import sys, wardflow; wardflow.load(*sys.argv[1:3]).score(sys.argv[3]); print(*sys.modules)"
    words = [sys.executable, "-c", program, unit.study, "icu", write(unit.export, today)]
    loaded = subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()
    packages = {name.rpartition(".")[0] for name in loaded}
    modules = {name for name in loaded if name.startswith("wardflow.")} - packages
    # Reading params.yaml loads every branch's settings, and the table of predictors their rules for reports.
    modules = {name for name in modules if not re.match(r"wardflow\.(icu\.branch|ecg|rhythm|reports)", name)}
    recorded = Registry.open(unit.place).resolve("icu").record()["scoring"]["code"]
    assert "wardflow.icu.scoring.model" in modules and modules <= set(recorded)
