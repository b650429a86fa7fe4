"""The encoding of a source's text files, which is a setting and is never detected."""

import codecs
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from wardflow.tabular.errors import WrongEncoding

UTF_8 = "utf-8"
_FOR_HOST_NAMES = ("idna", "punycode")  # they take quadratic time on a file


def codec_name(name: str) -> str:
    """Python's own name for a text encoding, so that two spellings are one setting.

    >>> codec_name("UTF8"), codec_name("Windows-1252")
    ('utf-8', 'cp1252')
    """
    try:
        "a".encode(name)  # fails for codecs that are not of text, such as base64
        if (codec := codecs.lookup(name).name) not in _FOR_HOST_NAMES:
            return codec
    except (LookupError, ValueError):
        pass
    raise ValueError(f"unknown encoding {name!r}; use a name such as utf-8, cp1252, utf-16 or shift_jis")


EncodingName = Annotated[
    str,
    AfterValidator(codec_name),
    Field(description="Of tables that are text, such as cp1252 for Excel's CSV on Windows, or utf-16."),
]


class Encoding(NamedTuple):
    name: str
    branch: str  # whose setting a refusal names

    def refusal(self) -> WrongEncoding:
        return WrongEncoding(
            f"the file is not {self.name.upper()} text; set {self.branch}.source.encoding to the encoding "
            "that it was saved in, such as cp1252, utf-16 or utf-8"
        )

    def decode(self, data: bytes) -> str:
        """The text without its byte-order mark."""
        try:
            text = data.decode(self.name)
        except UnicodeError:
            raise self.refusal() from None
        # UTF-16 passes for text in most other encodings, but with a NUL beside each letter.
        if "\x00" in text[:1000]:
            raise self.refusal()
        return text.removeprefix("\ufeff")
