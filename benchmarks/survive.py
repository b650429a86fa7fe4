"""kill -9 a stage, the flow or the Prefect server at seeded moments, and check the recovery after each.

    python -m benchmarks.survive [--moments 50] [--seed 0]

The workspace is the tests' small synthetic hospital. Before each kill, a stay arrives or leaves, so that every
stage has work to do.
"""

import argparse
import random
import shutil
import tempfile
from pathlib import Path

from tests.hospital import APPROVAL
from tests.support import ANY_MODEL, ICU, answer, make_workspace, stages_with
from tests.survival import VICTIMS, kill_a_run, recover
from wardflow.icu.synthetic import write_hospital


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_hospital(root / "export", 600, options.seed)
        stays = sorted((root / "export").rglob("*.psv"))
        ward = Path(shutil.copy(stays[-1], root))
        source = {"source": {"format": "sepsis-2019", "path": str(root / "export")}, "ship": "trees"}
        study = make_workspace(root / "study", {"icu": {**ICU, **source, "gate": ANY_MODEL}})
        stages = [name for name in answer(study, "run")["stages"] if name not in ("stamp", "icu_manifest")]
        answer(study, "promote", "icu@1", *APPROVAL)
        for moment in range(options.moments):
            stays[moment].unlink()
            victim, stage, delay_s = list(VICTIMS)[moment % 3], rng.choice(stages), rng.uniform(0, 1.5)
            killed = kill_a_run(study, victim, stage, delay_s)
            reused = len(stages_with("unchanged", recover(study, ward)))
            what = f"killed the {victim} {delay_s:.1f} s into {stage}" if killed else "the run ended first"
            print(f"{moment + 1}: {what}; recovered, reusing {reused} stages", flush=True)


if __name__ == "__main__":
    main()
