"""The predictor that is registered: the network, with a name and a calibration for each label."""

from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, write_json
from wardflow.core.own_code.sources import DESCRIPTION
from wardflow.ecg.models.config import Compute
from wardflow.ecg.models.own_network import OwnNetwork
from wardflow.evaluation.calibration import Calibrator
from wardflow.methods.ecgnet.estimator import ECGNet, Input
from wardflow.methods.ecgnet.network import STRIP_SAMPLES, WINDOW_SAMPLES
from wardflow.methods.torch_support import choose_device, cpu_threads

UNCALIBRATED = Calibrator(slope=1.0, intercept=0.0)

# One CPU thread, so that evaluation and later scoring give the same numbers.
SCORING = Compute(device="cpu", threads=1)


@dataclass(frozen=True)
class Predictor:
    """`calibrators` is by label, in the order of the network's outputs. `contract` is the training data's."""

    net: ECGNet | OwnNetwork
    calibrators: dict[str, Calibrator]
    contract: dict[str, Any]

    @property
    def labels(self) -> list[str]:
        return list(self.calibrators)

    @property
    def shortest_samples(self) -> int:
        """Of a signal that `logits` takes."""
        return WINDOW_SAMPLES if isinstance(self.net, ECGNet) else STRIP_SAMPLES

    def risks(self, recordings: Input) -> NDArray[np.float64]:
        """Calibrated risks [recordings, labels], NaN for a recording with no observed sample."""
        logits = self.net.decision_function(recordings)
        return np.column_stack(
            [f(column) for f, column in zip(self.calibrators.values(), logits.T, strict=True)]
        )

    def logits(self, signal_mv: torch.Tensor) -> torch.Tensor:
        """The logits of those same risks, as a differentiable function of [batch, 12, samples]."""
        slopes, intercepts = signal_mv.new_tensor(
            [[c.slope, c.intercept] for c in self.calibrators.values()]
        ).T
        return self.net.network_(signal_mv) * slopes + intercepts

    def save(self, folder: Path) -> None:
        self.net.save(folder / "network")
        labels = [{"name": name, **asdict(calibrator)} for name, calibrator in self.calibrators.items()]
        write_json(folder / "predictor.json", {"labels": labels, "contract": self.contract})

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Predictor":
        stored = read_json(folder / "predictor.json")
        calibrators = {
            label["name"]: Calibrator(label["slope"], label["intercept"]) for label in stored["labels"]
        }
        # A version from before this setting must go on reading its inputs as it did.
        contract = {"derive_limb_leads": False} | stored["contract"]
        kind = OwnNetwork if (folder / "network" / DESCRIPTION).exists() else ECGNet
        return cls(kind.load(folder / "network", device), calibrators, contract)


def computing(compute: Compute) -> AbstractContextManager[None]:
    try:
        choose_device(compute.device)
    except ValueError as error:
        raise ConfigError(f"ecg.compute.device: {error}") from None
    return cpu_threads(compute.threads)
