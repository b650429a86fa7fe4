import shutil
import sys

import pytest

from tests.support import REPOSITORY, SMALL, command, make_workspace, set_params
from wardflow.config.document import parse_params
from wardflow.core.dvc_repo import CONFIG
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree
from wardflow.tasks.demo import DEMO
from wardflow.tasks.engine.stage import only
from wardflow.tasks.table import render_dvc_yaml, stage_table, upstream


def stamps(folder, **env):
    command(sys.executable, "-P", "-m", "wardflow.tasks", "stamp", cwd=folder, **env)
    found = hash_tree(folder / "data" / "stamps")
    return {name.removesuffix(".json"): value for name, value in found.items() if name != "params.json"}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def test_the_repository_is_a_workspace_made_from_the_table():
    assert (REPOSITORY / "dvc.yaml").read_text() == render_dvc_yaml(stage_table(parse_params(DEMO)))
    assert (REPOSITORY / ".dvc" / "config").read_text() == CONFIG


def test_stages_come_after_what_they_read_and_unconfigured_branches_are_left_out():
    table = stage_table(parse_params({"icu": DEMO["icu"]}))
    names = list(table)
    assert all(names.index(before) < names.index(name) for name in names for before in table[name].after)
    assert not any(name.startswith("ecg") for name in names)


def test_targets_bring_what_they_need():
    table = stage_table(parse_params(DEMO))
    steps = ("manifest", "ingest", "validate")
    assert set(upstream(table, ["validate"])) == {"synthetic"} | {
        f"{b}_{s}" for b in ("icu", "ecg", "rhythm") for s in steps
    }
    with pytest.raises(ConfigError, match="Did you mean 'icu_trees'"):
        upstream(table, ["icu_tree"])


def test_a_stage_cannot_read_what_it_did_not_declare():
    params = only(parse_params(DEMO), ["seed", "icu.corex"])
    assert params.seed == 0 and params.icu.corex == parse_params(DEMO).icu.corex
    for read in (lambda: params.split, lambda: params.icu.source, lambda: params.ecg):
        with pytest.raises(AttributeError):
            read()


def test_a_module_changes_the_stamps_of_the_stages_that_run_it(tmp_path):
    folder = make_workspace(tmp_path / "study", SMALL)
    shutil.copytree(REPOSITORY / "wardflow", tmp_path / "code" / "wardflow")
    code = {"PYTHONPATH": str(tmp_path / "code")}
    before = stamps(folder, **code)
    assert before == stamps(folder), "where the code lies must not matter"
    for file, reached, spared in [
        (
            "methods/drvae/estimator.py",
            {"ecg_drvae"},
            {"ecg_ingest", "ecg_predictor", "icu_trees", "icu_gil"},
        ),
        ("methods/trees.py", {"icu_trees"}, {"icu_ingest", "icu_gil", "ecg_predictor"}),
        ("reports/page.html", {"report"}, {"icu_trees", "icu_evaluate", "ecg_predictor"}),
    ]:
        with (tmp_path / "code" / "wardflow" / file).open("a") as out:
            out.write("\n")
        after = stamps(folder, **code)
        assert reached <= changed(before, after) and not spared & changed(before, after)
        before = after


def test_neither_comments_nor_the_exports_path_change_a_stamp(tmp_path):
    folder = make_workspace(tmp_path / "study", SMALL)
    before = stamps(folder)
    set_params(folder, {"icu.source.path": "elsewhere"})
    assert stamps(folder) == before


def test_dvc_repro_notices_a_removed_branch(tmp_path):
    folder = make_workspace(tmp_path / "study", SMALL)
    set_params(folder, {"ecg": None})
    assert "Run the command again" in command("dvc", "repro", cwd=folder, code=255).stderr
    assert "ecg_" not in (folder / "dvc.yaml").read_text()
