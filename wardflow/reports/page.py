"""One HTML file that needs nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from wardflow.reports.blocks import Section


@dataclass(frozen=True)
class Chapter:
    title: str
    sections: Sequence[Section]


def render_page(title: str, chapters: Sequence[Chapter], lead: Sequence[Markup] = ()) -> str:
    """`lead` stands under the title. Inline scripts run; the page's policy forbids any request."""
    template = (files("wardflow.reports") / "page.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(title=title, chapters=chapters, lead=lead)
