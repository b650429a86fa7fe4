"""XML, parsed within limits and with no entity expanded. Tags lose their namespace and letter case."""

import re
import warnings
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser
from numpy.typing import NDArray

from wardflow.tabular.encoding import codec_name
from wardflow.waveforms.recording import Unusable, unusable_on_error

MAX_XML_BYTES = 2**26
MAX_ELEMENTS = 250_000
MAX_DEPTH = 100
MAX_TAG_CHARS = 1000
_DECLARATION = re.compile(rb"""<\?xml[^>]{0,100}?encoding\s*=\s*["']([\w.-]{1,40})["']""")


class _Builder(TreeBuilder):
    depth = elements = 0

    def start(self, tag: Any, attributes: dict[Any, Any], /) -> Element:
        self.depth += 1
        self.elements += 1
        if self.depth > MAX_DEPTH:
            raise Unusable(f"the XML is nested deeper than the limit of {MAX_DEPTH}")
        if self.elements > MAX_ELEMENTS:
            raise Unusable(f"the XML has more than the limit of {MAX_ELEMENTS:,} elements")
        if len(tag) > MAX_TAG_CHARS:
            raise Unusable(f"an XML tag is longer than the limit of {MAX_TAG_CHARS:,} characters")
        return super().start(_plain(tag), attributes)

    def end(self, tag: str, /) -> Element:
        self.depth -= 1
        return super().end(_plain(tag))


def parse(data: bytes) -> Element:
    if not data.strip():
        raise Unusable("the file is empty")
    parser: Any = DefusedXMLParser(target=_Builder())
    parser.parser.specified_attributes = True  # a DTD's defaults would be copied into every element
    with unusable_on_error("the XML is malformed or cut off"):
        try:
            parser.feed(_as_declared(data))
            return parser.close()
        except DefusedXmlException:
            raise Unusable("the XML declares entities, which are not expanded") from None


def _as_declared(data: bytes) -> str | bytes:
    """Expat cannot decode encodings of several bytes to a character, such as Shift_JIS."""
    if not (declared := _DECLARATION.match(data)):
        return data
    with unusable_on_error("the XML is not in the encoding that it declares, or that encoding is unknown"):
        return data.decode(codec_name(declared[1].decode()))


def text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def attribute(element: Element, path: str, name: str) -> str:
    found = element.find(path)
    return "" if found is None else found.get(name, "").strip()


def number(written: str) -> float:
    """Machines set to a European language write 4,88."""
    return float(written.replace(",", "."))


def digits(written: str) -> NDArray[np.float32]:
    """Numbers separated by white space."""
    with warnings.catch_warnings(action="error"):  # older NumPy only warns when it stops early
        return np.fromstring(written.strip(), dtype=np.float32, sep=" ")


def _plain(tag: str) -> str:
    return tag.rpartition("}")[2].lower()
