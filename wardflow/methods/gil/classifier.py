"""GIL as a scikit-learn classifier."""

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, InstanceOf, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from wardflow.core.progress import progress
from wardflow.methods.gil.batches import gather, scoring_batches
from wardflow.methods.gil.cases import (
    Array,
    Cases,
    Targets,
    case_classes,
    counted_lengths,
    hold_out,
    is_sequences,
    read_sequences,
    read_targets,
    take,
    with_nan,
)
from wardflow.methods.gil.encoding import COLUMNS_PER_VARIABLE, Encoded, Scaler, doubts, encode
from wardflow.methods.gil.policy import TABLE_POLICY, PolicySettings
from wardflow.methods.gil.predictors import LSTM, MLP, Predictor
from wardflow.methods.gil.step import StepSettings, Variant
from wardflow.methods.gil.training import Schedule, repeat_importance, train
from wardflow.methods.parameters import RandomState, TwoOrMore, check_parameters
from wardflow.methods.torch_support import choose_device, cpu_threads, load_model, save_model, seeded

KIND = "gil"
FORMAT_VERSION = 1

# What a parameter left at None becomes.
DEFAULTS: dict[str, dict[str, Any]] = {
    "lstm": {"inputs": "history", "units": (64,), "max_epochs": 16, "patience": 2},
    "mlp": {"inputs": "values", "units": (128, 128), "max_epochs": 60, "patience": 8},
}


@dataclass(frozen=True)
class Design:
    """All that scoring depends on, fixed at fit, so that new parameters or defaults cannot change a model."""

    architecture: str
    inputs: str
    placeholder: float
    time_column: int | None
    units: tuple[int, ...]


