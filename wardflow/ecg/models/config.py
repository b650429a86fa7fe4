"""The ECG predictor, and the DR-VAE that explains it."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from wardflow.config.imported import Imported
from wardflow.config.section import Section

# Those of `waveforms.channels`, which would load numpy whenever settings are read.
_LIMB_LEADS = ("I", "II", "III", "aVR", "aVL", "aVF")
_LEADS = (*_LIMB_LEADS, "V1", "V2", "V3", "V4", "V5", "V6")


class Predictor(Section):
    epochs: int = Field(30, ge=1, description="Passes over the training ECGs, one random window of each.")
    width: int = Field(
        32, ge=4, le=512, description="Channels of the first layer. Later layers grow with it."
    )
    learning_rate: float = Field(0.01, gt=0, le=1, description="The highest rate of the schedule.")
    seeds: int = Field(
        1,
        ge=1,
        le=32,
        description="Networks to train, a core each, and average. Scoring takes as many times as long.",
    )
    lead_sets: tuple[tuple[str, ...], ...] = Field(
        (("II", "V1", "V5"), ("I",)),
        description="Each set gets a network and a calibration of its own, for ECGs that have just these leads.",
    )

    @field_validator("lead_sets")
    @classmethod
    def _in_standard_order(cls, sets: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
        for leads in sets:
            if not leads or not set(leads) <= set(_LEADS):
                raise ValueError(f"each set must name one or more of {', '.join(_LEADS)}")
            if 1 < len(set(leads) & set(_LIMB_LEADS)) < len(_LIMB_LEADS):
                raise ValueError(
                    f"two limb leads give the others, so name one or all of {', '.join(_LIMB_LEADS)}"
                )
        return tuple(dict.fromkeys(tuple(lead for lead in _LEADS if lead in leads) for leads in sets))


class Network(Imported):
    weights: str | None = Field(
        None,
        description="A safetensors file in the workspace. With it the module is calibrated, but not trained.",
    )
    outputs: tuple[str, ...] = Field((), description="With `weights`: the label of each output, in order.")

    @model_validator(mode="after")
    def _weights_are_described(self) -> Self:
        if bool(self.weights) != bool(self.outputs):
            raise ValueError("give both `weights` and `outputs`, which says what each of the logits means")
        if len({name.casefold() for name in self.outputs}) < len(self.outputs):
            raise ValueError("`outputs` names a label twice")
        if self.weights and ((path := PurePosixPath(self.weights)).is_absolute() or ".." in path.parts):
            raise ValueError("`weights` must be a path within the workspace, such as net.safetensors")
        return self

    def data_files(self) -> tuple[str, ...]:
        return (self.weights,) if self.weights else ()


class Drvae(Section):
    latents: int = Field(32, ge=1, le=256, description="Numbers that describe a beat and its rhythm.")
    penalty: Literal["logit", "kl"] = Field(
        "logit", description="What a reconstruction must keep: logit, or kl, which ignores confident cases."
    )
    betas: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (30, 80, 160), description="Weights of the penalty to try, beside the plain VAE."
    )
    generative_allowance: float = Field(
        0.1, ge=0, description="Share by which the chosen model's waveform error may pass the plain VAE's."
    )
    epochs: int | None = Field(
        None,
        ge=1,
        description="Passes over the training beats, for each beta. null: 10 for few beats, 6 for many.",
    )
    max_beats: int = Field(6000, ge=50, description="A larger archive is sampled down to this many ECGs.")
    morphs: int = Field(6, ge=0, description="Labels to morph in the report, the most common first.")


class Compute(Section):
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N. auto uses a GPU if there is one.")
    threads: int = Field(
        1, ge=1, le=256, description="CPU threads. Weights repeat exactly at an equal count."
    )


class EcgModels(Section):
    predictor: Predictor = Field(Predictor(), description="A convolutional network with one risk per label.")
    network: Network = Field(
        Network(),
        description="A torch module, or a function that makes one, in place of the built-in network.",
    )
    drvae: Drvae = Field(
        Drvae(), description="The generative model whose morphs show what the predictor sees."
    )
    compute: Compute = Field(Compute(), description="Where the predictor and the DR-VAE train.")
