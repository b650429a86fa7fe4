"""Where the pages of a workspace lie under reports/. Every run reads this, so it loads no library."""

from collections.abc import Iterable
from pathlib import Path

INDEX = "index.html"
LATEST = "latest/report.html"


def report_of(version: str) -> str:
    """`version` is a name such as icu@3."""
    return f"versions/{version.replace('@', '/')}/report.html"


def card_of(version: str) -> str:
    return f"versions/{version.replace('@', '/')}/card.html"


def pages_of(version: str) -> tuple[str, str]:
    return report_of(version), card_of(version)


def drift_of(model: str) -> str:
    return f"monitor/{model}/report.html"


def sealed_report_of(version: str) -> str:
    return f"../registry/{version.replace('@', '/')}/report.html"


def any_lost(reports: Path, versions: Iterable[str]) -> bool:
    """Whether one of the pages that the report stage writes is missing."""
    own = (page for version in versions for page in pages_of(version))
    return not all((reports / page).exists() for page in (INDEX, LATEST, *own))
