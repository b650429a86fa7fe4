"""What kind each of a mapping's variables is, to be looked up for many rows at once."""

from collections.abc import Callable, Sequence

import numpy as np

from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.columns import Mask


class VariableKinds:
    """Each array is by a variable's position. Its last element stands for variable -1."""

    def __init__(self, variables: Sequence[Mapped]) -> None:
        def where(is_so: Callable[[Mapped], object]) -> Mask:
            return np.array([*map(is_so, variables), False], dtype=bool)

        self.variables = variables
        self.is_static = where(lambda v: v.entry.group == "static")
        self.is_vasopressor = where(lambda v: v.name == "vasopressor" and v.is_flag)
        self.is_course = where(lambda v: (v.entry.group, v.entry.kind) == ("treatment", "presence"))
        self.is_flag = where(lambda v: v.is_flag)
        self.is_categorical = where(lambda v: v.entry.kind == "categorical")
        self.is_interval = where(lambda v: v.entry.kind == "interval")
        self.has_stops = where(lambda v: bool(v.stop_codes))
        self.part = np.array([*(-1 if v.part is None else v.part for v in variables), -1])
        self.range = np.array(
            [*((v.entry.low, v.entry.high) for v in variables), (-np.inf, np.inf)], np.float32
        )
