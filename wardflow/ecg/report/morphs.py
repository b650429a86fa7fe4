"""The report's sections on the DR-VAE: its morphs, and how faithful it is."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from wardflow.ecg.models.witness import MIN_RISE, MIN_SHARE_OF_RISE, following, following_of
from wardflow.ecg.report.paper import Tracing, paper
from wardflow.ecg.results import (
    BeatMeasures,
    DrvaeSummary,
    Following,
    LabelMorph,
    MorphEnds,
    Reconstruction,
    SkippedDrvae,
)
from wardflow.reports.blocks import (
    COLOURS,
    GREY,
    Section,
    canvas,
    count,
    details,
    figure,
    legend,
    note,
    paragraph,
    table,
)

_TITLE = "What the predictor sees"
STOPS = {
    "target": "on target",
    "steps": "ran out of steps",
    "prior": "at the edge of realistic ECGs",
    "stalled": "no step changed the risk further",
}
_FOLLOWS: Mapping[Following, str] = {"followed": "yes", "not_followed": "no", "too_short": "cannot tell"}
_AMPLITUDES: Mapping[Literal["r_mv", "s_mv", "st_mv", "t_mv"], str] = {
    "r_mv": "R",
    "s_mv": "S",
    "st_mv": "ST level",
    "t_mv": "T",
}
_MODELS: Mapping[Literal["drvae", "plain", "ppca"], str] = {
    "drvae": "DR-VAE",
    "plain": "Plain VAE",
    "ppca": "PPCA",
}


def sections(
    drvae: DrvaeSummary | SkippedDrvae,
    reconstruction: Reconstruction | None,
    names: Mapping[str, str] | None = None,
) -> list[Section]:
    """`drvae` is that stage's summary; `reconstruction` is of test patients; `names` are the labels in words."""
    if "latents" not in drvae:
        return [Section(_TITLE, [note(f"No DR-VAE was trained. {drvae['skipped']}")])]
    fidelity = Section("How faithful the DR-VAE is", _fidelity(drvae, reconstruction))
    if not drvae["morphs"]:
        return [fidelity]
    morphs: list[LabelMorph] = [
        {**morph, "label": (names or {}).get(morph["label"], morph["label"])} for morph in drvae["morphs"]
    ]
    first, *others = morphs
    blocks = [
        paragraph(
            f"Each morph starts from the mean beat of about {count(drvae['start_patients'])} training patients, and "
            "moves through the DR-VAE's space of ECGs to a low and a high risk of one label. The risks are those "
            "that the registered predictor gives the ECGs drawn. A morph explains the model, not the disease."
        ),
        *_morph(first),
        *(details(_heading(morph), *_morph(morph)) for morph in others),
        _overview(morphs),
        paragraph(
            "The second predictor is smaller, was trained apart from another seed, and is not calibrated. It "
            f"follows a morph if its risk rises by at least {MIN_SHARE_OF_RISE:.0%} of the first predictor's rise."
        ),
    ]
    return [Section(_TITLE, blocks), fidelity]


def second_opinion(label: str, risks: Sequence[float], witness_risks: Sequence[float]) -> Markup:
    """Whether the second predictor follows a morph, given both predictors' risks from its low end to its high."""
    first, second = (f"from {path[0]:.0%} to {path[-1]:.0%}" for path in (risks, witness_risks))
    both = f"Its risk of {label} goes {second}, where the predictor's goes {first}"
    match following(risks, witness_risks):
        case "followed":
            return paragraph(f"A second predictor, trained apart, follows this morph. {both}.")
        case "not_followed":
            return note(
                f"Not confirmed: a second predictor, trained apart, does not follow this morph. {both}: it rises "
                f"by less than {MIN_SHARE_OF_RISE:.0%} as much. The change drawn may be a quirk of one network, "
                "or something that the second has not learnt. Do not take it for a sign of the finding."
            )
        case "too_short":
            return note(
                f"Not confirmed: this morph moves the risk of {label} only {first}. "
                f"Under {100 * MIN_RISE:.0f} points is too little to check against a second predictor."
            )


def _heading(morph: LabelMorph) -> str:
    return f"The morph for {morph['label']}" + ": not confirmed" * (
        following_of(morph["drvae"]) != "followed"
    )


def _morph(morph: LabelMorph) -> list[Markup]:
    label, low, high = morph["label"], morph["drvae"]["low"], morph["drvae"]["high"]
    naive = "The naive gradient edits the beat directly, with nothing to keep it realistic."
    return [
        second_opinion(label, [low["risk"], high["risk"]], [low["witness_risk"], high["witness_risk"]]),
        paper(_tracings(morph["drvae"], label), f"{label}: from low to high risk, by the DR-VAE."),
        amplitude_changes(low, high, f"{label}: change from low to high risk, in mV"),
        details(f"{label} by the naive gradient", paper(_tracings(morph["naive"], label), naive)),
    ]


