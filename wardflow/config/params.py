"""The whole of params.yaml."""

from collections import Counter
from os.path import normpath
from typing import Any, Self

from pydantic import Field, create_model, model_validator

from wardflow.config.branch import BranchSettings
from wardflow.config.governance import Approvers, Backup
from wardflow.config.operations import Notify, Runs, Serve, Workers
from wardflow.config.section import Section
from wardflow.config.split import Split
from wardflow.core.branch import BRANCHES, branch_named
from wardflow.core.errors import ConfigError, suggest


class Synthetic(Section):
    stays: int = Field(1200, ge=1, description="ICU stays to make up.")
    ecgs: int = Field(600, ge=1, description="ECGs to make up.")
    strips: int = Field(60, ge=1, description="Rhythm strips to make up, if that branch is configured.")


class Params(Section):
    """The shared settings. `WITH_BRANCHES` adds a section for each branch."""

    seed: int = Field(0, ge=0, lt=2**31, description="Seeds everything that is random.")
    split: Split = Field(
        Split(), description="Patients are divided by a salted hash of their id, by date or by site."
    )
    runs: Runs = Field(Runs(), description="Time limits, retries and logs.")
    workers: Workers = Field(
        Workers(), description="Where shards, folds and sweeps run. Results are the same."
    )
    serve: Serve = Field(Serve(), description="`wardflow serve`: schedules, and the Prefect server.")
    notify: Notify = Field(Notify(), description="Who is told when a person is needed.")
    backup: Backup = Field(Backup(), description="Where `wardflow backup` sends the workspace.")
    approvers: Approvers = Field(
        {},
        description="Names with their Ed25519 public keys, such as {Dr Osei: MCowBQYDK2Vw...}. If there are any, "
        "`promote` and `remap` need --key.",
    )
    synthetic: Synthetic | None = Field(None, description="A made-up hospital, written to data/synthetic.")

    @model_validator(mode="after")
    def _models_fit_together(self) -> Self:
        names = Counter(
            [*BRANCHES, *(name for branch in self.branches for name in self.branch(branch).models)]
        )
        if taken := [name for name, count in names.items() if count > 1]:
            raise ValueError(
                f"the name {taken[0]!r} under `models` is a branch's, or is used twice. Choose another."
            )
        if unknown := [name for name in self.split.branches if name not in BRANCHES]:
            raise ValueError(f"split.branches: {unknown[0]!r} is no branch. {suggest(unknown[0], BRANCHES)}")
        files: dict[str, str] = {}
        for name in self.models:
            config = self.model(name)
            if self.approvers and config.promotion == "automatic":
                raise ValueError(
                    f"{self.setting(name, 'promotion')} is automatic, but with approvers every promotion needs a "
                    "signature. Set it to manual."
                )
            out = config.scoring.out or f"data/scores/{name}.parquet"
            other = files.setdefault(normpath(out), name)
            if other != name and "://" not in out:
                raise ValueError(
                    f"{other} and {name} would write their scores to one file. Change a scoring.out."
                )
        return self

    @property
    def branches(self) -> list[str]:
        """The branches that have a source."""
        return [name for name in BRANCHES if getattr(self, name) is not None]

    @property
    def dated_branches(self) -> list[str]:
        """Those whose source can be read as it stood on an earlier day."""
        return [name for name in self.branches if hasattr(self.branch(name).source, "as_of")]

    @property
    def models(self) -> dict[str, str]:
        """The branch of each model. A branch's own model comes before its others."""
        return {name: branch for branch in self.branches for name in (branch, *self.branch(branch).models)}

    def branch(self, name: str) -> BranchSettings:
        section = getattr(self, name)
        if section is None:
            raise ConfigError(f"params.yaml has no {name} section.")
        return section

    def model(self, name: str) -> BranchSettings:
        """A model's whole settings."""
        if name not in self.models:
            raise ConfigError(f"params.yaml no longer defines the model {name}. Put it back first.")
        return self.branch(self.models[name]).model(name)

    def for_model(self, name: str) -> Self:
        """A copy in which the section of a model's branch holds that model's settings."""
        return self.model_copy(update={self.models[name]: self.model(name)})

    def setting(self, model: str, key: str) -> str:
        """Where in params.yaml a model's key is set, for messages."""
        branch = self.models[model]
        return f"{branch}.{key}" if model == branch else f"{branch}.models.{model}.{key}"


_SECTIONS: dict[str, Any] = {
    branch.name: (branch.settings() | None, Field(None, description=f"The {branch.title} branch."))
    for branch in map(branch_named, BRANCHES)
}
WITH_BRANCHES = create_model("Params", __base__=Params, **_SECTIONS)
