"""Gradient-boosted trees as an ICU predictor."""

from pathlib import Path

from pydantic import Field

from wardflow.config.section import Section
from wardflow.icu.models.predictors.kind import Lesson, Predictor, PredictorKind
from wardflow.icu.results.predictors import TreesSummary


class Trees(Section):
    bags: int | None = Field(None, ge=1, le=100, description="Ensembles that are averaged.")
    rounds: int | None = Field(None, ge=1, description="Trees in each bag.")
    learning_rate: float | None = Field(None, gt=0, le=1, description="Shrinks each tree.")
    leaves: int | None = Field(None, ge=2, le=4096, description="Most leaves in a tree.")
    factors: int = Field(
        0, ge=0, le=128, description="Linear CorEx factors of values, and of masks, to add to the features."
    )


def train(lesson: Lesson, config: Trees, out: Path) -> TreesSummary:
    from wardflow.icu.models.own_features import OwnFeatures
    from wardflow.icu.models.targets import read_training
    from wardflow.icu.models.trees import FACTORS, TreeModel, load_factors, settings_for

    grids, seed = lesson.grids, lesson.seed
    training, _ = read_training(grids)
    if config.factors:
        from wardflow.config.corex import Corex
        from wardflow.icu.models.factors import fit_icu_factors

        # A fit of their own, so that changing the report's factors never retrains the trees.
        fit_icu_factors(grids, Corex(n_factors=config.factors, resamples=2), seed, out / FACTORS)
    own = OwnFeatures.load(lesson.features) if lesson.features else None
    model = TreeModel.fit(
        training, settings_for(training[0].spec.task, config), seed, load_factors(out), own=own
    )
    model.save(out)
    return model.summary()


def load(folder: Path) -> Predictor:
    from wardflow.icu.models.trees import TreeModel

    return TreeModel.load(folder).logits


TREES = PredictorKind(
    name="trees",
    title="Trees",
    description="Gradient-boosted trees. A null takes the value that suits the task.",
    settings=Trees,
    train=train,
    load=load,
    published=("features", "trees", "importance"),
    reads_features=True,
)
