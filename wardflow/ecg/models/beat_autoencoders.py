"""Autoencoders of heartbeats: the DR-VAE that makes morphs, and a plain VAE and PPCA to compare it with."""

from dataclasses import dataclass
from pathlib import Path

from wardflow.core.files import read_json, write_json
from wardflow.ecg.models.predictor import Predictor
from wardflow.ecg.models.strips import OnStrips
from wardflow.ecg.results import ReconstructionErrors
from wardflow.methods.drvae.base import Errors, LatentModel
from wardflow.methods.drvae.estimator import DRVAE
from wardflow.methods.drvae.ppca import PPCA
from wardflow.methods.ecgnet.estimator import ECGNet

_DESCRIPTION = "explainer.json"
_WITNESS = "witness"


def error_summary(errors: Errors) -> ReconstructionErrors:
    return {
        "generative": errors.generative,
        "discriminative": errors.discriminative,
        "logit_rmse": errors.logit_rmse,
    }


@dataclass(frozen=True)
class BeatAutoencoders:
    """`model` is the registered predictor on 10 s strips. All three take the rows of `strips.beat_rows`."""

    model: OnStrips
    drvae: DRVAE
    plain: DRVAE
    ppca: PPCA
    witness: ECGNet | None = None
    """A second predictor, which checks morphs. There is none with `morphs: 0`, and 0.1.0 did not store it."""

    @property
    def members(self) -> dict[str, LatentModel]:
        return {"drvae": self.drvae, "plain": self.plain, "ppca": self.ppca}

    def save(self, folder: Path) -> None:
        for name, member in self.members.items():
            # PPCA is small, and with little noise its encoder can pass the range of half precision.
            member.save(folder / name, compact=member is not self.ppca)
        if self.witness is not None:
            self.witness.save(folder / _WITNESS)
        write_json(folder / _DESCRIPTION, {"leads": self.model.leads})

    @classmethod
    def load(cls, folder: Path, predictor: Predictor) -> "BeatAutoencoders | None":
        """None where there were too few beats to fit one."""
        if not (folder / _DESCRIPTION).exists():
            return None
        model = OnStrips(predictor.logits, tuple(read_json(folder / _DESCRIPTION)["leads"]))
        device = predictor.net.device
        drvae, plain = (DRVAE.load(folder / name, model, device) for name in ("drvae", "plain"))
        witness = ECGNet.load(folder / _WITNESS, device) if (folder / _WITNESS).exists() else None
        return cls(model, drvae, plain, PPCA.load(folder / "ppca", model, device), witness)
