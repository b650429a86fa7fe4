"""A made-up ECG archive in the `files` format, as untidy as a real one. No patient is in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.ecg.data import dipole
from wardflow.waveforms.channels import LEADS
from wardflow.waveforms.recording import INVALID_INT16

FAULTS = {
    7: "flat lead",
    19: "clipped lead",
    31: "absent lead",
    43: "long gap",
    55: "short gap",
    67: "broken header",
    79: "wrong unit",
    91: "flat start",
    103: "no row",
}
"""The fault planted in record n, by n modulo FAULT_PERIOD."""
FAULT_PERIOD = 120

_DURATION_S = 10
_PREVALENCE = 0.27
_REPEAT_VISITS = 0.15
_INDEPENDENT = (0, 1, 6, 7, 8, 9, 10, 11)


@dataclass(frozen=True)
class _Cart:
    """An ECG machine and its habits."""

    site: str
    rate_hz: int
    unit: str
    gain: float
    steps_per_mv: float
    leads: Sequence[int]
    names: Sequence[str]


_CARTS = (
    _Cart("north", 100, "mV", 1000, 1000, range(12), LEADS),
    _Cart("north", 250, "uV", 0.5, 500, (4, 0, 3, 1, 5, 2, *range(6, 12)), [name.upper() for name in LEADS]),
    _Cart("south", 500, "mV", 200, 200, _INDEPENDENT[::-1], [name.lower() for name in LEADS]),
)


def write_archive(folder: Path, records: int, seed: int) -> None:
    """WFDB records and their labels.csv. A larger archive of the same seed begins with the smaller one."""
    (folder / "records").mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng([seed, 1])
    rows = []
    for number in range(records):
        if number == 0 or rng.random() > _REPEAT_VISITS:
            findings = [finding for finding in dipole.FINDINGS if rng.random() < _PREVALENCE]
            waves = dipole.heart(findings, rng)
            age = int(np.clip(rng.normal(56 + 6 * len(findings), 14), 18, 95))
            patient = {"patient_id": f"S{number:06d}", "age": age, "sex": rng.choice(["F", "M"])}
        name, cart, fault = (
            f"ecg{number:06d}",
            _CARTS[rng.integers(len(_CARTS))],
            FAULTS.get(number % FAULT_PERIOD),
        )
        _write_record(
            folder / "records", name, dipole.record(waves, _DURATION_S, cart.rate_hz, rng), cart, fault
        )
        time = datetime(2024, 1, 1) + timedelta(hours=9 * number, minutes=int(rng.integers(480)))
        labels = {finding: int(finding in findings) for finding in dipole.FINDINGS}
        if fault != "no row":
            rows.append({"record_id": name, **patient, "time": time, "site": cart.site, **labels})
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False, lineterminator="\n")


def _write_record(
    folder: Path, name: str, millivolts: NDArray[np.float64], cart: _Cart, fault: str | None
) -> None:
    """Format 16, written directly: wfdb's writer takes ten times as long as making the signal."""
    leads = [lead for lead in cart.leads if not (fault == "absent lead" and LEADS[lead] == "V4")]
    steps = _spoil(np.rint(millivolts * cart.steps_per_mv).astype("<i2"), cart.rate_hz, fault)[leads]
    unit, gain = ("mV", cart.steps_per_mv / 1000) if fault == "wrong unit" else (cart.unit, cart.gain)
    lines = [f"{name} {len(leads)} {cart.rate_hz} {steps.shape[1]}"] + [
        f"{name}.dat 16 {gain:g}/{unit} 16 0 {values[0]} {values.sum(dtype=np.int16)} 0 {cart.names[lead]}"
        for lead, values in zip(leads, steps, strict=True)
    ]
    if fault == "broken header":
        lines[:2] = [lines[0] + lines[1].removeprefix(name)]
    (folder / f"{name}.hea").write_bytes("\n".join([*lines, "# synthetic", ""]).encode())
    (folder / f"{name}.dat").write_bytes(steps.T.tobytes())


def _spoil(steps: NDArray[np.int16], rate_hz: int, fault: str | None) -> NDArray[np.int16]:
    match fault:
        case "flat lead":
            steps[LEADS.index("V2")] = 0
        case "clipped lead":
            lead = steps[LEADS.index("V5")]
            np.minimum(lead, lead.max() // 3, out=lead)
        case "long gap":
            steps[:, 4 * rate_hz : 5 * rate_hz] = INVALID_INT16
        case "short gap":
            steps[:, 4 * rate_hz : 4 * rate_hz + rate_hz // 50] = INVALID_INT16
        case "flat start":
            steps[:, : 3 * rate_hz] = 0
    return steps
