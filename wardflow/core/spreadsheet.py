"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from wardflow.core.files import write_text


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    write_text(path, as_text(frame).to_csv(index=False))


def as_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Twice is the same as once."""
    text = frame.select_dtypes(["object", "str", "string", "category"]).columns
    quoted = {name: _quote(frame[name].astype("str")) for name in text}
    return frame.assign(**quoted).set_axis(_quote(pd.Series(frame.columns, dtype="str")), axis="columns")


def _quote(text: pd.Series) -> pd.Series:
    return text.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
