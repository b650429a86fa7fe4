"""Some of the signal store's ECGs, in the form that the predictor reads."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.ecg.signals import Signals
from wardflow.methods.ecgnet.recordings import leads_present
from wardflow.waveforms.channels import LEADS


@dataclass(frozen=True)
class Cohort:
    """The ECGs at `positions`, with every lead that is not in `leads` masked."""

    signals: Signals
    positions: NDArray[np.intp]
    leads: tuple[str, ...] = LEADS

    @classmethod
    def of(cls, signals: Signals, split: str) -> "Cohort":
        return cls(signals, signals.indices(split))

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def records(self) -> pd.DataFrame:
        return self.signals.records.iloc[self.positions]

    @cached_property
    def lengths(self) -> NDArray[np.intp]:
        return self.records["samples"].to_numpy(dtype=np.intp)

    @property
    def labels(self) -> NDArray[np.float32]:
        return self.signals.labels[self.positions]

    @property
    def patients(self) -> NDArray[np.str_]:
        return self.records["patient_id"].to_numpy()

    def crops(self, indices: NDArray[np.intp], starts: NDArray[np.intp], samples: int) -> NDArray[np.float32]:
        batch = self.signals.crops(self.positions[indices], starts, samples)
        batch[:, [lead not in self.leads for lead in LEADS]] = np.nan
        return batch

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        """[ECGs, LEADS]: whether any sample is observed."""
        return leads_present(self)

    def with_only(self, leads: tuple[str, ...]) -> "Cohort":
        """The ECGs that have all these leads, with the others masked."""
        return Cohort(self.signals, self.positions[self.present[:, np.isin(LEADS, leads)].all(axis=1)], leads)

    def at_most(self, count: int, seed: int) -> "Cohort":
        """A random sample, in the same order."""
        kept = np.sort(np.random.default_rng(seed).permutation(self.positions)[:count])
        return Cohort(self.signals, kept, self.leads)

    def fingerprint(self, targets: NDArray[np.float32]) -> str:
        """SHA-256 of the samples, and of what is learnt from them."""
        state = hashlib.sha256(targets.tobytes() + self.lengths.tobytes())
        for position in self.positions:
            state.update(self.signals[position].data)
        return state.hexdigest()
