"""The made-up hospital: its settings, and the step that writes its exports."""

from typing import Any

from wardflow.core.workspace import SYNTHETIC
from wardflow.tasks.engine.stage import Run

DEMO: dict[str, Any] = {
    "synthetic": {},
    "icu": {"source": {"format": "sepsis-2019", "path": f"{SYNTHETIC}/icu"}},
    "ecg": {"source": {"format": "files", "path": f"{SYNTHETIC}/ecg"}},
    "rhythm": {"source": {"format": "wfdb", "path": f"{SYNTHETIC}/rhythm"}},
}


def synthetic(run: Run[Any]) -> None:
    from wardflow.ecg.synthetic import write_archive
    from wardflow.icu.synthetic import write_hospital

    if size := run.params.synthetic:
        write_hospital(run.out / "icu", size.stays, run.params.seed)
        write_archive(run.out / "ecg", size.ecgs, run.params.seed)
        # The stage is shown this key only if the branch is configured.
        if getattr(run.params, "rhythm", None):
            from wardflow.rhythm.synthetic import write_archive as write_strips

            write_strips(run.out / "rhythm", size.strips, run.params.seed)
