"""The page that explains one ECG: its risks, and for each likely label a slider from low risk to high."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup
from numpy.typing import NDArray

from wardflow.ecg.report.morphs import STOPS, amplitude_changes, second_opinion
from wardflow.ecg.report.paper import Tracing, layout, paper
from wardflow.ecg.results import BeatMeasures
from wardflow.reports.blocks import COLOURS, GREY, Section, details, note, paragraph, table

_RISKS_SHOWN = 10
_LEFT_OUT_SHOWN = 20
_UNCALIBRATED = (
    "Not calibrated, for want of validation patients: {}. "
    "Such a figure ranks ECGs, and is not the chance of the finding."
)
_UNCHECKED = (
    "Not confirmed: this version holds no second predictor to check the morph, so the change drawn may be a "
    "quirk of one network. A version trained with ecg.drvae.morphs above 0 holds one."
)

_SLIDER = Markup(
    '<div class="morph"><label style="display:flex;gap:.8rem;align-items:center">Low risk'
    '<input type="range" style="flex:1" min="0" max="{last}" value="{start}" autocomplete="off" '
    'aria-label="Risk of {label}" aria-valuetext="{risk}" oninput="{script}">High risk</label>{content}</div>'
)
_SCRIPT = (
    "const morph = this.closest('.morph');"
    "for (const part of morph.querySelectorAll('[data-frame]')) {"
    " const shown = part.dataset.frame === this.value; part.style.display = shown ? '' : 'none';"
    " if (shown && part.dataset.risk) this.ariaValueText = part.dataset.risk; }"
)
_FRAME = Markup('<div data-frame="{}" data-risk="{}"{}>{}</div>')


@dataclass(frozen=True)
class Frame:
    """One place of a slider: a strip of [12, samples], the predictor's risk for it, and its measurements."""

    risk: float
    strip_mv: NDArray[np.float32]
    measured: BeatMeasures


@dataclass(frozen=True)
class Slider:
    """`frames` rise in risk, and the one at `start` is the ECG's own beat. `stops` say why each end is there."""

    label: str
    frames: Sequence[Frame]
    start: int
    stops: tuple[str, str]
    witness_risks: Sequence[float] | None
    """The second predictor's, at the low end and at the high. None if the version holds none."""


def recording_section(
    signal_mv: NDArray[np.float32],
    risks: Mapping[str, float],
    caution: str | None,
    uncalibrated: Sequence[str] = (),
) -> Section:
    rows = [
        [name, _percent(risks[name]) + " (uncalibrated)" * (name in uncalibrated)]
        for name in sorted(risks, key=lambda name: -risks[name])
    ]
    observed = np.isfinite(signal_mv)
    # From where the first lead is observed, and centred, since an offset would push a lead off its row.
    shown = signal_mv[:, observed.any(axis=0).argmax() :]
    centres = [np.nanmedian(lead) if np.isfinite(lead).any() else 0 for lead in shown]
    tracing = Tracing("As recorded", "#222", *layout(shown - np.array(centres)[:, None]))
    blocks = [
        *([note(f"Trust these risks less: {caution}.")] if caution else []),
        *([note(_UNCALIBRATED.format(", ".join(uncalibrated)))] if uncalibrated else []),
        table(["Label", "Risk"], rows[:_RISKS_SHOWN]),
        *(
            [details("The other labels", table(["Label", "Risk"], rows[_RISKS_SHOWN:]))]
            if rows[_RISKS_SHOWN:]
            else []
        ),
        paper([tracing], "The start of the recording. Masked samples are left blank."),
    ]
    return Section("Risks", blocks)


def left_out_section(shown: int, scored: int, reasons: pd.Series) -> Section:
    """`reasons` are by the id of each ECG that has no risks."""
    texts = [f"{name} was not scored: {reason}." for name, reason in reasons[:_LEFT_OUT_SHOWN].items()]
    if len(reasons) > _LEFT_OUT_SHOWN:
        texts.append(f"{len(reasons) - _LEFT_OUT_SHOWN:,} more were not scored. `wardflow score` says why.")
    if scored > shown:
        texts.append(f"Only the first {shown} ECGs are shown. Name one file to see another.")
    return Section("ECGs left out", [note(text) for text in texts])


def slider_section(slider: Slider, recording_risk: float, is_calibrated: bool = True) -> Section:
    own, label = slider.frames[slider.start], slider.label
    frames = [
        Tracing(f"Risk {_percent(frame.risk)}", COLOURS[number > slider.start], *layout(frame.strip_mv))
        for number, frame in enumerate(slider.frames)
    ]
    caption = "The risk is the one that the predictor gives the strip drawn."
    content = [
        _per_frame(slider, [_readout(frame, label) for frame in slider.frames]),
        paper([Tracing("This ECG's usual beat", GREY, *layout(own.strip_mv))], caption, frames, slider.start),
        _per_frame(
            slider,
            [
                amplitude_changes(own.measured, f.measured, "Change from this ECG, in mV")
                for f in slider.frames
            ],
        ),
    ]
    blocks = [
        *([] if is_calibrated else [note(_UNCALIBRATED.format(label))]),
        paragraph(
            f"The recording has a risk of {_percent(recording_risk)}. Its usual beat, repeated at its rate and "
            f"with its R-R spread, has {_percent(own.risk)}: that leaves out noise, and beats of another shape. "
            "Drag the slider to see what would lower or raise the risk."
        ),
        note(_UNCHECKED)
        if slider.witness_risks is None
        else second_opinion(label, [frame.risk for frame in slider.frames], slider.witness_risks),
        _SLIDER.format(
            last=len(frames) - 1,
            start=slider.start,
            label=label,
            risk=_percent(own.risk),
            script=_SCRIPT,
            content=Markup().join(content),
        ),
    ]
    blocks += [
        note(f"The {end} end fell short: {STOPS[stop]}.")
        for end, stop in zip(("low", "high"), slider.stops, strict=True)
        if stop != "target"
    ]
    return Section(f"What moves {label}", blocks)


def _per_frame(slider: Slider, blocks: Sequence[Markup]) -> Markup:
    return Markup().join(
        _FRAME.format(
            n, _percent(frame.risk), Markup("" if n == slider.start else ' style="display:none"'), block
        )
        for n, (frame, block) in enumerate(zip(slider.frames, blocks, strict=True))
    )


def _readout(frame: Frame, label: str) -> Markup:
    measured = frame.measured
    return Markup(
        '<p class="readout"><b>Risk of {} {}.</b> Rate {:.0f}/min, R-R spread {:.0%}, QRS {} ms.</p>'
    ).format(
        label, _percent(frame.risk), measured["heart_rate_bpm"], measured["irregularity"], measured["qrs_ms"]
    )


def _percent(risk: float) -> str:
    if risk < 0.001:
        return "under 0.1%"
    return "over 99.9%" if risk > 0.999 else f"{risk:.1%}"
