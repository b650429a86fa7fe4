"""Where the pages of a workspace lie under reports/, and the links between them."""

from collections.abc import Mapping
from posixpath import dirname, relpath

from markupsafe import Markup

from wardflow.reports.blocks import links

INDEX = "index.html"
LATEST = "latest/report.html"


def report_of(version: str) -> str:
    """`version` is a name such as icu@3."""
    return f"versions/{version.replace('@', '/')}/report.html"


def card_of(version: str) -> str:
    return f"versions/{version.replace('@', '/')}/card.html"


def drift_of(model: str) -> str:
    return f"monitor/{model}/report.html"


def sealed_report_of(version: str) -> str:
    return f"../registry/{version.replace('@', '/')}/report.html"


def links_from(page: str, targets: Mapping[str, str]) -> Markup:
    """A row of links for one page. It and the `targets`, which are by their text, are addresses under reports/."""
    here = f"/reports/{dirname(page)}"
    return links({text: relpath(f"/reports/{to}", here) for text, to in targets.items() if to != page})
