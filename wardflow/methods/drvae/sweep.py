"""The sweep over beta, and the choice among its models."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from numpy.typing import ArrayLike

from wardflow.methods.drvae.base import Errors
from wardflow.methods.drvae.estimator import DRVAE

Mapper = Callable[[Callable[[float], DRVAE], Iterable[float]], Iterator[DRVAE]]


def sweep(
    template: DRVAE,
    betas: Sequence[float],
    X: ArrayLike,
    X_validation: ArrayLike,
    each: Mapper = map,
    *,
    corrections: int = 3,
    start: DRVAE | None = None,
) -> Iterator[DRVAE]:
    """One model per beta, in rising order, beginning with the plain VAE whether or not 0 is listed.

    A step without the penalty is cheap, so all of them start from one plain VAE. Each, that for beta = 0
    too, then trains equally long, and its encoder reads by how much that first VAE misses the logits.

    Args:
        each: may fit the betas in other processes.
        corrections: how often each fitted model encodes an example again, told by how much its own
            reconstruction missed the logits. Each costs a pass through the classifier, but none in training.
        start: the result of `starting_vae`, if it is at hand.
    """
    if corrections < 0:
        raise ValueError(f"corrections must be 0 or more, not {corrections}.")
    first = starting_vae(template, X, X_validation) if start is None else start

    def fit(beta: float) -> DRVAE:
        fitted = copy.copy(first).set_params(beta=beta, epochs=template.epochs, warm_start=True)
        fitted.autoencoder_, fitted.reference_ = copy.deepcopy(first.autoencoder_), first.autoencoder_
        fitted.corrections_ = corrections
        return fitted.fit(X, X_validation=X_validation).set_params(warm_start=template.warm_start)

    return each(fit, sorted({0.0, *betas}))


def starting_vae(template: DRVAE, X: ArrayLike, X_validation: ArrayLike) -> DRVAE:
    """The plain VAE from which every model of a sweep goes on."""
    start = DRVAE(**template.get_params(deep=False) | {"beta": 0.0, "epochs": 2 * template.epochs})
    return start.fit(X, X_validation=X_validation)


def choose_beta(errors: Mapping[float, Errors], generative_allowance: float) -> float:
    """The beta that keeps the classifier's output best, of those that reconstruct nearly as well as beta = 0.

    >>> errors = {0: Errors(1.0, 0.9, 3), 10: Errors(1.05, 0.2, 2), 100: Errors(1.3, 0.1, 1)}
    >>> choose_beta(errors, generative_allowance=0.1)
    10
    """
    ceiling = errors[0].generative * (1 + generative_allowance)
    return min((b for b in errors if errors[b].generative <= ceiling), key=lambda b: errors[b].discriminative)