class GILClassifier(ClassifierMixin, BaseEstimator):
    """Gradient importance learning (Gao et al., ICLR 2022): a classifier for inputs with NaN.

    X is a 2-D array (an MLP), or a 3-D array or a list of [steps, variables] arrays (an LSTM). Give raw
    values: scaling is fitted inside. While it trains, a policy weighs each entry's share in the gradient of
    the first layer's input weights. Prediction needs no policy.

    Parameters
    ----------
    variant : "gil" (the actor climbs the exact slope of the next batch's loss), "gil-ddpg" (it climbs a
        critic, as in the paper), "gil-d" (that, with class separation in the reward), "gil-h" (importance
        is the mask), or the controls "plain" (importance 1) and "random".
    inputs : what the predictor reads. "values", as in the paper; "masks" adds the masks; "history" carries
        values forward and adds the masks and the time since each was measured. None means "history" for
        sequences and "values" for tables.
    placeholder : the scaled value that stands for a missing one.
    scaling : "quantile" (normal scores), "standard" (z-scores clipped at 4) or "none" (values as given).
    time_column : the variable that holds each row's time, for sequences at raw times. None counts steps.
    units : hidden layer sizes. None means (64,) for the LSTM and (128, 128) for the MLP.
    dropout, learning_rate, weight_decay, batch_size : of the predictor, which AdamW trains.
    max_epochs, patience : training stops once `patience` epochs lower the validation loss by under 0.5%.
    validation_fraction : the share held out when `fit` gets no validation data.
    policy : the `PolicySettings` by which importance is learned.
    importance_repeats : how many short further starts, with other seeds, check the importance.
    device : "auto" uses a GPU when there is one.
    random_state : the same seed and data give the same model.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_ : as in scikit-learn.
    design_ : the architecture, "mlp" or "lstm", with the inputs and sizes that it was fitted with.
    validation_losses_, best_epoch_ : the loss after each epoch, and the one kept, counted from 1.
    importance_observed_, importance_missing_ : each variable's mean importance over training entries where
        it was observed, and where it was missing. NaN where it has no such entry.
    repeated_importance_ : [importance_repeats, 2, variables], the same two for each further start.
    """

    def __init__(
        self,
        variant: Variant = "gil",
        *,
        inputs: Literal["values", "masks", "history"] | None = None,
        placeholder: float = 0.0,
        scaling: Literal["quantile", "standard", "none"] = "quantile",
        time_column: NonNegativeInt | None = None,
        units: PositiveInt | tuple[PositiveInt, ...] | None = None,
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1,
        learning_rate: PositiveFloat = 3e-3,
        weight_decay: NonNegativeFloat = 0.1,
        batch_size: TwoOrMore = 128,
        max_epochs: PositiveInt | None = None,
        patience: PositiveInt | None = None,
        validation_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.15,
        policy: InstanceOf[PolicySettings] | None = None,
        importance_repeats: NonNegativeInt = 0,
        device: str | None = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.variant = variant
        self.inputs = inputs
        self.placeholder = placeholder
        self.scaling = scaling
        self.time_column = time_column
        self.units = units
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.policy = policy
        self.importance_repeats = importance_repeats
        self.device = device
        self.random_state = random_state

    @cpu_threads(1)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        groups: Any = None,
        variable_names: Sequence[str] | None = None,
    ) -> Self:
        """Train, and keep the epoch with the lowest weighted cross-entropy on the validation data.

        `y` has a label for each case or, for sequences, an array for each with a label per step, where -1 is
        ignored. `sample_weight` is per case, or per step when `y` is. Without `X_val` and `y_val`, part of X
        is held out, and cases with equal `groups` (a patient's stays) stay on one side. Progress lines use
        `variable_names`, one for each column, or else a data frame's column names.
        """
        check_parameters(self, GILClassifier)
        if (X_val is None) != (y_val is None):
            raise ValueError("Give both X_val and y_val, or neither.")
        self.__dict__.pop("predictor_", None)
        device = choose_device(self.device)
        source = (
            np.random.RandomState() if self.random_state is None else check_random_state(self.random_state)
        )
        seed = int(source.randint(2**31 - 1))
        rng = np.random.default_rng(seed)
        self.design_ = self._design("lstm" if is_sequences(X) else "mlp")
        cases = self._read(X, reset=True)
        names = self._names(variable_names)
        targets, self.classes_ = read_targets(y, sample_weight, cases.lengths, self._on_sequences)
        if len(self.classes_) < 2:
            raise ValueError("The training labels hold one class only. GIL needs cases of at least two.")
        if X_val is None:
            training, validation = self._hold_out(cases, targets, groups, rng)
        else:
            training = take(cases, targets, counted_lengths(cases.lengths, targets))
            validation = self._read_validation(X_val, y_val, sample_weight_val)
        self._fit_scaler(training[0])
        for doubt, columns in doubts(training[0].rows, self.scaling).items():
            if columns.any():
                progress(f"Warning: GIL {doubt}: {', '.join(names[columns])}")
        encoded = [(self._encode(cases), targets) for cases, targets in (training, validation)]
        del cases, training, validation
        limits = DEFAULTS[self.design_.architecture]
        epochs, patience = self.max_epochs or limits["max_epochs"], self.patience or limits["patience"]
        schedule = Schedule(self.batch_size, epochs, patience)
        settings = self._step_settings()
        with seeded(seed, device):
            predictor = self._new_predictor().to(device)
            trained = train(predictor, encoded[0], encoded[1], settings, schedule, rng)
            repeats = [
                repeat_importance(
                    self._new_predictor().to(device), encoded[0], settings, schedule, trained, rng
                )
                for _ in range(self.importance_repeats)
            ]
        predictor.zero_grad()
        self._keep(predictor, trained.validation_losses, np.concatenate([trained.importance, *repeats]))
        return self

    def predict(self, X: Any) -> Array:
        """The likeliest class of each case."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> Array:
        """[cases, classes]: the probabilities of each row of a table, or after each sequence's last step."""
        probabilities, lengths = self._probabilities(X)
        return probabilities[np.cumsum(lengths) - 1]

    def predict_step_proba(self, X: Any) -> list[Array]:
        """[steps, classes] for each sequence. A step's probabilities use only that step and earlier ones."""
        probabilities, lengths = self._probabilities(X)
        return np.split(probabilities, np.cumsum(lengths)[:-1])

    def save(self, folder: str | Path) -> None:
        """Write model.json and weights.safetensors, which `load` reads on any device."""
        check_is_fitted(self)
        params = {name: _plain(value) for name, value in self.get_params().items() if name != "device"}
        settings = {
            "params": params,
            "design": asdict(self.design_),
            "classes": _plain(self.classes_),
            "feature_names": _plain(getattr(self, "feature_names_in_", None)),
            "validation_losses": self.validation_losses_,
        }
        importance = [self.importance_observed_, self.importance_missing_, *self.repeated_importance_]
        arrays = asdict(self.scaler_) | {"importance": np.vstack(importance)}
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        save_model(folder, KIND, FORMAT_VERSION, settings, tensors | self.predictor_.state_dict())

    @classmethod
    def load(cls, folder: str | Path, device: str | None = "auto") -> Self:
        settings, tensors = load_model(folder, KIND, FORMAT_VERSION)
        params = _tuples(settings["params"])
        if params["policy"] is not None:
            params["policy"] = PolicySettings(**_tuples(params["policy"]))
        model = cls(**params, device=device)
        model.design_ = Design(**_tuples(settings["design"]))
        model.classes_ = np.array(settings["classes"])
        model.scaler_ = Scaler(tensors.pop("knots").numpy(), tensors.pop("scores").numpy())
        model.n_features_in_ = len(model.scaler_.knots)
        if settings["feature_names"] is not None:
            model.feature_names_in_ = np.array(settings["feature_names"], dtype=object)
        importance = tensors.pop("importance").numpy()
        with seeded(0):
            predictor = model._new_predictor()
        predictor.load_state_dict(tensors)
        model._keep(predictor, settings["validation_losses"], importance)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags

    @property
    def _on_sequences(self) -> bool:
        return self.design_.architecture == "lstm"

    def _design(self, architecture: str) -> Design:
        defaults = DEFAULTS[architecture]
        units = np.atleast_1d(defaults["units"] if self.units is None else self.units).tolist()
        if not units or not all(isinstance(size, int) and size > 0 for size in units):
            raise ValueError("units must hold one or more positive whole numbers.")
        inputs = self.inputs or defaults["inputs"]
        return Design(architecture, inputs, float(self.placeholder), _plain(self.time_column), tuple(units))

    def _step_settings(self) -> StepSettings:
        policy = PolicySettings() if self._on_sequences or self.variant == "gil" else TABLE_POLICY
        return StepSettings(self.variant, self.learning_rate, self.weight_decay, self.policy or policy)

    def _read(self, X: Any, reset: bool = False) -> Cases:
        if not self._on_sequences:
            if is_sequences(X):
                raise ValueError("This model was fitted on a 2-D table, and X holds sequences.")
            rows = validate_data(
                self, with_nan(X), reset=reset, dtype=np.float32, ensure_all_finite="allow-nan"
            )
            return Cases(rows, np.ones(len(rows), dtype=np.int64))
        if not is_sequences(X):
            raise ValueError("This model needs a 3-D array or a non-empty list of [steps, variables] arrays.")
        cases = read_sequences(X)
        validate_data(self, next(iter(X)), reset=reset, skip_check_array=True)
        return cases

    def _read_validation(self, X: Any, y: Any, sample_weight: Any) -> tuple[Cases, Targets]:
        cases = self._read(X)
        return cases, read_targets(y, sample_weight, cases.lengths, self._on_sequences, self.classes_)[0]

    def _hold_out(
        self, cases: Cases, targets: Targets, groups: Any, rng: np.random.Generator
    ) -> tuple[tuple[Cases, Targets], tuple[Cases, Targets]]:
        lengths = counted_lengths(cases.lengths, targets)
        groups = np.arange(len(lengths)) if groups is None else np.asarray(groups)
        if groups.shape != lengths.shape:
            raise ValueError("groups needs one entry for each case.")
        counted = lengths > 0
        held = np.zeros_like(counted)
        classes = case_classes(cases.lengths, targets)
        held[counted] = hold_out(classes[counted], groups[counted], self.validation_fraction, rng)
        training = take(cases, targets, lengths * ~held)
        if not held.any():
            progress("GIL has too few cases to hold any out, so the training loss chooses the checkpoint")
            return training, training
        return training, take(cases, targets, lengths * held)

    def _fit_scaler(self, training: Cases) -> None:
        if len(training.lengths) < 2:
            raise ValueError("GIL needs at least two cases with a label to train on.")
        if np.isnan(training.rows).all():
            raise ValueError("X holds no observed value.")
        self.scaler_ = Scaler.fit(training.rows, self.scaling)

    def _names(self, given: Sequence[str] | None) -> Array:
        positions = [f"column {index}" for index in range(self.n_features_in_)]
        names = np.array(getattr(self, "feature_names_in_", positions) if given is None else given, dtype=str)
        if names.shape != (self.n_features_in_,):
            raise ValueError(
                f"variable_names needs one name for each of the {self.n_features_in_} variables."
            )
        return names

    def _encode(self, cases: Cases) -> Encoded:
        design = self.design_
        return encode(cases, self.scaler_, design.inputs, design.placeholder, design.time_column)

    def _new_predictor(self) -> Predictor:
        width = self.n_features_in_ * COLUMNS_PER_VARIABLE[self.design_.inputs]
        kind = LSTM if self._on_sequences else MLP
        return kind(width, self.design_.units, len(self.classes_), self.dropout)

    def _keep(self, predictor: Predictor, validation_losses: list[float], importance: Array) -> None:
        """`importance` has a row for observed and one for missing entries, and then each repeat's two."""
        self.predictor_ = predictor.cpu().eval()
        self.validation_losses_ = validation_losses
        self.best_epoch_ = int(np.argmin(validation_losses)) + 1
        self.importance_observed_, self.importance_missing_ = importance[:2]
        self.repeated_importance_ = importance[2:].reshape(-1, 2, importance.shape[1])

    @cpu_threads(1)
    @torch.no_grad()
    def _probabilities(self, X: Any) -> tuple[Array, Array]:
        check_is_fitted(self)
        data = self._encode(self._read(X))
        device = choose_device(self.device)
        # In float32 a score would move in its last digits with the shape of its batch.
        predictor = copy.deepcopy(self.predictor_).to(device, torch.float64)
        probabilities = np.empty((len(data.values), len(self.classes_)))
        for cases in scoring_batches(data.lengths):
            batch = gather(data, cases, device, torch.float64)
            valid = batch.valid
            logits = predictor(batch).logits[valid]
            probabilities[batch.rows[valid.cpu().numpy()]] = logits.softmax(-1).cpu().numpy()
        return probabilities, data.lengths


def _plain(value: Any) -> Any:
    """A parameter as JSON can hold it. A generator's state is not worth keeping."""
    if isinstance(value, PolicySettings):
        return asdict(value)
    return None if isinstance(value, np.random.RandomState) else np.asarray(value).tolist()


def _tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
