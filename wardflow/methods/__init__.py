"""Methods: arrays in, arrays out. NaN means missing."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that one method does not pay for another's imports.
_HOMES = {
    "DRVAE": "wardflow.methods.drvae.estimator",
    "DensityClassifier": "wardflow.methods.density.classifier",
    "GILClassifier": "wardflow.methods.gil.classifier",
    "LinearCorex": "wardflow.methods.corex.estimator",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
