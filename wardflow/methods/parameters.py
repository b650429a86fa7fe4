"""Check an estimator's parameters against the annotations of its constructor."""

from functools import cache
from typing import Annotated, Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

TwoOrMore = Annotated[int, Field(ge=2)]
RandomState = Annotated[int, Field(ge=0, lt=2**32)] | np.random.RandomState | None

# Strict, because the estimator goes on to use the value as it was given.
_CONFIG = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It is both kinds of error, as in scikit-learn."""


def check_parameters(estimator: object, declared_by: type) -> None:
    """Raise for the first parameter that `declared_by.__init__` does not allow. Call it at the start of `fit`."""
    for name, allowed in _validators(declared_by).items():
        value = getattr(estimator, name)
        try:
            allowed.validate_python(_without_numpy(value))
        except ValidationError as error:
            choices = dict.fromkeys(fault["msg"].removeprefix("Input should be ") for fault in error.errors())
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {' or '.join(choices)}. "
                f"Got {value!r} instead."
            ) from None


@cache
def _validators(kind: type) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(vars(kind)["__init__"], include_extras=True)
    return {name: TypeAdapter(hint, config=_CONFIG) for name, hint in hints.items() if name != "return"}


def _without_numpy(value: object) -> object:
    """Parameter searches pass NumPy's scalars, and lists for tuples."""
    if isinstance(value, list | tuple):
        return tuple(map(_without_numpy, value))
    return value.item() if isinstance(value, np.generic) else value
