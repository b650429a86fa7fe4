"""Stores a small workspace of this release, which every later release must open. Run it once for each format version.

python -m tests.stored.make
"""

import shutil
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.hospital import APPROVAL
from tests.support import ANY_MODEL, SMALL, answer, make_workspace


def main():
    params = {**SMALL, "synthetic": {"stays": 200, "ecgs": 120}}
    params["rhythm"] = {"source": {"format": "wfdb", "path": "data/synthetic/rhythm"}}
    for branch in ("icu", "ecg"):
        params[branch] = {**params[branch], "gate": {**ANY_MODEL, "min_cases": 1}}
    params["icu"]["ship"] = "blend"
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        study = make_workspace(root / "made", params)
        answer(study, "run")
        answer(study, "promote", "icu@1", *APPROVAL)
        stay = shutil.copy(max((study / "data/synthetic/icu").rglob("*.psv")), root)
        answer(study, "score", "icu", stay, "--out", root / "scores.csv")
        # Their signals would make the archive large. Their weights and probes stay.
        for model in ("ecg@1", "rhythm@1"):
            answer(study, "retire", model, *APPROVAL)
        shutil.rmtree(study / "reports")
        answer(study, "backup", root / "remote")
        with tarfile.open(Path(__file__).with_name(f"{version('wardflow')}.tar.xz"), "w:xz") as archive:
            for path in (root / "remote", Path(stay), root / "scores.csv"):
                archive.add(path, path.name)


if __name__ == "__main__":
    main()
