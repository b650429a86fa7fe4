"""The whole of params.yaml."""

from typing import Any, Self

from pydantic import Field, model_validator

from wardflow.config.corex import Corex
from wardflow.config.governance import Approvers, Backup, Governed
from wardflow.config.operations import Notify, Operated, Runs, Serve, Workers
from wardflow.config.section import Section
from wardflow.config.split import Split
from wardflow.core.errors import ConfigError
from wardflow.ecg.config import EcgData
from wardflow.ecg.models.config import EcgModels
from wardflow.icu.config import IcuData
from wardflow.icu.models.config import IcuModels
from wardflow.rhythm.config import RhythmCriteria, RhythmSettings

BRANCHES = ("icu", "ecg", "rhythm")


class Icu(Operated, Governed, IcuModels, IcuData):
    corex: Corex = Field(Corex(), description="Linear CorEx on values and on ordering habits.")


class Ecg(Operated, Governed, EcgModels, EcgData):
    corex: Corex = Field(Corex(), description="Linear CorEx on the shape of beats.")


class Rhythm(Operated, Governed, RhythmSettings):
    gate: RhythmCriteria = Field(RhythmCriteria(), description=Governed.model_fields["gate"].description)


class Synthetic(Section):
    stays: int = Field(1200, ge=1, description="ICU stays to make up.")
    ecgs: int = Field(600, ge=1, description="ECGs to make up.")
    strips: int = Field(60, ge=1, description="Rhythm strips to make up, if that branch is configured.")


class Params(Section):
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds everything that is random.")
    split: Split = Field(Split(), description="Patients are divided by a salted hash of their id.")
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
    icu: Icu | None = Field(None, description="The ICU branch.")
    ecg: Ecg | None = Field(None, description="The ECG branch.")
    rhythm: Rhythm | None = Field(None, description="The rhythm branch.")

    @model_validator(mode="after")
    def _approvers_approve(self) -> Self:
        for name in self.branches:
            if self.approvers and self.branch(name).promotion == "automatic":
                raise ValueError(
                    f"{name}.promotion is automatic, but with approvers every promotion needs a signature. "
                    "Set it to manual."
                )
        return self

    @property
    def branches(self) -> list[str]:
        """The branches that have a source."""
        return [name for name in BRANCHES if getattr(self, name) is not None]

    @property
    def icu_branch(self) -> Icu:
        """`icu`, for code that only runs when it is configured."""
        return self.branch("icu")

    @property
    def ecg_branch(self) -> Ecg:
        """`ecg`, for code that only runs when it is configured."""
        return self.branch("ecg")

    @property
    def rhythm_branch(self) -> Rhythm:
        """`rhythm`, for code that only runs when it is configured."""
        return self.branch("rhythm")

    def branch(self, name: str) -> Any:
        section = getattr(self, name)
        if section is None:
            raise ConfigError(f"params.yaml has no {name} section.")
        return section
