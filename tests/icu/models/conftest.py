import pytest

from tests.stages import run_stages
from wardflow.config.document import parse_params, render_params
from wardflow.core.workspace import Workspace
from wardflow.icu.scoring.input_survey import survey
from wardflow.icu.scoring.model import Model
from wardflow.icu.sources.stored import ingest_for_scoring, members
from wardflow.icu.synthetic import write_hospital
from wardflow.reports.page import render_page

QUICK = {"trees": {"bags": 2, "rounds": 40, "learning_rate": 0.15}, "gil": {"hidden_units": 16, "epochs": 2}}


def run_icu(root, export, format="sepsis-2019", **icu):
    """Run the ICU stages in this process, and return the branch's configuration."""
    params = parse_params({"icu": {"source": {"format": format, "path": str(export)}, **QUICK, **icu}})
    root.joinpath("params.yaml").write_text(render_params(params), encoding="utf-8")
    run_stages(Workspace(root), "icu_evaluate")
    return params.icu


@pytest.fixture(scope="session")
def train():
    return run_icu


@pytest.fixture(scope="session")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    write_hospital(folder, stays=700)
    return folder


@pytest.fixture(scope="session")
def study(tmp_path_factory, hospital):
    """A folder with the outputs of every ICU stage, and its configuration. The blend ships."""
    root = tmp_path_factory.mktemp("study")
    return root, run_icu(root, hospital, ship="blend")


@pytest.fixture(scope="session")
def explain(ingested):
    """`explain(root, config, path)` is the page on an export, from the model that `train` left in `root`."""

    def page(root, config, path):
        model, cohort = Model(root / "models/icu"), members(root / "data/icu")
        contract = survey(root / "data/icu/ingest", model.spec, set(cohort["patient_id"]))
        return render_page("Stays", model.explain(ingested(path, config), contract, config))

    return page


@pytest.fixture(scope="session")
def ingested(tmp_path_factory):
    """An export in the form that scoring reads."""

    def ingest(path, config):
        folder = tmp_path_factory.mktemp("ingested")
        ingest_for_scoring(path, config, folder, Workspace(folder).forgotten())
        return folder

    return ingest
