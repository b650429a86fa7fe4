"""An export's own table of codes."""

from collections import defaultdict

from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.variables import OR
from wardflow.icu.sources.vocabularies import parent_code

MAX_CODES = 200_000


def read_code_table(reader: Reader, descriptions: dict[str, str]) -> dict[str, str]:
    """Fill in the codes' descriptions, and return the standard codes that each also goes by."""
    parents: dict[str, str] = defaultdict(str)
    rows = reader.columns("codes")
    for code, description, parent in zip(rows["code"], rows["description"], rows["parent"], strict=True):
        if code is not None:
            descriptions[code] = description or ""
            parents[code] += "".join(OR + parent_code(name) for name in (parent or "").split(OR) if name)
    return parents
