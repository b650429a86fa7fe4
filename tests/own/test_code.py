"""Finding, keeping and importing a user's code."""

import pickle
import subprocess
import sys

import pytest

from wardflow.config.document import parse_params
from wardflow.config.imported import Imported
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.own_code.running import Loaded
from wardflow.core.own_code.sources import OwnCode, installed_version
from wardflow.core.progress import LOGGER
from wardflow.tasks.engine.stamp import write_stamps
from wardflow.tasks.table import stage_table

PACKAGE = {
    "lab/__init__.py": "",
    "lab/main.py": "import models.deep\nfrom . import near\n"
    "def total():\n    from shared import C\n    return near.A + models.deep.B + C",
    "lab/near.py": "A = 1",
    "lab/unused.py": "",
    "models/deep.py": "B = 20",
    "shared.py": "import numpy\nC = 300",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def gather(root, path):
    return OwnCode.gather(root, Imported(import_path=path), "icu.features")


def test_two_copies_of_the_same_modules_run_side_by_side_and_in_another_process(tmp_path):
    write(tmp_path / "study", PACKAGE)
    gather(tmp_path / "study", "lab.main.total").save(tmp_path / "kept")
    write(tmp_path / "study", {"shared.py": "C = 400"})
    old, new = Loaded(OwnCode.load(tmp_path / "kept")), Loaded(gather(tmp_path / "study", "lab.main:total"))
    assert set(old.code.files) == set(PACKAGE) - {"lab/unused.py"} and list(old.code.libraries) == ["numpy"]
    assert (old.make(), new.make()) == (321, 421) and "shared" not in sys.modules
    worker = [sys.executable, "-c", "import pickle, sys; print(pickle.load(sys.stdin.buffer)[1]())"]
    assert subprocess.check_output(worker, input=pickle.dumps((old, old.target))) == b"321\n"


def test_an_edit_changes_the_stamps_of_the_stages_that_name_the_code_only(tmp_path):
    models = {"plain": {"features": {"import_path": None}}}
    params = parse_params({"icu": {"features": "lab.main.total", "models": models}})

    def stamps(files):
        write(tmp_path, files)
        write_stamps(tmp_path, params, stage_table(params).values(), Forgotten.load(tmp_path / "none"))
        return {path.stem: read_json(path) for path in tmp_path.glob("data/stamps/*")}

    before, after = stamps(PACKAGE), stamps({"lab/near.py": "A = ("})
    assert [name for name in before if before[name] != after[name]] == ["icu_features"]
    assert not {"plain_features", "plain_trial", "icu_classifier"} & set(before)


def test_an_installed_package_that_changed_is_refused_or_told_of(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write(
        site,
        {"ward_lab.py": "def f(): return 1", "ward_lab-1.dist-info/METADATA": "Name: ward_lab\nVersion: 1"},
    )
    monkeypatch.syspath_prepend(site)
    code, said = gather(tmp_path, "ward_lab.f"), []
    assert not code.files and Loaded(code).make() == 1
    write(site, {"ward_lab.py": "def f(): return 2"})
    with pytest.raises(VerificationFailed, match="not the code that this model was trained with"):
        Loaded(code)
    write(site, {"ward_lab-1.dist-info/METADATA": "Name: ward_lab\nVersion: 2"})
    installed_version.cache_clear()
    monkeypatch.setattr(LOGGER, "log", lambda level, text: said.append(text))
    Loaded(code)
    assert said == ["Warning: ward_lab.f was trained with ward_lab 1, and the installed version is 2."]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("absent.f", "No module named 'absent'. Put the module beside params.yaml"),
        ("mine.g", "module 'mine' has no attribute 'g'"),
        ("mine.X", "is no class or function"),
        ("broken.f", "SyntaxError.*broken.py, line 1"),
    ],
)
def test_what_cannot_be_imported_is_named(tmp_path, path, message):
    write(tmp_path, {"mine.py": "X = 1", "broken.py": "def f(:"})
    with pytest.raises(ConfigError, match=message):
        Loaded(gather(tmp_path, path))


def test_neither_an_errors_text_nor_prints_reach_the_console(tmp_path, capsys):
    write(tmp_path, {"mine.py": "def f(value):\n    print(value)\n    raise KeyError(value)"})
    own = Loaded(gather(tmp_path, "mine.f"))
    with pytest.raises(ConfigError, match=r"KeyError in mine\.py, line 3") as raised, own.running("here"):
        own.target("MRN-4711")
    assert "4711" not in str(raised.value) + "".join(capsys.readouterr())
    assert "4711" in raised.value.__cause__.__notes__[0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"icu": {"features": "my_features.py"}}, "write module.name"),
        ({"icu": {"ship": "classifier"}}, "icu.classifier names none"),
        ({"ecg": {"network": {"import_path": "a.B", "weights": "w"}}}, "both `weights` and `outputs`"),
        ({"ecg": {"network": {"weights": "../w", "outputs": ["AF"]}}}, "within the workspace"),
    ],
)
def test_wrong_settings_are_refused(params, message):
    with pytest.raises(ConfigError, match=message):
        parse_params(params)
