"""The predictor that is registered: the network, with a name and a calibration for each label."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wardflow.core.errors import ConfigError
from wardflow.core.files import read_json, write_json
from wardflow.core.own_code.sources import DESCRIPTION
from wardflow.core.parallel import Pool, using
from wardflow.ecg.models.config import Compute
from wardflow.ecg.models.own_network import OwnNetwork
from wardflow.evaluation.calibration import Calibrator
from wardflow.methods.ecgnet.estimator import ECGNet
from wardflow.methods.ecgnet.network import STRIP_SAMPLES, WINDOW_SAMPLES
from wardflow.methods.ecgnet.recordings import Input, Recordings, Subset, as_recordings, leads_present
from wardflow.methods.torch_support import choose_device, cpu_threads
from wardflow.waveforms.channels import LEADS

UNCALIBRATED = Calibrator(slope=1.0, intercept=0.0)

# One CPU thread, so that evaluation and later scoring give the same numbers.
SCORING = Compute(device="cpu", threads=1)


@dataclass(frozen=True)
class Predictor:
    """A network and its calibration, and likewise for some sets of fewer leads.

    Attributes:
        calibrators: by label, in the order of the network's outputs.
        contract: the training data's.
        lead_sets: the predictors of ECGs that have just these leads.
    """

    net: ECGNet | OwnNetwork
    calibrators: dict[str, Calibrator]
    contract: dict[str, Any]
    lead_sets: "dict[tuple[str, ...], Predictor]" = field(default_factory=dict)

    @property
    def labels(self) -> list[str]:
        return list(self.calibrators)

    @property
    def shortest_samples(self) -> int:
        """Of a signal that `logits` takes."""
        return WINDOW_SAMPLES if isinstance(self.net, ECGNet) else STRIP_SAMPLES

    @property
    def uncalibrated(self) -> list[str]:
        return [name for name, calibrator in self.calibrators.items() if calibrator == UNCALIBRATED]

    @property
    def reads(self) -> NDArray[np.bool_]:
        """For each of LEADS, whether the network looks at it."""
        return np.isin(
            range(len(LEADS)), self.net.reads_ if isinstance(self.net, ECGNet) else range(len(LEADS))
        )

    def routes(self, present: NDArray[np.bool_]) -> "list[tuple[Predictor, NDArray[np.intp]]]":
        """The predictors that score ECGs with these leads [ECGs, LEADS], each with its ECGs' positions."""
        read = present & self.reads
        matches = [(read == np.isin(LEADS, leads)).all(axis=1) for leads in self.lead_sets]
        rest = ~np.any([np.zeros(len(present), dtype=bool), *matches], axis=0)
        routes = zip([self, *self.lead_sets.values()], [rest, *matches], strict=True)
        return [(predictor, np.flatnonzero(chosen)) for predictor, chosen in routes if chosen.any()]

    def for_signal(self, signal_mv: NDArray[np.float32]) -> "Predictor":
        """The one that scores this ECG."""
        return self.routes(leads_present(as_recordings([signal_mv])))[0][0]

    def risks(self, recordings: Input) -> NDArray[np.float64]:
        """Calibrated risks [recordings, labels], NaN for a recording with no observed sample in a lead that is read."""
        data = as_recordings(recordings)
        risks = np.empty((len(data.lengths), len(self.calibrators)))
        for predictor, positions in self.routes(leads_present(data)):
            risks[positions] = predictor._own_risks(Subset(data, positions))
        return risks

    def logits(self, signal_mv: torch.Tensor) -> torch.Tensor:
        """The logits of those same risks, as a differentiable function of [batch, 12, samples]."""
        if not signal_mv[:, :, 0].isnan().any():
            return self._own_logits(signal_mv)
        logits = signal_mv.new_empty(len(signal_mv), len(self.calibrators))
        for predictor, positions in self.routes(~signal_mv.isnan().all(dim=2).cpu().numpy()):
            logits[positions] = predictor._own_logits(signal_mv[positions])
        return logits

    def save(self, folder: Path) -> None:
        self.net.save(folder / "network")
        for leads, predictor in self.lead_sets.items():
            if predictor.net is not self.net:
                predictor.net.save(_network_folder(folder, leads))
        sets = [{"leads": leads, "labels": each._stored_labels()} for leads, each in self.lead_sets.items()]
        stored = {"labels": self._stored_labels(), "contract": self.contract, "lead_sets": sets}
        write_json(folder / "predictor.json", stored)

    @classmethod
    def load(cls, folder: Path, device: str = "cpu") -> "Predictor":
        stored = read_json(folder / "predictor.json")
        # A version from before this setting must go on reading its inputs as it did.
        contract = {"derive_limb_leads": False} | stored["contract"]
        is_own = (folder / "network" / DESCRIPTION).exists()
        net = (OwnNetwork if is_own else ECGNet).load(folder / "network", device)
        lead_sets = {}
        for entry in stored.get("lead_sets", ()):
            leads = tuple(entry["leads"])
            narrow = net if is_own else ECGNet.load(_network_folder(folder, leads), device)
            lead_sets[leads] = cls(narrow, _calibrators(entry["labels"]), contract)
        return cls(net, _calibrators(stored["labels"]), contract, lead_sets)

    def _own_risks(self, data: Recordings) -> NDArray[np.float64]:
        columns = zip(self.calibrators.values(), self.net.decision_function(data).T, strict=True)
        return np.column_stack([calibrator(logits) for calibrator, logits in columns])

    def _own_logits(self, signal_mv: torch.Tensor) -> torch.Tensor:
        lines = signal_mv.new_tensor([[c.slope, c.intercept] for c in self.calibrators.values()])
        return self.net.network_(signal_mv) * lines[:, 0] + lines[:, 1]

    def _stored_labels(self) -> list[dict[str, Any]]:
        return [{"name": name, **asdict(calibrator)} for name, calibrator in self.calibrators.items()]


def _calibrators(stored: list[dict[str, Any]]) -> dict[str, Calibrator]:
    return {label["name"]: Calibrator(label["slope"], label["intercept"]) for label in stored}


def _network_folder(folder: Path, leads: tuple[str, ...]) -> Path:
    return folder / "-".join(("network", *leads))


def require_device(compute: Compute) -> None:
    try:
        choose_device(compute.device)
    except ValueError as error:
        raise ConfigError(f"ecg.compute.device: {error}") from None


@contextmanager
def computing(compute: Compute) -> Iterator[None]:
    """A job elsewhere gets one CPU thread, so with a GPU or several threads all jobs run in this process."""
    require_device(compute)
    is_alone = torch.cuda.is_available() or compute.threads > 1
    with cpu_threads(compute.threads), using(Pool(cores=1)) if is_alone else nullcontext():
        yield
