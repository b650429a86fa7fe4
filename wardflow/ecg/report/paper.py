"""ECG paper: 25 mm/s and 10 mm/mV, with small squares of 1 mm and large ones of 5 mm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from wardflow.ecg.leads import RATE_HZ
from wardflow.waveforms.channels import LEADS

MM_PER_S = 25
MM_PER_MV = 10

_MARGIN_MM, _COLUMN_MM, _ROW_MM = 10, 62.5, 30
_WIDTH_MM, _HEIGHT_MM = _MARGIN_MM + 4 * _COLUMN_MM, 4 * _ROW_MM + 10
_COLUMN_SAMPLES = round(_COLUMN_MM / MM_PER_S * RATE_HZ)
# Lines are in whole twentieths of a millimetre, which halves the size of a page with many of them.
_UNITS_PER_MM = 20

_SHEET = Markup(
    '<figure><svg class="ecg-paper" role="img" aria-label="{caption}" '
    'viewBox="0 0 {width} {height}" style="width:100%;display:block" fill="none" '
    'stroke-linejoin="round" font-size="3.2"><rect width="100%" height="100%" fill="#fffafa"/>{content}</svg>'
    "<figcaption>{caption}</figcaption></figure>"
)
_PATH = Markup('<path d="{}" stroke="{}" stroke-width="{}"/>')
_TEXT = Markup('<text x="{:g}" y="{:g}" fill="{}">{}</text>')
_LINES = Markup('<path class="tracing" transform="scale({})" d="{}" stroke="{}" stroke-width="{:g}"/>')
_FRAME = Markup('<g data-frame="{}"{}>{}</g>')

Millivolts = NDArray[np.floating]


@dataclass(frozen=True)
class Tracing:
    """One ECG: up to 2.5 s of each lead that it has, and one lead for 10 s, in millivolts at 100 Hz."""

    name: str
    colour: str
    leads_mv: Mapping[str, Millivolts]
    rhythm_mv: Mapping[str, Millivolts]


def layout(signal_mv: Millivolts) -> tuple[dict[str, Millivolts], dict[str, Millivolts]]:
    """What a sheet shows of [12, samples]: a `Tracing`'s leads, and its rhythm strip, which is II if it can be."""
    leads = {
        lead: row[: 4 * _COLUMN_SAMPLES]
        for lead, row in zip(LEADS, signal_mv, strict=True)
        if np.isfinite(row).any()
    }
    rhythm = "II" if "II" in leads else next(iter(leads))
    return {lead: row[:_COLUMN_SAMPLES] for lead, row in leads.items()}, {rhythm: leads[rhythm]}


def paper(
    tracings: Sequence[Tracing], caption: str, frames: Sequence[Tracing] = (), shown: int = 0
) -> Markup:
    """The usual sheet of four columns and a rhythm strip, with the tracings drawn over one another.

    Of `frames`, only the one numbered `shown` is visible, until a script shows another.
    """
    content = [_grid(1, "#f6dada", 0.1), _grid(5, "#eab0b0", 0.18)]
    for row in range(4):
        pulse = f"M1 {_baseline(row)}h2v{-MM_PER_MV}h{MM_PER_S / 5:g}v{MM_PER_MV}h1"
        content.append(_PATH.format(pulse, "#444", 0.25))
    content += [_TEXT.format(x + 6, y - 11, "#222", lead) for lead, x, y, _ in _cells(tracings[0])]
    content += [_drawn(tracing, number) for number, tracing in enumerate(tracings)]
    content += [
        _FRAME.format(n, Markup("" if n == shown else ' style="display:none"'), _drawn(frame, len(tracings)))
        for n, frame in enumerate(frames)
    ]
    scale = f"{MM_PER_S} mm/s, {MM_PER_MV} mm/mV"
    content.append(_TEXT.format(_WIDTH_MM - 36, _HEIGHT_MM - 1.5, "#444", scale))
    return _SHEET.format(width=_WIDTH_MM, height=_HEIGHT_MM, content=Markup().join(content), caption=caption)


def _cells(tracing: Tracing) -> Iterator[tuple[str, float, int, Millivolts | None]]:
    """Each lead's name, left edge and baseline in millimetres, and signal."""
    for number, lead in enumerate(LEADS):
        yield lead, _MARGIN_MM + number // 3 * _COLUMN_MM, _baseline(number % 3), tracing.leads_mv.get(lead)
    for lead, signal in tracing.rhythm_mv.items():
        yield lead, _MARGIN_MM, _baseline(3), signal


def _drawn(tracing: Tracing, place_in_legend: int) -> Markup:
    lines = "".join(_line(signal, x, y) for _, x, y, signal in _cells(tracing) if signal is not None)
    left = _MARGIN_MM + place_in_legend * _COLUMN_MM
    return _LINES.format(1 / _UNITS_PER_MM, lines, tracing.colour, 0.3 * _UNITS_PER_MM) + _TEXT.format(
        left, _HEIGHT_MM - 1.5, tracing.colour, tracing.name
    )


def _baseline(row: int) -> int:
    return 20 + row * _ROW_MM


def _grid(step_mm: int, colour: str, width_mm: float) -> Markup:
    across = "".join(f"M0 {y}H{_WIDTH_MM:g}" for y in range(0, _HEIGHT_MM + 1, step_mm))
    down = "".join(f"M{x} 0V{_HEIGHT_MM}" for x in range(0, int(_WIDTH_MM) + 1, step_mm))
    return _PATH.format(across + down, colour, width_mm)


def _line(signal_mv: Millivolts, left_mm: float, baseline_mm: float) -> str:
    """The pen lifts over masked samples."""
    step = _UNITS_PER_MM * MM_PER_S // RATE_HZ
    heights = np.rint(_UNITS_PER_MM * (baseline_mm - MM_PER_MV * signal_mv))
    strokes = []
    for start, end in np.flatnonzero(np.diff(np.isfinite(heights), prepend=0, append=0)).reshape(-1, 2):
        rises = "".join(f" {step} {rise}" for rise in np.diff(heights[start:end]).astype(int).tolist())
        strokes.append(f"M{_UNITS_PER_MM * left_mm + step * start:g} {heights[start]:g}l0 0{rises}")
    return "".join(strokes)
