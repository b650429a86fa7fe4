import copy
import json
import re

import pytest
import yaml

from tests.support import REPOSITORY
from wardflow.config.decisions import decisions
from wardflow.config.document import parse_params, read_params, render_params
from wardflow.config.reference import all_settings
from wardflow.core.branch import BRANCHES
from wardflow.core.errors import ConfigError
from wardflow.tasks.demo import DEMO

SOURCES = {branch: DEMO[branch] for branch in BRANCHES}
UNUSUAL = {
    "seed": 7,
    "synthetic": {},
    "split": {"salt": "no: #yes\n007"},
    "serve": {"schedules": {"retrain": None}},
    "runs": {"retry_seconds": []},
    "icu": {
        "source": {
            "format": "table",
            "path": "/exports/Süd: 2",
            "as_of": "2026-03-31",
            "tables": {"stays": {"holds": "stays", "columns": {"stay": "no", "start": ["In", "0042"]}}},
        },
        "variables": {"lactate": None, "heart_rate": [f"{code:04}" for code in range(80)], "ph": ["pH"]},
        "contract": {"min_coverage": {}},
        "task": {"outcome": "rule", "rule": [{"variable": "lactate", "above": 0}]},
        "models": {"same": None, "quiet": {"alert_budget": 5, "task": {"outcome": "death"}}},
    },
    "rhythm": {**DEMO["rhythm"], "gate": {"min_cases": 11, "floors": {}}},
}


def read_back(text):
    return parse_params(yaml.safe_load(text))


@pytest.mark.parametrize("content", [DEMO, UNUSUAL, {"icu": {}}, {"seed": 0}])
def test_rendered_params_read_back_equal(tmp_path, content):
    params = parse_params(content)
    (tmp_path / "params.yaml").write_text(render_params(params))
    assert read_params(tmp_path / "params.yaml") == params


def test_any_one_changed_number_or_switch_is_written():
    changed = 0
    for setting in all_settings():
        default = json.loads(setting.default or "null")
        if not isinstance(default, int | float) or re.search(r"NAME|\[", setting.key):
            continue
        content = section = copy.deepcopy(SOURCES)
        *parents, last = setting.key.split(".")
        for name in parents:
            section = section.setdefault(name, {})
        section[last] = not default if isinstance(default, bool) else default * 2 if default else 1
        try:
            params = parse_params(content)
        except ConfigError:  # past the setting's bound
            continue
        changed += 1
        assert read_back(render_params(params)) == params
    assert changed > 80


@pytest.mark.parametrize("branch", BRANCHES)
def test_a_new_file_is_short_and_shows_each_decision(branch):
    text = render_params(parse_params({branch: SOURCES[branch]}))
    written = yaml.safe_load(text)[branch]
    assert len(text.splitlines()) <= 45
    assert set(written) - {"task", "labels"} == {"source", "promotion", "scoring"} and len(written) == 4
    assert {f"{branch}.{key}" for key in decisions(parse_params(SOURCES).branch(branch))} <= {
        setting.key for setting in all_settings()
    }


def test_the_examples_of_models_work_once_uncommented():
    text = re.sub(r"(?m)^  # (models:|  )", r"  \1", render_params(parse_params(SOURCES)))
    params = read_back(text)
    for branch in BRANCHES:
        others = params.branch(branch).models
        assert others and all(params.model(name) != params.model(branch) for name in others)


def test_a_mapping_is_written_without_its_defaults():
    text = render_params(parse_params(UNUSUAL))
    assert "\n    ph: {codes: [pH]}\n" in text
    assert set(yaml.safe_load(text)["icu"]["source"]["tables"]["stays"]) == {"holds", "columns"}


def test_the_repositorys_params_are_the_demos():
    assert (REPOSITORY / "params.yaml").read_text() == render_params(parse_params(DEMO))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("split:\n  sallt: x", "split: unknown key 'sallt'. Did you mean 'salt'"),
        ("seed: many", "seed: Input should be a valid integer"),
        ("split: {test: 0.6, validation: 0.5}", "together must be under 1"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is set twice"),
        ("split:\n\tsalt: x", "line 2"),
        ("- a list", "top level"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_params(tmp_path / "params.yaml")
