"""Most exports lack most kinds of table, and pandas takes as long over no rows as over a ward's."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import pandas as pd

Rest = ParamSpec("Rest")
Result = TypeVar("Result", pd.DataFrame, pd.Series)


def once_for_no_rows(
    function: Callable[Concatenate[pd.DataFrame, Rest], Result],
) -> Callable[Concatenate[pd.DataFrame, Rest], Result]:
    """Remember what a function makes of an empty frame. That may depend on its columns and on text arguments only."""
    known: dict[tuple[object, ...], Result] = {}

    @wraps(function)
    def remembering(rows: pd.DataFrame, /, *rest: Rest.args, **named: Rest.kwargs) -> Result:
        if len(rows):
            return function(rows, *rest, **named)
        key = (*rows.columns.tolist(), *(word for word in rest if isinstance(word, str)))
        if key not in known:
            known[key] = function(rows, *rest, **named).copy()
        return known[key].copy(deep=False)

    return remembering
