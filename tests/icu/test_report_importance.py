"""The report shows GIL's importance only if it differs from a constant, alike for every seed."""

import pytest

from wardflow.icu.report.sections import _importance


@pytest.mark.parametrize(
    ("variant", "seeds", "expected"),
    [
        ("gil", [(0.67, 0.29), (0.6, 0.35), (0.7, 0.4)], "0.67"),
        ("gil", [(0.31, 0.6), (0.35, 0.6), (0.4, 0.7)], "0.31"),
        ("gil", [(0.67, 0.29), (0.35, 0.6), (0.7, 0.4)], "not consistently differ"),
        ("gil", [(0.52, 0.5)] * 3, "not consistently differ"),
        ("gil", [(0.9, None)] * 3, "not consistently differ"),
        ("gil", None, "not checked with other seeds"),
        ("gil-h", [(1, 0)] * 3, "not learned"),
    ],
)
def test_importance_is_shown_only_where_it_repeats(variant, seeds, expected):
    summary = {"variant": variant}
    if seeds:
        summary["importance_by_seed"] = [{"observed": a, "missing": b} for a, b in seeds]
    html = _importance(summary)
    assert expected in html
    assert ("<table" in html) == expected.startswith("0.")
