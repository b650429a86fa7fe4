"""A user's own classifier as an ICU predictor."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from wardflow.config.imported import Imported
from wardflow.icu.models.predictors.kind import Lesson, Predictor, PredictorKind
from wardflow.icu.results.predictors import ClassifierSummary


class Classifier(Imported):
    inputs: Literal["auto", "raw", "filled"] = Field(
        "auto",
        description="raw: features in their units, NaN where unknown. filled: standardised, 0 where unknown, with "
        "masks. auto: raw if the estimator's tags allow NaN.",
    )
    may_keep_rows: bool = Field(
        False, description="Accept a model that stores training patients' rows, as nearest neighbours do."
    )


def train(lesson: Lesson, config: Classifier, out: Path, *, trial: bool = False) -> ClassifierSummary:
    from wardflow.core.own_code.sources import OwnCode
    from wardflow.icu.models.own_classifier import OwnClassifier
    from wardflow.icu.models.own_features import OwnFeatures
    from wardflow.icu.models.targets import read_training

    code, (training, _) = OwnCode.gather(lesson.root, config, "icu.classifier"), read_training(lesson.grids)
    features = OwnFeatures.load(lesson.features) if lesson.features else None
    return OwnClassifier.train(code, config, training, features, lesson.seed, out, trial=trial)


def load(folder: Path) -> Predictor:
    from wardflow.icu.models.own_classifier import OwnClassifier

    return OwnClassifier.load(folder).logits


CLASSIFIER = PredictorKind(
    name="classifier",
    title="Own classifier",
    description="A further candidate: a class in the style of scikit-learn, or a function that makes an estimator.",
    settings=Classifier,
    train=train,
    load=load,
    published=("features",),
    reads_features=True,
    is_wanted=lambda config: config.import_path is not None,
)
