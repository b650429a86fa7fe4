"""Every number of a summary has a rule, and what the rules give is near the truth and names no count."""

import numpy as np
import pytest

from tests.privacy.published import leaves, unclassed
from wardflow.core.branch import branch_named
from wardflow.core.privacy import near, rounded_count
from wardflow.core.workspace import Workspace
from wardflow.evaluation.binary import evaluate_binary
from wardflow.evaluation.net_benefit import net_benefit
from wardflow.registry.published import publish, read_summaries
from wardflow.registry.registry import Registry


def exact_of(workspace, branch):
    found = read_summaries(workspace.glob(f"*/{branch}/*"))
    assert {"validate", "evaluate"} <= found.keys()
    return found


def test_a_count_is_hidden_or_near_and_stays_put_when_a_few_leave():
    assert [rounded_count(exact) for exact in range(11)] == [0, *[None] * 10]
    for exact in range(11, 400):
        told = rounded_count(exact)
        assert told > 11 and told % 5 == 0 and abs(told - exact) <= 5
        assert all(rounded_count(left, told) == told for left in range(max(exact - 5, 11), exact))
        assert all(abs(rounded_count(exact, earlier) - exact) <= 10 for earlier in (0, *range(20, 420, 10)))


def test_a_figure_never_drifts_from_the_truth_however_long_it_is_carried_on():
    told = None
    for exact in np.random.default_rng(0).normal(0, 0.004, 2000).cumsum():
        told = near(exact, 0.03, told)
        assert abs(told - exact) <= 0.03 and round(told, 2) == told


@pytest.mark.parametrize("branch", ["icu", "ecg"])
def test_every_number_has_a_rule_and_every_key_is_kept(trained, branch):
    exact = exact_of(trained, branch)
    assert unclassed(branch, exact) == []
    told = Registry.open(Workspace.open(trained)).latest(branch).results()
    keys = [{tuple(k for k in path if isinstance(k, str)) for path in leaves(r)} for r in (exact, told)]
    assert told == publish(branch, exact) and keys[0] == keys[1]


def test_a_number_without_a_rule_is_found_and_does_not_go_out_as_it_is(trained):
    exact = exact_of(trained, "icu")
    exact["grid"]["flow"] |= {"readmitted": 3, "mean_age": 61.2345}
    assert unclassed("icu", exact) == ["grid.flow.readmitted", "grid.flow.mean_age"]
    flow = publish("icu", exact)["grid"]["flow"]
    assert (flow["readmitted"], flow["mean_age"]) == (None, 61)


def test_advice_quotes_no_count(trained):
    exact = exact_of(trained, "icu")
    quoting = [
        [
            check["advice"]
            for check in results["validate"]["checks"]
            if any(map(str.isdigit, check["advice"].replace("fio2", "")))
        ]
        for results in (exact, publish("icu", exact))
    ]
    assert quoting[0] and not quoting[1]


@pytest.mark.parametrize("branch", ["icu", "ecg"])
def test_a_page_can_be_drawn_when_every_count_of_the_data_is_hidden(trained, branch):
    def few(content):
        if isinstance(content, dict):
            return {key: few(value) for key, value in content.items()}
        return 3 if type(content) is int else content

    exact = exact_of(trained, branch)
    exact |= {step: few(exact[step]) for step in ("ingest", "validate", "signals") if step in exact}
    page = "".join(
        block for section in branch_named(branch).report(publish(branch, exact)) for block in section.blocks
    )
    assert "too few to show" in page and ">None<" not in page


def test_an_hourly_task_with_under_11_cases_has_no_headline(trained):
    exact = exact_of(trained, "icu")
    test = exact["evaluate"] | {"alarm": None, "cut_off": [], "studies": None, "stress": None}
    test |= {"net_benefit": None, "per_stay": None, "subgroups": []}
    label, patients = np.arange(600) < 60, np.arange(600) // 6
    test["candidates"] = {test["shipped"]: evaluate_binary(label, 0.2 + 0.5 * label, patients, resamples=5)}
    told = publish("icu", {"evaluate": test})["evaluate"]
    assert test["headline"] and told["headline"] == {}
    assert {value for value in leaves(told["candidates"]).values() if isinstance(value, float)} == set()


@pytest.mark.parametrize("patients", [70, 3000])
def test_curves_and_shares_stay_true_but_give_no_count(patients):
    rng = np.random.default_rng(patients)
    risk = rng.beta(1, 3, patients)
    label, ids = rng.random(patients) < risk, np.arange(patients)
    exact = evaluate_binary(label, risk, ids, resamples=5) | {"net_benefit": net_benefit(label, risk, ids)}
    told = publish("ecg", {"evaluate": {"labels": {"X": exact}}})["evaluate"]["labels"]["X"]
    assert told["prevalence"] == pytest.approx(told["cases"] / told["patients"], abs=5e-4)

    curve, room = told["curves"], min(5 / label.sum(), 0.1)
    assert np.trapezoid(curve["sensitivity"], curve["grid"]) == pytest.approx(
        exact["auroc"]["value"], abs=room
    )
    # The exact curve bends at the multiples of one over the number of other patients.
    bends = np.flatnonzero(np.abs(np.diff(curve["sensitivity"], 2)) > 1e-5) + 1
    assert np.diff(bends).min() / 100 >= 2 / (~label).sum()

    benefit = told["net_benefit"]
    for at, point in zip(benefit["thresholds"], benefit["model"], strict=True):
        true = np.mean((risk >= at) * np.where(label, 1, -at / (1 - at)))
        assert point["value"] == pytest.approx(true, abs=0.01 + room / 2)
    assert benefit["everyone"][0] != pytest.approx(label.mean(), abs=1e-6)
