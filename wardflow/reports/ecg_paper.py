"""ECG paper: 25 mm/s and 10 mm/mV, with small squares of 1 mm and large ones of 5 mm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from wardflow.ecg.leads import LEADS, RATE_HZ

MM_PER_S = 25
MM_PER_MV = 10

_MARGIN_MM, _COLUMN_MM, _ROW_MM = 10, 62.5, 30
_WIDTH_MM = _MARGIN_MM + 4 * _COLUMN_MM

_SHEET = Markup(
    '<figure><div class="wide"><svg class="ecg-paper" role="img" aria-label="{caption}" '
    'viewBox="0 0 {width} {height}" style="width:100%;min-width:640px;display:block" fill="none" '
    'stroke-linejoin="round" font-size="3.2"><rect width="100%" height="100%" fill="#fffafa"/>{content}</svg>'
    "</div><figcaption>{caption}</figcaption></figure>"
)
_PATH = Markup('<path d="{}" stroke="{}" stroke-width="{}"/>')
_TEXT = Markup('<text x="{:g}" y="{:g}" fill="{}">{}</text>')


@dataclass(frozen=True)
class Tracing:
    """One ECG: up to 2.5 s of each lead that it has, and one lead for 10 s, in millivolts at 100 Hz."""

    name: str
    colour: str
    leads_mv: Mapping[str, NDArray[np.float64]]
    rhythm_mv: Mapping[str, NDArray[np.float64]]


def paper(tracings: Sequence[Tracing], caption: str) -> Markup:
    """The usual sheet of four columns and a rhythm strip, with the tracings drawn over one another."""
    height = 4 * _ROW_MM + 10
    content = [_grid(height, 1, "#f6dada", 0.1), _grid(height, 5, "#eab0b0", 0.18)]
    for row in range(4):
        pulse = f"M1 {_baseline(row)}h2v{-MM_PER_MV}h{MM_PER_S / 5:g}v{MM_PER_MV}h1"
        content.append(_PATH.format(pulse, "#444", 0.25))
    cells = [(lead, i % 3, i // 3, [t.leads_mv.get(lead) for t in tracings]) for i, lead in enumerate(LEADS)]
    cells += [(lead, 3, 0, [t.rhythm_mv[lead] for t in tracings]) for lead in tracings[0].rhythm_mv]
    for lead, row, column, signals in cells:
        left = _MARGIN_MM + column * _COLUMN_MM
        content.append(_TEXT.format(left + 6, _baseline(row) - 11, "#222", lead))
        content += [
            _PATH.format(_line(signal, left, _baseline(row)), tracing.colour, 0.3)
            for tracing, signal in zip(tracings, signals, strict=True)
            if signal is not None
        ]
    for number, tracing in enumerate(tracings):
        content.append(
            _TEXT.format(_MARGIN_MM + number * _COLUMN_MM, height - 1.5, tracing.colour, tracing.name)
        )
    content.append(_TEXT.format(_WIDTH_MM - 36, height - 1.5, "#444", f"{MM_PER_S} mm/s, {MM_PER_MV} mm/mV"))
    return _SHEET.format(width=_WIDTH_MM, height=height, content=Markup().join(content), caption=caption)


def _baseline(row: int) -> int:
    return 20 + row * _ROW_MM


def _grid(height: int, step_mm: int, colour: str, width_mm: float) -> Markup:
    across = "".join(f"M0 {y}H{_WIDTH_MM:g}" for y in range(0, height + 1, step_mm))
    down = "".join(f"M{x} 0V{height}" for x in range(0, int(_WIDTH_MM) + 1, step_mm))
    return _PATH.format(across + down, colour, width_mm)


def _line(signal_mv: NDArray[np.float64], left_mm: float, baseline_mm: float) -> str:
    heights = np.round(baseline_mm - MM_PER_MV * signal_mv, 2)
    steps = " ".join(f"{MM_PER_S / RATE_HZ:g} {rise:.2f}" for rise in np.diff(heights))
    return f"M{left_mm:g} {heights[0]:g}l{steps}"
