"""A picture of a version's lineage."""

from itertools import groupby

from markupsafe import Markup

from wardflow.operations.audit.lineage import Lineage
from wardflow.reports.blocks import COLOURS, GREY, pictures

_BOX_WIDTH, _BOX_HEIGHT, _ACROSS, _DOWN = 124, 36, 132, 58
_SVG = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="{left} -2 {width} {height}" '
    'font-family="sans-serif" font-size="11" text-anchor="middle"><marker id="tip" refX="6" refY="3" orient="auto" '
    'markerWidth="6" markerHeight="6"><path d="M0 0l6 3l-6 3z" fill="{grey}"/></marker>{content}</svg>'
)
_ARROW = Markup('<path d="M{x0} {y0}V{bend}L{x1} {y1}" fill="none" stroke="{grey}" marker-end="url(#tip)"/>')
_BOX = Markup(
    '<g transform="translate({x} {y})"><rect x="{left}" width="{width}" height="{height}" rx="5" fill="#f1f5f9" '
    'stroke="{edge}"/><text y="15">{title}</text><text y="29" fill="#4a5565">{sha256}</text></g>'
)


def lineage_figure(shown: Lineage) -> Markup:
    """Draw the stages from top to bottom. An edge that a longer path implies is left out."""
    source, stages = shown["source"], shown["stages"]
    labels = {
        "source": (f"{source['format']} files", source["sha256"]),
        **{name: (name, stage["output_sha256"]) for name, stage in stages.items()},
        "model": (shown["model"], shown["sha256"]),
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
        place |= {name: (_ACROSS * ((n + 1) // 2) * (-1) ** n, _DOWN * level) for n, name in enumerate(names)}
    # Drawn by hand: each version has this picture on its card, and a plotting library takes half a second for it.
    content = []
    for name, (x, y) in place.items():
        for before in (b for b in after[name] if not any(b in above[other] for other in after[name])):
            x0, top = place[before]
            bend = y - _DOWN + _BOX_HEIGHT
            content.append(
                _ARROW.format(x0=x0, y0=top + _BOX_HEIGHT, bend=bend, x1=x + (x0 - x) // 4, y1=y, grey=GREY)
            )
    for name, (x, y) in place.items():
        (title, sha256), edge = labels[name], COLOURS[0] if name in ("source", "model") else GREY
        size = {"left": -_BOX_WIDTH // 2, "width": _BOX_WIDTH, "height": _BOX_HEIGHT}
        content.append(_BOX.format(x=x, y=y, edge=edge, title=title, sha256=sha256[:12], **size))
    columns = [x for x, _ in place.values()]
    svg = _SVG.format(
        left=min(columns) - _ACROSS // 2,
        width=max(columns) - min(columns) + _ACROSS,
        height=_DOWN * depth["model"] + _BOX_HEIGHT + 4,
        grey=GREY,
        content=Markup().join(content),
    )
    return pictures([svg], "From the source's files to the model. Each box shows the start of its SHA-256.")
