"""One HTML file that needs nothing else."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from wardflow.reports.blocks import Section

# A page's text is escaped, so none of it can pass for these comments.
_SLOT = re.compile(r"<!--slot ([^<>]+)-->.*?<!--end of \1-->", re.DOTALL)


@dataclass(frozen=True)
class Chapter:
    title: str
    sections: Sequence[Section]


def render_page(title: str, chapters: Sequence[Chapter], lead: Sequence[Markup] = ()) -> str:
    """`lead` stands under the title. Inline scripts run; the page's policy forbids any request."""
    template = (files("wardflow.reports") / "page.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(title=title, chapters=chapters, lead=lead)


def slot(name: str, blocks: Sequence[Markup] = ()) -> Markup:
    """A part of a page that `refill` can replace without drawing the rest again."""
    return Markup("<!--slot {0}-->{1}<!--end of {0}-->").format(name, Markup().join(blocks))


def has_slots(page: str) -> bool:
    return bool(_SLOT.search(page))


def refill(page: str, contents: Mapping[str, Sequence[Markup]]) -> str:
    """The page with new blocks in the slots of these names."""
    return _SLOT.sub(lambda old: slot(old[1], contents[old[1]]) if old[1] in contents else old[0], page)
