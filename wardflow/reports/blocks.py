"""The pieces that reports are made of. Text is always escaped."""

import base64
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
from cycler import cycler
from markupsafe import Markup
from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444")
GREY = "#8a93a0"
TOO_FEW = "too few to show"

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],  # of equal width, and readers have one or the other
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "wardflow",
    # Users name variables and labels; a dollar sign in a name is not mathematics.
    "text.parse_math": False,
}
# Every version keeps its report, and a hundredth of a point is as fine as a screen or a printer shows.
_COORDINATES = re.compile(r' (d|x|y)="[^"<>]*"(?=[^<>]*>)')
_FINE_DIGITS = re.compile(r"(?<=\.\d\d)\d+")


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Markup]


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def note(text: str) -> Markup:
    """A caution that the reader must not miss."""
    return Markup('<p class="note">{}</p>').format(text)


def tiles(values: Mapping[str, str]) -> Markup:
    """A row of headline figures, by caption."""
    tile = Markup("<div><dt>{}</dt><dd>{}</dd></div>")
    return Markup('<dl class="tiles">{}</dl>').format(
        Markup().join(tile.format(*item) for item in values.items())
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = "") -> Markup:
    """Cells go through `cell`, so numbers and intervals can be passed as they are."""

    def line(tag: str, cells: Sequence[object]) -> Markup:
        element = Markup("<{0}>{1}</{0}>")
        return Markup("<tr>{}</tr>").format(
            Markup().join(element.format(tag, cell(value)) for value in cells)
        )

    return Markup('<div class="wide"><table>{}<thead>{}</thead><tbody>{}</tbody></table></div>').format(
        Markup("<caption>{}</caption>").format(caption) if caption else "",
        line("th", header),
        Markup().join(line("td", row) for row in rows),
    )


def details(title: str, *blocks: Markup) -> Markup:
    """Blocks that are folded away until the reader asks."""
    return Markup("<details><summary>{}</summary>{}</details>").format(title, Markup().join(blocks))


def cell(value: object, digits: int = 3) -> str:
    """Text for a count, a number, an estimate with `value`, `low` and `high`, or None."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.{digits}f}"
    if isinstance(value, Mapping):
        low, high = value["low"], value["high"]
        interval = "" if low is None else f" ({cell(low, digits)} to {cell(high, digits)})"
        return cell(value["value"], digits) + interval
    return value if isinstance(value, str) else str(value)


def count(value: int | None) -> str:
    """Text for a published count, which is None when it is small."""
    return TOO_FEW if value is None else cell(value)


def figure_name(key: str) -> str:
    """A headline figure's key as a reader would write it."""
    return " ".join(word.upper() if word in ("auroc", "auprc") else word for word in key.split("_"))


def headline_figure(value: float | None) -> str:
    """Shares get three decimals, and rates such as alerts per 100 days one."""
    return cell(value, 1 if value and abs(value) >= 10 else 3)


def canvas(width_in: float = 9.0, height_in: float = 3.0) -> Figure:
    """An empty figure in the reports' style. The page is about 9 inches wide."""
    matplotlib.rcParams.update(_STYLE)
    return Figure(figsize=(width_in, height_in), layout="constrained")


def figure(drawing: Figure, caption: str) -> Markup:
    """A drawing from `canvas`, embedded as SVG. The same drawing gives the same bytes."""
    svg = io.StringIO()
    drawing.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    text = _COORDINATES.sub(lambda found: _FINE_DIGITS.sub("", found[0]), svg.getvalue())
    return Markup(
        '<figure><div class="wide"><img alt="{0}" src="data:image/svg+xml;base64,{1}"></div>'
        "<figcaption>{0}</figcaption></figure>"
    ).format(caption, base64.b64encode(" ".join(text.split()).encode()).decode())