def amplitude_changes(before: BeatMeasures, after: BeatMeasures, caption: str) -> Markup:
    leads = list(before["r_mv"])
    changes = (
        [name, *(f"{round(after[key][lead] - before[key][lead], 2) + 0:+.2f}" for lead in leads)]
        for key, name in _AMPLITUDES.items()
    )
    return table(["Lead", *leads], changes, caption)


def _tracings(ends: MorphEnds, label: str) -> list[Tracing]:
    def millivolts(packed: Mapping[str, str]) -> dict[str, NDArray[np.floating]]:
        return {lead: np.array(text.split(), dtype=float) / 1000 for lead, text in packed.items()}

    return [
        Tracing(f"Risk {end['risk']:.0%}", colour, millivolts(end["leads_uv"]), millivolts(end["rhythm_uv"]))
        for end, colour in zip((ends["low"], ends["high"]), COLOURS, strict=False)
    ]


def _overview(morphs: list[LabelMorph]) -> Markup:
    def change(
        ends: MorphEnds,
        key: Literal["risk", "witness_risk", "heart_rate_bpm", "irregularity", "qrs_ms"],
        form: str,
    ) -> str:
        return f"{ends['low'][key]:{form}}\N{NO-BREAK SPACE}to\N{NO-BREAK SPACE}{ends['high'][key]:{form}}"

    def row(label: str, ends: MorphEnds, naive: MorphEnds) -> list[str]:
        stops = {ends["low"]["stop"], ends["high"]["stop"]}
        return [
            label,
            change(ends, "risk", ".0%"),
            change(ends, "witness_risk", ".0%"),
            _FOLLOWS[following_of(ends)],
            change(naive, "witness_risk", ".0%"),
            change(ends, "heart_rate_bpm", ".0f"),
            change(ends, "irregularity", ".0%"),
            change(ends, "qrs_ms", "d"),
            "; ".join(STOPS[stop] for stop in sorted(stops - {"target"} or stops)),
        ]

    header = [
        "Label",
        "Risk",
        "Second predictor",
        "It follows",
        "Second, naive morph",
        "Rate, /min",
        "R-R spread",
        "QRS, ms",
        "End",
    ]
    return table(header, (row(m["label"], m["drvae"], m["naive"]) for m in morphs), "What each morph changed")


def _fidelity(drvae: DrvaeSummary, test: Reconstruction | None) -> list[Markup]:
    blocks = [
        paragraph(
            f"A beat and its rhythm are reduced to {drvae['latents']} numbers. The penalty, weighted by beta, makes "
            f"reconstructions keep the predictor's output. Validation patients chose beta = {drvae['beta']:g}: the "
            f"lowest discriminative error for at most {drvae['generative_allowance']:.0%} more generative error "
            "than the plain VAE."
        ),
        _error_curve(drvae),
    ]
    if drvae["beta"] == 0:
        blocks.append(
            note("No penalty beat the plain VAE within that allowance, so the morphs come from it.")
        )
    if test:
        rows: list[list[object]] = [
            [
                name,
                f"{test[key]['generative']:.5f}",
                f"{test[key]['discriminative']:.5f}",
                test[key]["logit_rmse"],
                test[key]["auroc"],
            ]
            for key, name in _MODELS.items()
        ]
        rows.append(["The beats themselves", None, None, None, test["beats_auroc"]])
        header = ["Predictor reads", "Generative error", "Discriminative error", "Logit RMSE", "Macro AUROC"]
        blocks.append(table(header, rows, "Test patients"))
    return blocks


def _error_curve(drvae: DrvaeSummary) -> Markup:
    drawing = canvas(5, 3.4)
    axes = drawing.subplots()
    generative = [point["generative"] for point in drvae["sweep"]]
    discriminative = [point["discriminative"] for point in drvae["sweep"]]
    axes.plot(generative, discriminative, color=GREY, linewidth=1)
    for point, x, y in zip(drvae["sweep"], generative, discriminative, strict=True):
        name = f"beta {point['beta']:g}" if point["beta"] else "plain VAE"
        chosen = point["beta"] == drvae["beta"]
        axes.plot(x, y, "o", markersize=9 if chosen else 5, label=f"{name}, chosen" if chosen else name)
    axes.plot(drvae["ppca"]["generative"], drvae["ppca"]["discriminative"], "s", color=GREY, label="PPCA")
    axes.set(xlabel="Generative error (mean square, mV²)", ylabel="Discriminative error", ylim=(0, None))
    legend(axes, 3)
    return figure(
        drawing, "Error in the waveform against error in the predictor's risk, on validation patients."
    )
