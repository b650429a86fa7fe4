"""The report's sections on Linear CorEx."""

from typing import Any

from wardflow.reports.blocks import Section


def sections(summary: dict[str, Any]) -> list[Section]:
    """One section per fit in the summary of `icu_corex` or `ecg_corex`."""
    return [Section(fit["title"], []) for fit in summary["fits"].values()]
