import numpy as np
import pytest

from wardflow.ecg.report.paper import Tracing, paper
from wardflow.reports.blocks import Section
from wardflow.reports.page import Chapter, render_page


def test_a_second_is_25_small_squares_and_a_millivolt_10(tmp_path, open_page):
    ramp = Tracing("<i>ramp</i>", "teal", {"V1": np.linspace(0, 1, 101)}, {})
    chapter = Chapter("Paper", [Section("Sheet", [paper([ramp], '"caption" <b>')])])
    (tmp_path / "page.html").write_text(render_page("Paper", [chapter]), encoding="utf-8")
    page = open_page(tmp_path / "page.html")
    size = """path => {
        const box = path.getBBox(), scale = path.getCTM().a / path.ownerSVGElement.getCTM().a;
        return [box.width * scale, box.height * scale];
    }"""
    assert page.eval_on_selector('path[stroke="teal"]', size) == pytest.approx([25, 10], abs=0.01)
    assert page.get_attribute("svg path", "d").startswith("M0 0H260M0 1H260")
    assert "<i>ramp</i>" in page.text_content("svg")


def test_the_pen_lifts_over_masked_samples():
    signal = np.array([np.nan, 0, 0.1, np.nan, np.nan, 0, 0])
    drawn = paper([Tracing("gaps", "teal", {"I": signal}, {})], "")
    assert 'd="M205 400l0 0 5 -20M225 400l0 0 5 0"' in drawn
