"""The manual's examples and links. own-data.md and audit.md are run whole, by the tests of their subjects."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from tests.hospital import APPROVAL
from tests.support import REPOSITORY, wardflow
from wardflow.config.document import parse_params

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
# These need an open dataset, a server, a rhythm model or a certain history. Their own tests run them.
ONLY_PARSED = {"init", "fetch", "run", "serve", "trigger", "promote", "rollback", "rhythm@latest"}


def blocks(language):
    pattern = rf"(?ms)^```{language}\n(.*?)^```"
    return [(page.name, text) for page in PAGES for text in re.findall(pattern, page.read_text())]


@pytest.fixture
def reader(study, monkeypatch):
    """A reader's folder: `study` has champions, and DIR holds some stays."""
    for model in ("icu@1", "ecg@1"):
        wardflow("-C", study, "promote", model, *APPROVAL)
    (study.parent / "DIR").symlink_to(study / "data/synthetic/icu")
    monkeypatch.chdir(study.parent)
    return study


def test_the_commands_run(reader):
    lines = [line for _, text in blocks("console") for line in re.findall(r"(?m)^\$ wardflow (.*)", text)]
    assert len(lines) > 15
    for line in dict.fromkeys(lines):
        one = min(reader.glob("data/synthetic/**/*.hea" if " ecg " in line else "data/synthetic/**/*.psv"))
        words = [one if word == "FILE" else word for word in shlex.split(line, comments=True)]
        if ONLY_PARSED.isdisjoint(words):
            wardflow(*words)
        else:
            assert "Usage:" in wardflow(*words, "--help").stdout


def test_the_python_runs(reader):
    random = np.random.default_rng(0)
    X = (random.normal(size=(200, 8)).repeat(3, axis=1) + random.normal(size=(200, 24))).astype(np.float32)
    y, stays = (
        (X[:, 0] > 0).astype(int),
        list(np.where(random.random((200, 5, 24)) < 0.5, X[:, None], np.nan)),
    )
    given = {"X": X, "y": y, "x": X[:, 1], "patients": np.arange(200), "folder": "corex", "labels": y}
    given |= dict.fromkeys(("X_new", "X_train", "X_validation", "X_test"), X)
    given |= dict.fromkeys(("stays", "validation_stays", "new_stays"), stays) | {"validation_labels": y}
    given |= dict.fromkeys(("frame", "new_frame"), pd.DataFrame(X).add_prefix("v"))
    found = {}
    for page, text in blocks("python"):
        exec(compile(text, page, "exec"), found.setdefault(page, {**given, "model": torch.nn.Linear(24, 1)}))
    assert found["models.md"]["scores"]["risk"].notna().any() and len(found) > 5


@pytest.mark.parametrize(("page", "text"), blocks("yaml"), ids=[page for page, _ in blocks("yaml")])
def test_the_settings_are_valid(page, text):
    params = yaml.safe_load(text)
    for branch, format in {"icu": "mimic-iv", "ecg": "files"}.items():
        if branch in params:
            params[branch].setdefault("source", {"format": format, "path": "."})
    assert set(params) == parse_params(params).model_fields_set


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
