"""Try the user's features and classifier on training patients, before anything is trained in earnest."""

from pathlib import Path

from wardflow.config.imported import Imported
from wardflow.config.section import Section
from wardflow.core.own_code.sources import OwnCode
from wardflow.icu.models.own_features import OwnFeatures
from wardflow.icu.models.predictors import classifier
from wardflow.icu.models.predictors.kind import Lesson
from wardflow.icu.models.targets import read_training


def try_features(lesson: Lesson, config: Imported, out: Path) -> None:
    """Leave the function in `out`, for the predictors that read it."""
    code, (training, _) = OwnCode.gather(lesson.root, config, "icu.features"), read_training(lesson.grids)
    OwnFeatures.tried_on(code, training, lesson.seed).save(out)


def try_classifier(lesson: Lesson, icu: Section, scratch: Path) -> None:
    if (config := classifier.CLASSIFIER.settings_in(icu)).import_path:
        classifier.train(lesson, config, scratch, trial=True)
