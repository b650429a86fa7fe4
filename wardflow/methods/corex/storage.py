"""A fit on disk: its arrays in safetensors, everything else in JSON."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from wardflow.core.files import read_json, write_json
from wardflow.methods.corex.covariance import LowRankCovariance
from wardflow.methods.corex.fit import Fit
from wardflow.methods.corex.margins import Margins
from wardflow.methods.corex.solver import Solution
from wardflow.methods.corex.table import Columns

ARRAYS_FILE = "corex.safetensors"
NOTES_FILE = "corex.json"
_PARTS = {"margins": Margins, "columns": Columns, "solution": Solution, "correlation": LowRankCovariance}


def write_fit(folder: Path, fit: Fit, notes: dict[str, Any]) -> None:
    fields = {
        f"{part}.{field.name}": getattr(getattr(fit, part), field.name)
        for part, kind in _PARTS.items()
        for field in dataclasses.fields(kind)
    }
    arrays = {
        key: np.ascontiguousarray(value) for key, value in fields.items() if isinstance(value, np.ndarray)
    }
    write_json(
        folder / NOTES_FILE, notes | {"fit": {key: fields[key] for key in fields if key not in arrays}}
    )
    (folder / ARRAYS_FILE).write_bytes(save(arrays))


def read_fit(folder: Path) -> tuple[Fit, dict[str, Any]]:
    notes = read_json(folder / NOTES_FILE)
    parts: dict[str, dict[str, Any]] = {part: {} for part in _PARTS}
    arrays = load_file(folder / ARRAYS_FILE)
    for key, value in (notes.pop("fit") | arrays).items():
        part, name = key.split(".")
        parts[part][name] = value
    return Fit(**{part: kind(**parts[part]) for part, kind in _PARTS.items()}), notes
