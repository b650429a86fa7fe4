"""The links between the pages under reports/."""

from collections.abc import Mapping
from posixpath import dirname, relpath

from markupsafe import Markup

from wardflow.reports.blocks import links


def links_from(page: str, targets: Mapping[str, str]) -> Markup:
    """A row of links for one page. It and the `targets`, which are by their text, are addresses under reports/."""
    here = f"/reports/{dirname(page)}"
    return links({text: relpath(f"/reports/{to}", here) for text, to in targets.items() if to != page})
