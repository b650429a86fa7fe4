"""What a cell of text stands for."""

import pandas as pd


def identifiers(cells: pd.Series) -> pd.Series:
    """Text as it stands, but for the ".0" that a pass through floating point adds to a number."""
    return cells.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
