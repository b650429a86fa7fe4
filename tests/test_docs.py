"""The manual's examples and links.

The tests of their subjects run own-data.md, audit.md, the README's first run, `serve` and `trigger`.
"""

import pkgutil
import re

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from tests.hospital import APPROVAL
from tests.support import REPOSITORY, answer, examples, wardflow
from wardflow.config.document import parse_params
from wardflow.config.reference import all_settings, as_markdown
from wardflow.rhythm.synthetic import write_archive

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(language):
    pattern = rf"(?ms)^```{language}\n(.*?)^```"
    return [(page.name, text) for page in PAGES for text in re.findall(pattern, page.read_text())]


@pytest.fixture
def reader(study, monkeypatch):
    """A reader's folder: `study` has champions, and DIR holds some stays."""
    wardflow(*next(words for words in examples("README.md") if "promote" in words), cwd=study.parent)
    wardflow("-C", study, "promote", "ecg@1", *APPROVAL)
    (study.parent / "DIR").symlink_to(study / "data/synthetic/icu")
    monkeypatch.chdir(study.parent)
    return study


def test_the_commands_run(reader):
    pages = [page for page in PAGES if page.name != "rhythm.md"]
    commands = dict.fromkeys(tuple(words) for page in pages for words in examples(page))
    elsewhere = {"init", "run", "serve", "trigger", "promote", "rollback", "remap"}
    here = [words for words in commands if elsewhere.isdisjoint(words)]
    assert len(here) > 8 and len(commands) - len(here) == 8
    for words in here:
        one = min(reader.glob("data/synthetic/**/*.hea" if "ecg" in words else "data/synthetic/**/*.psv"))
        wardflow(*(one if word == "FILE" else word for word in words))


def test_the_promotion_and_the_rollback_run(audited):
    *_, promote, rollback = examples("docs/models.md")
    for words, champion in ((promote, "icu@2"), (rollback, "icu@1")):
        wardflow(*words, cwd=audited.parent)
        listed = answer(audited, "models")["models"]
        assert [version["model"] for version in listed if version["status"] == "champion"] == [champion]


@pytest.mark.slow
def test_the_rhythm_page_runs(tmp_path):
    write_archive(tmp_path / "strips", 60, 0)
    for words in examples("docs/rhythm.md", DIR="strips", FILE=min(tmp_path.glob("strips/**/*.hea"))):
        wardflow(*words, cwd=tmp_path)
    assert pd.read_csv(tmp_path / "scores.csv")["risk"].notna().any()
    assert "<svg" in (tmp_path / "strip.html").read_text()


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
    given |= {"array": random.normal(size=(5000, 2)), "names": ["I", "II"]}
    found = {}
    for page, text in blocks("python"):
        exec(compile(text, page, "exec"), found.setdefault(page, {**given, "model": torch.nn.Linear(24, 1)}))
    assert found["scoring.md"]["scores"]["risk"].notna().any() and len(found) > 5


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
            text = target.read_text() + (as_markdown(all_settings()) if target.name == "settings.md" else "")
            headings = re.findall(r"(?m)^#+ (.*)", text.lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_and_python_names_exist(page):
    text = page.read_text()
    for path in re.findall(r"(?<![\w/.])(?:wardflow|tasks|tests|benchmarks|deploy)/[\w/.]*\w", text):
        assert (REPOSITORY / path).exists(), path
    for name in re.findall(r"(?:`|::: )(wardflow\.[\w.]*\w)", text):
        assert pkgutil.resolve_name(name)


def test_the_api_reference_has_what_the_examples_import():
    listed = re.findall(r"(?m)^::: (.*)", (REPOSITORY / "docs/api.md").read_text())
    imported = [
        pkgutil.resolve_name(f"{module}:{name}")
        for _, text in blocks("python")
        for module, names in re.findall(r"(?m)^from (wardflow\S*) import (.*)", text)
        for name in names.split(", ")
    ]
    assert imported and set(imported) <= set(map(pkgutil.resolve_name, listed))


def test_the_site_lists_every_page():
    sections = yaml.safe_load((REPOSITORY / "mkdocs.yml").read_text())["nav"]
    listed = {page for section in sections for pages in section.values() for page in pages}
    assert listed == {"index.md", "changelog.md", *(page.name for page in PAGES[1:])}
