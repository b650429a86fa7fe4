"""Marks up the plain text of docstrings for the API reference."""

import re
from typing import Any

import griffe


class MarkUp(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Fence each doctest, and make a list item of each `name : meaning`."""
        if obj.docstring:
            text = re.sub(r"(?m)^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = re.sub(r"(?m)^(\w+(?:, \w+)*) : ", r"- `\1`: ", text)
