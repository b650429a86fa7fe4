"""A model from a .wardflow file, ready to score."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from wardflow.config.branch import BranchSettings
from wardflow.core.errors import ConfigError
from wardflow.core.forgotten import Forgotten
from wardflow.core.given import Export
from wardflow.core.own_code.sources import own_code_below
from wardflow.operations.contracts import CONTRACT
from wardflow.operations.portable.model_file import unpack
from wardflow.operations.reasons import Reasons, require_reasons, with_reasons
from wardflow.operations.scorer import Scorer


class PortableModel(Scorer):
    """An exported version. It has no workspace, so it logs nothing and knows of no forgotten patient."""

    def __init__(self, path: str | Path, *, allow_code: bool = False) -> None:
        path = Path(path).expanduser()
        self._unpacked = TemporaryDirectory(prefix="wardflow-model-")
        version, self.facts = unpack(path, Path(self._unpacked.name))
        if not allow_code and (own := own_code_below(version.folder)):
            raise ConfigError(
                f"{path.name} would run its author's code, with your rights: "
                f"{', '.join(sorted({code.import_path for code in own}))}. "
                "If you trust the file, add --allow-code, or in Python allow_code=True."
            )
        super().__init__(version)
        self._reading = self.reading(self.facts["mapping"])

    def score(self, path: Export, format: str | None = None, *, reasons: Reasons = False) -> pd.DataFrame:
        """The scores that the version gives in its workspace, from the same arguments. `prediction_id` is null."""
        require_reasons(self.model, reasons)
        with private_folder() as scratch:
            path, config = self._export(path, format, scratch)
            self.ingest(path, config, inputs := scratch / "inputs")
            scores = self.model.score_checked(inputs, self.contract, config).reset_index(drop=True)
            scores["outcome"] = self.version.predicts
            scores = with_reasons(scores, self.model, inputs, config, reasons)
        return self._identified(scores, [None] * len(scores))

    def reading(self, mapping: Mapping[str, Any] | None = None) -> BranchSettings:
        if mapping is None:
            return self._reading
        return self.version.settings.with_mapping(mapping).changed({"source": self.facts["source"]})

    def forgotten(self) -> Forgotten:
        return Forgotten()

    def _contract_folder(self) -> Path:
        return self.version.folder / CONTRACT

    def _looking(self, spare: Path | None) -> AbstractContextManager[Path]:
        return private_folder(spare)


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """For work on patient data with no workspace. By default it lies under TMPDIR."""
    with TemporaryDirectory(prefix="wardflow-", dir=parent) as folder:
        yield Path(folder)
