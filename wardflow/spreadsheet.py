"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import pandas as pd

from wardflow.files import write_text


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = frame.select_dtypes(["object", "str", "string", "category"]).columns
    quoted = {name: _quote(frame[name].astype("string")) for name in text}
    safe = frame.assign(**quoted).set_axis(_quote(pd.Series(frame.columns, dtype="string")), axis="columns")
    write_text(path, safe.to_csv(index=False))


def _quote(text: pd.Series) -> pd.Series:
    return text.str.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
