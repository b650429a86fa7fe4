"""Kills each command that changes a workspace at every one of its steps, on a made-up hospital.

python -m benchmarks.crashes
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.crashes import prepare
from tests.icu.scoring.ward import train


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        train(root / "dated")
        prepare(root / "nightly", root / "dated")
        for command in ("forget", "retire", "promote", "score", "backup", "restore"):
            (root / command).mkdir()
            words = [
                sys.executable,
                "-m",
                "tests.crashes",
                root / "nightly",
                root / command,
                command,
                "--every-step",
            ]
            steps, kills = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
            print(f"{command}: {steps} steps, {kills} kills, each recovered", flush=True)


if __name__ == "__main__":
    main()
