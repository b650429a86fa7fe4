"""A registered model, ready to score."""

from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from wardflow.config.document import parse_params
from wardflow.errors import ConfigError
from wardflow.files import digest
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.workspace import Workspace


class LoadedModel:
    """A version whose files matched their hashes when it was loaded."""

    def __init__(self, workspace: Workspace, version: Version) -> None:
        version.verify()
        self.workspace = workspace
        self.version = version
        self.model: Any = import_module(f"wardflow.operations.{version.branch}.model").Model(
            version.folder / "model"
        )

    def score(self, path: str | Path, format: str | None = None) -> pd.DataFrame:
        """Score a file or folder. No labels are needed; what cannot be scored says why in `not_scored`.

        `format` defaults to that of the workspace's own source.
        """
        source = Path(path).expanduser()
        if not source.exists():
            raise ConfigError("The path to score does not exist.")
        scores = self.model.score(source, self._config(format)).reset_index(drop=True)
        content = pd.util.hash_pandas_object(scores).to_numpy().tobytes().hex()
        batch = digest([self.version.sha256, content])[:16]
        return scores.assign(
            prediction_id=f"{batch}-" + scores.index.astype("str"), model_version=self.version.name
        )

    def _config(self, format: str | None) -> Any:
        """The branch's current section, which says how to read. Features come from the version."""
        branch = self.version.branch
        section = self.workspace.params().branch(branch)
        if format is None:
            return section
        plain = section.model_dump(mode="json")
        plain["source"]["format"] = format.lower()
        return parse_params({branch: plain}).branch(branch)


def load_model(workspace: str | Path, model: str) -> LoadedModel:
    place = Workspace.open(workspace)
    return LoadedModel(place, Registry.open(place).resolve(model))
