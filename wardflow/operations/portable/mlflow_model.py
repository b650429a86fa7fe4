"""An exported model as an MLflow model: a folder around the .wardflow file, with no pickle.

Stored models name this module as their loader, so it keeps its name.
"""

import os
import shutil
from base64 import b64decode
from collections.abc import Mapping
from importlib.metadata import version as installed_version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from wardflow.core.errors import ConfigError, DataRefused, safe_message
from wardflow.core.given import Export
from wardflow.core.parallel import run_alone
from wardflow.operations.portable.model import PortableModel
from wardflow.registry.version import Version

ALLOW_CODE = "WARDFLOW_ALLOW_CODE"
_SHAPE = 'The input must be {"tables": {NAME: [ROW, ...]}} or {"files": {NAME: BASE64}}.'


def require_mlflow_room(folder: Path) -> None:
    """Refuse before any work if MLflow is not installed, or the folder holds something else."""
    if not find_spec("mlflow"):
        raise ConfigError('--mlflow needs MLflow: pip install "wardflow[mlflow]".')
    described = folder / "MLmodel"
    if folder.exists() and not (described.is_file() and __name__ in described.read_text()):
        raise ConfigError(f"{folder} exists, and `export` did not write it. Choose another --out.")


def write_mlflow_model(file: Path, version: Version, folder: Path) -> None:
    import mlflow.pyfunc

    with TemporaryDirectory(dir=folder.parent) as scratch:
        mlflow.pyfunc.save_model(
            draft := Path(scratch, "model"),
            loader_module=__name__,
            data_path=str(file),
            pip_requirements=[f"{name}=={installed_version(name)}" for name in ("wardflow", "mlflow-skinny")],
            metadata={"model_version": version.name, "model_sha256": version.sha256},
        )
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)


class Served:
    """What MLflow calls. Its input is the body that `wardflow api` takes. It gives all the rows of `score`."""

    def __init__(self, path: str) -> None:
        try:
            self._model = PortableModel(path, allow_code=os.environ.get(ALLOW_CODE) == "1")
        except ConfigError as error:
            raise ConfigError(str(error).replace("add --allow-code", f"set {ALLOW_CODE}=1")) from None

    def predict(self, model_input: Any) -> pd.DataFrame:
        from mlflow.exceptions import MlflowException

        try:
            # A server has threads, so it must not fork.
            scores = run_alone(self._model.score, _given(model_input))
            return scores.astype(object).where(scores.notna(), None)
        except (ConfigError, DataRefused) as refusal:
            failure = MlflowException.invalid_parameter_value(str(refusal))
        except Exception as error:
            failure = MlflowException(safe_message(error))
        # Outside the handlers: MLflow sends and logs tracebacks, and a library's error may quote a patient's value.
        raise failure


def _given(body: Any) -> Export:
    """Never a path, which would let a caller read the server's files."""
    try:
        if not isinstance(body, Mapping) or set(body) not in ({"tables"}, {"files"}):
            raise ConfigError(_SHAPE)
        # MLflow's server wraps each value of `inputs` in an array.
        (named,) = (np.asarray(value).item() for value in body.values())
        if "files" in body:
            return {name: b64decode(text, validate=True) for name, text in named.items()}
        return dict(named.items())
    except (AttributeError, TypeError, ValueError):
        raise ConfigError(_SHAPE) from None


def _load_pyfunc(path: str) -> Served:
    """MLflow's entry point."""
    return Served(path)
