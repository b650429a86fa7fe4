"""A picture of a version's lineage."""

from itertools import groupby

from markupsafe import Markup

from wardflow.operations.audit.lineage import Lineage
from wardflow.reports.blocks import COLOURS, GREY, canvas, figure


def lineage_figure(shown: Lineage) -> Markup:
    """Draw the stages from top to bottom. An edge that a longer path implies is left out."""
    source, stages = shown["source"], shown["stages"]
    labels = {
        "source": f"{source['files']:,} {source['format']} files\n{source['sha256'][:12]}",
        **{name: f"{name}\n{stage['output_sha256'][:12]}" for name, stage in stages.items()},
        "model": f"{shown['model']}\n{shown['sha256'][:12]}",
    }
    after = {
        "source": [],
        **{name: stage["after"] or ["source"] for name, stage in stages.items()},
        "model": list(stages),
    }
    depth: dict[str, int] = {}
    above: dict[str, set[str]] = {}
    for name, inputs in after.items():
        depth[name] = 1 + max((depth[before] for before in inputs), default=-1)
        above[name] = set(inputs).union(*(above[before] for before in inputs))
    place: dict[str, tuple[int, int]] = {}
    for level, row in groupby(sorted(after, key=depth.__getitem__), depth.__getitem__):
        # What later stages build on stands in the middle; side branches go outward.
        names = sorted(row, key=lambda name: -sum(name in ancestors for ancestors in above.values()))
        place |= {name: ((n + 1) // 2 * (-1) ** n, -level) for n, name in enumerate(names)}
    drawing = canvas(7, 0.68 * (depth["model"] + 1))
    axes = drawing.subplots()
    axes.set(xlim=(-1.6, 1.6), ylim=(-depth["model"] - 0.4, 0.4))
    axes.set_axis_off()
    boxes = {}
    for name, (x, y) in place.items():
        edge = COLOURS[0] if name in ("source", "model") else GREY
        style = {"boxstyle": "round,pad=0.35", "facecolor": "#f1f5f9", "edgecolor": edge}
        boxes[name] = axes.text(
            x, y, labels[name], ha="center", va="center", bbox=style, fontsize=8
        ).get_bbox_patch()
    for name, inputs in after.items():
        for before in (b for b in inputs if not any(b in above[other] for other in inputs)):
            bend = "angle,angleA=90,angleB=0,rad=8" if depth[name] - depth[before] > 1 else "arc3"
            arrow = {
                "arrowstyle": "->",
                "color": GREY,
                "patchA": boxes[before],
                "patchB": boxes[name],
                "connectionstyle": bend,
            }
            axes.annotate("", place[name], place[before], arrowprops=arrow)
    return figure(drawing, "From the source's files to the model. Each box shows the start of its SHA-256.")
