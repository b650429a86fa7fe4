"""Stored summaries have the keys and the values that their types declare, and no others."""

import json
import tarfile
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from tests.stages import run_stages
from tests.support import ECG, ICU
from wardflow.config.document import parse_params, render_params
from wardflow.core.files import read_json
from wardflow.core.workspace import Workspace
from wardflow.ecg.results import EcgResults
from wardflow.icu.results import IcuResults
from wardflow.operations.backup import restore
from wardflow.registry.published import publish, read_summaries
from wardflow.rhythm.results import RhythmResults
from wardflow.tasks.demo import DEMO

TYPES = {"icu": IcuResults, "ecg": EcgResults, "rhythm": RhythmResults}


def require_typed(branch, exact):
    for results in (exact, publish(branch, exact)):
        TypeAdapter(TYPES[branch]).validate_json(json.dumps(results), strict=True, extra="forbid")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).parent / "stored/0.1.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return restore(str(folder / "remote"), folder / "study").root


@pytest.fixture(scope="module")
def today(once):
    """Every branch, with enough patients for the figures that small cohorts hide."""

    def build(root):
        params = {
            "synthetic": {"stays": 1200, "ecgs": 240},
            "icu": DEMO["icu"] | ICU,
            "ecg": DEMO["ecg"] | ECG | {"predictor": {"epochs": 2, "width": 8}},
            "rhythm": DEMO["rhythm"],
        }
        root.mkdir()
        (root / "params.yaml").write_text(render_params(parse_params(params)), encoding="utf-8")
        run_stages(Workspace(root), "corex", "evaluate")

    return once("summaries", build)


@pytest.mark.parametrize("branch", TYPES)
def test_the_summaries_of_release_0_1_0_fit_their_types(branch, released):
    require_typed(branch, read_json(released / "registry" / branch / "1/report.json"))


@pytest.mark.parametrize("branch", TYPES)
def test_todays_summaries_fit_their_types(branch, today):
    require_typed(branch, read_summaries(today.glob(f"*/{branch}/*")))
