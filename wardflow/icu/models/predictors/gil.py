"""An LSTM trained by gradient importance learning (GIL) as an ICU predictor."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from wardflow.config.section import Section
from wardflow.icu.models.predictors.kind import Lesson, Predictor, PredictorKind
from wardflow.icu.results.predictors import GilSummary


class Gil(Section):
    variant: Literal["gil", "gil-ddpg", "gil-d", "gil-h"] = Field(
        "gil",
        description="How importance is found: gil (exact slope), gil-ddpg (actor and critic), "
        "gil-d (also rewards separating the classes) or gil-h (the mask).",
    )
    hidden_units: int = Field(64, ge=1, le=4096, description="Size of the LSTM.")
    epochs: int = Field(16, ge=1, description="Most passes over the stays. Validation picks the checkpoint.")
    learning_rate: float = Field(0.003, gt=0, le=1, description="AdamW's rate for the LSTM.")
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N. auto uses a GPU if there is one.")


def train(lesson: Lesson, config: Gil, out: Path) -> GilSummary:
    from wardflow.icu.models.gil import GilModel
    from wardflow.icu.models.targets import read_training

    training, validation = read_training(lesson.grids)
    model = GilModel.fit(training, validation, config, lesson.seed)
    model.save(out)
    return model.summary(training[0].spec)


def load(folder: Path) -> Predictor:
    from wardflow.icu.models.gil import GilModel

    return GilModel.load(folder).logits


GIL = PredictorKind(
    name="gil",
    title="GIL",
    description="An LSTM trained by gradient importance learning.",
    settings=Gil,
    train=train,
    load=load,
    published=("validation_losses", "best_epoch", "importance", "importance_by_seed"),
)
