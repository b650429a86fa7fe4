import json
import shutil

import pandas as pd
import pytest

import wardflow
from tests.hospital import APPROVAL
from tests.support import ANY_MODEL, REPOSITORY, answer, command, set_params
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.processes import account
from wardflow.core.workspace import Workspace
from wardflow.operations.gate import pass_through_gate
from wardflow.registry.promotion import promote, rollback
from wardflow.registry.registry import Registry


def registry(folder):
    return Registry.open(Workspace.open(folder))


def test_a_pass_waits_and_a_failure_leaves_the_champion(hospital):
    runs = json.loads((hospital / "runs.json").read_text())
    assert [[event["event"] for event in run["events"]] for run in runs.values()] == [
        ["awaits approval"],
        ["gate failed"],
    ]
    models = answer(hospital / "study", "models")["models"]
    assert [(m["status"], m["test_uses"]) for m in models] == [
        ("champion", 1),
        ("rolled back", 2),
        ("failed its gate", 3),
    ]
    assert any("against icu@2" in reason for reason in models[2]["unmet"])
    assert any("against icu@1" in reason for reason in models[2]["unmet"]), (
        "the best earlier champion counts too"
    )


def test_the_history_says_who_decided_and_under_which_account(hospital):
    decisions = [(e["event"], e["model"], e["by"]) for e in registry(hospital / "study").history if "by" in e]
    assert decisions == [
        ("promoted", "icu@1", "Dr Osei"),
        ("promoted", "icu@2", "wardflow"),
        ("rolled back", "icu@2", "Dr Osei"),
    ]
    assert {entry["account"] for entry in registry(hospital / "study").history} == {account()}


def test_a_failed_version_needs_an_override_and_both_are_recorded(audited):
    assert "did not meet" in answer(audited, "promote", "icu@3", *APPROVAL, code=4)["error"]
    assert registry(audited).champion("icu").name == "icu@1"
    assert answer(audited, "promote", "icu@3", *APPROVAL, "--override")["override"] is True
    assert [entry["event"] for entry in registry(audited).history[-2:]] == ["promotion refused", "promoted"]
    assert "OVERRIDE" in (audited / "reports/index.html").read_text()


def test_a_verdict_lapses_with_its_criteria_or_its_champion(audited):
    place = Workspace.open(audited)
    original = place.params_file.read_text()
    set_params(audited, {"icu.gate.margin": 0.2})
    with pytest.raises(VerificationFailed, match="criteria have changed"):
        promote(place, "icu@2", "Me", "Because")
    place.params_file.write_text(original)
    promote(place, "icu@3", "Me", "Because", override=True)
    with pytest.raises(VerificationFailed, match="champion has changed"):
        promote(place, "icu@2", "Me", "Because")


def test_loosening_criteria_afterwards_is_on_the_record(audited):
    set_params(audited, {"icu.promotion": "manual", "icu.gate": ANY_MODEL})
    place = Workspace.open(audited)
    verdict = pass_through_gate(place, "icu@3", place.params().icu)
    assert (verdict["passed"], verdict["criteria_fixed_before_run"], verdict["test_uses"]) == (True, False, 4)
    assert pass_through_gate(place, "icu@3", place.params().icu) == verdict


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda place: promote(place, "icu@latest", "Me", "Because"), "by its number"),
        (lambda place: promote(place, "icu@1", "Me", "Because"), "champion already"),
        (lambda place: promote(place, "icu@2", " ", "Because"), "must not be empty"),
        (lambda place: rollback(place, "icu", "Me", "Because"), "no earlier champion"),
    ],
)
def test_wrong_calls_change_nothing(hospital, act, message):
    before = registry(hospital / "study").history
    with pytest.raises(ConfigError, match=message):
        act(Workspace.open(hospital / "study"))
    assert registry(hospital / "study").history == before


def test_features_and_threshold_come_from_the_version(audited, hospital):
    set_params(audited, {"icu.contract.ranges": {"heart_rate": [60, 61]}, "icu.ship": "gil"})
    scores, january = (
        wardflow.load(audited, "icu").score(hospital / "ward"),
        pd.read_csv(hospital / "january.csv"),
    )
    assert scores["risk"].tolist() == pytest.approx(january["risk"].tolist(), nan_ok=True)


def test_code_that_changes_a_versions_answers_stops_scoring(audited, hospital, tmp_path):
    code = shutil.copytree(REPOSITORY / "wardflow", tmp_path / "code" / "wardflow")
    with (code / "methods" / "trees.py").open("a") as file:
        file.write(
            "\n_logits = BaggedTrees.logits\nBaggedTrees.logits = lambda *given: _logits(*given) + 0.1\n"
        )
    words = ["wardflow", "-C", audited, "score", "icu", hospital / "ward", "--out", tmp_path / "f.csv"]
    assert "no longer gives the scores" in command(*words, code=4, PYTHONPATH=str(code.parent)).stderr
    assert not (tmp_path / "f.csv").exists()
