"""A new predictor is one file and one line."""

import shutil
import sys

import pytest

from tests.support import REPOSITORY, command
from wardflow.config.document import parse_params
from wardflow.core.branch import branch_named
from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json
from wardflow.icu.models.predictors.scores import load_predictors
from wardflow.tasks.demo import DEMO
from wardflow.tasks.engine.fingerprint import fingerprint, scoring_fingerprint
from wardflow.tasks.table import stage_table

LOGISTIC = """
from pydantic import Field

from wardflow.config.section import Section
from wardflow.icu.models.predictors.kind import PredictorKind


class Logistic(Section):
    penalty: float = Field(1.0, description="The weight of the L2 penalty.")


def _columns(grid, rows):
    import numpy as np

    from wardflow.icu.data.features_windows import carry_forward

    return np.nan_to_num(carry_forward(grid.values, grid.offsets)[0][rows])


def train(lesson, config, out):
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    from wardflow.core.files import write_json
    from wardflow.icu.models.targets import labelled_rows, read_training

    training, _ = read_training(lesson.grids)
    fitted = LogisticRegression(C=1 / config.penalty, solver="newton-cholesky").fit(
        np.concatenate([_columns(grid, labelled_rows(grid)) for grid in training]),
        np.concatenate([grid.labels[labelled_rows(grid)] for grid in training]),
    )
    write_json(out / "weights.json", {"weights": fitted.coef_[0]})
    return {"penalty": config.penalty}


def load(folder):
    from wardflow.core.files import read_json

    weights = read_json(folder / "weights.json")["weights"]
    return lambda grid, rows: _columns(grid, rows) @ weights


LOGISTIC = PredictorKind("logistic", "Regression", "A linear model.", Logistic, train, load, ("penalty",))
"""

TRAIN_AND_SCORE = """
import sys
from pathlib import Path

from tests.stages import run_stages
from wardflow.core.branch import branch_named
from wardflow.core.files import write_json
from wardflow.core.workspace import Workspace
from wardflow.registry.published import publish, read_summaries
from wardflow.tasks.table import stage_table

root, branch = Path.cwd(), branch_named("icu")
run_stages(Workspace(root), "icu_corex", "icu_evaluate")
results = publish("icu", read_summaries([*root.glob("data/icu/*"), *root.glob("models/icu/*")]))
page = "".join(block for section in branch.report(results) for block in section.blocks)
scores = branch.load(root / "models/icu").score_ingested(root / "data/icu/ingest")
write_json(root / "found.json", {"results": results, "page": page, "risks": scores["risk"].nunique()})
"""


def code_of(step):
    return fingerprint(step.function, *step.uses)["code"]


@pytest.mark.slow
def test_a_predictor_added_by_one_file_and_one_line_is_a_candidate_and_ships(hospital, tmp_path):
    code = tmp_path / "code"
    shutil.copytree(REPOSITORY / "wardflow", code / "wardflow")
    folder = code / "wardflow/icu/models/predictors"
    (folder / "logistic.py").write_text(LOGISTIC)
    table = (folder / "table.py").read_text().replace("gil, trees", "gil, logistic, trees")
    (folder / "table.py").write_text(table.replace("gil.GIL,", "gil.GIL, logistic.LOGISTIC,"))
    (tmp_path / "params.yaml").write_text(
        f"""
        icu:
          source: {{format: sepsis-2019, path: {hospital}}}
          trees: {{bags: 1, rounds: 1}}
          gil: {{epochs: 1, hidden_units: 2}}
          corex: {{n_factors: 2, resamples: 2}}
          logistic: {{penalty: 12.345}}
          ship: logistic
          refit_studies: false
        """
    )
    command(sys.executable, "-P", "-c", TRAIN_AND_SCORE, cwd=tmp_path, PYTHONPATH=f"{code}:{REPOSITORY}")
    found = read_json(tmp_path / "found.json")
    test, choice = found["results"]["evaluate"], found["results"]["select"]
    assert test["shipped"] == "logistic" and found["risks"] > 1000
    assert list(choice["candidates"])[:4] == ["trees", "gil", "logistic", "blend"]
    shares = choice["candidates"]["blend"]["shares"]
    assert shares["logistic"] > 0 and sum(shares.values()) == pytest.approx(1)
    assert found["results"]["logistic"] == {"penalty": 12.345}
    assert "Regression (shipped)" in found["page"]


def test_a_predictors_code_counts_for_its_own_stage_and_those_that_score():
    table = stage_table(parse_params({"icu": DEMO["icu"]}))
    for name, method in (("trees", "wardflow.methods.trees"), ("gil", "wardflow.methods.gil.classifier")):
        for module in (method, f"wardflow.icu.models.predictors.{name}"):
            reaching = {stage.step.name for stage in table.values() if module in code_of(stage.step)}
            assert reaching - {"register", "gate", "report"} == {name, "select", "evaluate"}
            assert module in scoring_fingerprint(branch_named("icu"))["code"]
        assert "wardflow.icu.models.predictors.table" not in code_of(table[f"icu_{name}"].step)


def test_a_model_with_an_unknown_predictor_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="'forest', which this wardflow lacks"):
        load_predictors({"forest": tmp_path})
