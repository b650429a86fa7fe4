"""The pieces that reports are made of. Text is always escaped."""

import base64
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wardflow.core.privacy import significant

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

    @property
    def opening(self) -> int:
        """How many blocks lead up to and include a figure near the top. Zero without one."""
        return next((n for n, block in enumerate(self.blocks[:3], 1) if block.startswith("<figure")), 0)


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def note(text: str) -> Markup:
    """A caution that the reader must not miss."""
    return Markup('<p class="note">{}</p>').format(text)


def verdict(text: str, kind: Literal["good", "wait", "bad"], *blocks: Markup) -> Markup:
    """What a page concludes, in a coloured box. `blocks` give the grounds."""
    return Markup('<div class="verdict {}"><p><b>{}</b></p>{}</div>').format(
        kind, text, Markup().join(blocks)
    )


def aside(text: str) -> Markup:
    """Small print."""
    return Markup('<p class="aside">{}</p>').format(text)


def bullets(texts: Iterable[str]) -> Markup:
    return Markup("<ul>{}</ul>").format(Markup().join(map(Markup("<li>{}</li>").format, texts)))


def with_code(text: str) -> Markup:
    """Text whose commands stand between backticks."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)


def link(text: str, address: str) -> Markup:
    return Markup('<a href="{}">{}</a>').format(address, text)


def links(addresses: Mapping[str, str]) -> Markup:
    """A row of links to other pages, by their text."""
    return Markup('<p class="links">{}</p>').format(Markup(" ").join(link(*a) for a in addresses.items()))


def bar(share: float, text: str) -> Markup:
    """A table's cell: text after a bar that fills this share of its track."""
    return Markup('<span class="bar"><i style="width:{:.0%}"></i></span>{}').format(min(share, 1), text)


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


def percent(estimate: Mapping[str, Any], form: str = "{:.0f}%") -> str:
    """Text for a share with its interval, in hundredths."""
    value, low, high = (
        None if estimate[key] is None else form.format(round(100 * estimate[key]))
        for key in ("value", "low", "high")
    )
    return f"{value} ({low} to {high})" if value and low else cell(value)


def count(value: int | None) -> str:
    """Text for a published count, which is None when it is small."""
    return TOO_FEW if value is None else cell(value)


def figure_name(key: str) -> str:
    """A headline figure's key as a reader would write it."""
    words = key.replace("per_100_days", "per_100_patient-days").split("_")
    return " ".join(word.upper() if word in ("auroc", "auprc") else word for word in words)


def alert_rate(rate: Mapping[str, Any] | float | None) -> str:
    """A rate, or its estimate, to two digits: it is rounded too far for more.

    >>> alert_rate(13.5), alert_rate(9.6), alert_rate({"value": 15.0, "low": 10.0, "high": 22.0})
    ('14', '9.6', '15 (10 to 22)')
    """
    if isinstance(rate, Mapping):
        interval = (
            "" if rate["low"] is None else f" ({alert_rate(rate['low'])} to {alert_rate(rate['high'])})"
        )
        return alert_rate(rate["value"]) + interval
    return cell(None) if rate is None else f"{significant(rate, 2):,g}"


def headline_figure(name: str, value: float | None) -> str:
    """Shares get three decimals, and larger figures one."""
    if name == "alerts_per_100_days":
        return alert_rate(value)
    return cell(value, 1 if value and abs(value) >= 10 else 3)


def canvas(width_in: float = 5.0, height_in: float = 3.0) -> Figure:
    """An empty figure in the reports' style. A phone shows it whole, so its text is legible up to about 5 inches."""
    matplotlib.rcParams.update(_STYLE)
    return Figure(figsize=(width_in, height_in), layout="constrained")


def panel(width_in: float = 4.3, height_in: float = 3.0, **settings: Any) -> Axes:
    """One plot on a canvas of its own. Two of the usual width fit side by side."""
    return canvas(width_in, height_in).add_subplot(**settings)


def legend(axes: Axes, columns: int = 2, **options: Any) -> None:
    """A legend under the plot, where no line can cross it."""
    if "handles" not in options:
        options["handles"], options["labels"] = axes.get_legend_handles_labels()
    axes.figure.legend(loc="outside lower center", ncols=columns, **options)


def figure(drawings: Figure | Sequence[Axes], caption: str) -> Markup:
    """A `canvas`, or `panel`s that stand side by side where there is room. The same drawing gives the same bytes."""
    canvases = [drawings] if isinstance(drawings, Figure) else [axes.figure for axes in drawings]
    return pictures(map(_svg, canvases), caption)


def pictures(svgs: Iterable[str], caption: str) -> Markup:
    """SVG documents, embedded under one caption."""
    image = Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">')
    images = Markup().join(image.format(caption, base64.b64encode(svg.encode()).decode()) for svg in svgs)
    return Markup('<figure><div class="panels">{}</div><figcaption>{}</figcaption></figure>').format(
        images, caption
    )


def _svg(drawing: Any) -> str:
    svg = io.StringIO()
    drawing.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return " ".join(_COORDINATES.sub(lambda found: _FINE_DIGITS.sub("", found[0]), svg.getvalue()).split())
