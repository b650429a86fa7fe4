"""How the keys under `models` become each model's settings and stages."""

import pytest

from wardflow.config.document import parse_params
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree
from wardflow.core.forgotten import Forgotten
from wardflow.tasks.demo import DEMO
from wardflow.tasks.engine.stamp import STAMPS, write_stamps
from wardflow.tasks.table import stage_table, upstream


def params_with(models, branch="icu", **own):
    return parse_params(DEMO | {branch: DEMO[branch] | own | {"models": models}})


def test_a_model_takes_the_branchs_keys_as_defaults_but_never_half_a_task():
    own = {"task": {"prediction_hour": 4, "min_age": 18}, "trees": {"bags": 3}, "alert_budget": 5}
    params = params_with({"kidney": {"task": {"hourly": True}, "trees": {"rounds": 9}}, "same": None}, **own)
    kidney = params.model("kidney")
    assert (kidney.trees.bags, kidney.trees.rounds, kidney.alert_budget) == (3, 9, 5)
    assert (kidney.task.hourly, kidney.task.prediction_hour, kidney.task.min_age) == (True, None, None)
    assert params.model("same") == params.model("icu") == params_with({}, **own).icu


def test_an_ecg_model_that_names_its_labels_does_not_inherit_a_horizon():
    labels = {"future": ["AF"], "horizon_days": 365, "min_cases": 9}
    own = params_with({"now": {"labels": {"only": ["MI"]}}}, "ecg", labels=labels).model("now").labels
    assert (own.only, own.future, own.horizon_days, own.min_cases) == (("MI",), (), None, 9)


@pytest.mark.parametrize(("out", "inherited"), [("scores.csv", None), ("sqlite:///x.db", "sqlite:///x.db")])
def test_two_models_share_a_database_but_no_file_of_scores(out, inherited):
    scoring = params_with({"kidney": {}}, scoring={"path": "feed", "out": out}).model("kidney").scoring
    assert (scoring.path, scoring.out) == ("feed", inherited)


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ({"Kidney": {}}, "lower-case"),
        ({"../up": {}}, "lower-case"),
        ({"ecg": {}}, "is a branch's"),
        ({"grid": {}}, "name of a stage"),
        ({"kidney": {}, "kidney_trees": {}}, "name of a stage"),
        ({"kidney": {"source": {"path": "x"}}}, "models.kidney.source: all models of a branch share"),
        ({"kidney": {"variables": {}}}, "models.kidney.variables"),
        ({"kidney": {"tres": {}}}, "models.kidney: unknown key 'tres'. Did you mean 'trees'"),
        ({"kidney": {"trees": {"bags": 0}}}, "models.kidney.trees.bags"),
        ({"kidney": {"scoring": {"out": "./data/scores/icu.parquet"}}}, "to one file"),
    ],
)
def test_a_wrong_model_is_refused_with_its_key(models, cause):
    with pytest.raises(ConfigError, match=cause):
        stage_table(params_with(models))


@pytest.mark.parametrize(
    ("branch", "change"),
    [
        ("icu", {"task": {"not_features": ["lactate"]}, "trees": {"bags": 1}}),
        ("ecg", {"labels": {"only": ["MI"], "columns": ["MI"], "min_cases": 9}}),
        ("rhythm", {"labels": {"rapid_bpm": 180}}),
    ],
)
def test_one_models_settings_reach_no_stamp_of_another_or_of_the_source(branch, change, tmp_path):
    def stamps(params):
        write_stamps(tmp_path, params, stage_table(params).values(), Forgotten())
        return hash_tree(tmp_path / STAMPS)

    before = stamps(params_with({"other": change}, branch))
    mine = stamps(params_with({"other": {}}, branch))
    assert {name.split("_")[0] for name in before if before[name] != mine[name]} == {"other", "params.json"}
    theirs = stamps(params_with({"other": change}, branch, **change))
    moved = {name for name in before if before[name] != theirs[name]} - {"params.json"}
    assert moved and all(name.startswith(branch) for name in moved)
    assert not moved & {f"{branch}_{step}.json" for step in ("manifest", "ingest", "validate")}


def test_a_model_is_a_target_that_needs_only_its_source():
    wanted = upstream(stage_table(params_with({"kidney": {}})), ["kidney"])
    shared = {name for name in wanted if not name.startswith("kidney_")}
    assert shared == {"synthetic", "icu_manifest", "icu_ingest", "icu_validate"}
