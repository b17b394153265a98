"""Per-item results that agree with an estimate of the shares."""

import numpy as np

from skquant._solvers import minimize_newton
from skquant._typing import Array


def match_shares(probabilities: Array, shares: Array, weights: Array | None = None) -> Array:
    """Rescale each class's odds until the columns' weighted means are ``shares``.

    At the maximum-likelihood shares this is Bayes' rule under the new prior.
    """
    weights = np.full(len(probabilities), 1.0) if weights is None else weights
    weights = weights / weights.sum()
    if np.abs(weights @ probabilities - shares).max() < 1e-12:
        return probabilities
    present = shares > 0
    # One row for each class, so that every step runs along long vectors.
    chances, wanted = np.maximum(probabilities.T[present], 1e-12, order="C"), shares[present]

    def tilted(tilt: Array) -> tuple[Array, Array]:
        factors = np.exp(tilt - tilt.max())
        norms = factors @ chances
        rows = chances / norms
        rows *= factors[:, None]
        return rows, norms

    def evaluate(tilt: Array) -> tuple[float, Array, Array]:
        rows, norms = tilted(tilt)
        means = rows @ weights
        hessian = np.diag(means + 1e-13) - (rows * weights) @ rows.T + 1 / len(tilt)
        return weights @ np.log(norms) + tilt.max() - wanted @ tilt, means - wanted, hessian

    start = np.log(wanted) - np.log(chances @ weights)
    result = np.zeros(probabilities.shape[::-1])
    result[present] = tilted(minimize_newton(evaluate, start, 1e-13)[0])[0]
    return result.T


def assign_classes(probabilities: Array) -> Array:
    """A class for each item, in the numbers that the columns' sums round to."""
    expected = probabilities.sum(axis=0)
    room = np.floor(expected + 1e-9).astype(np.intp)
    room[(room - expected).argsort()[: len(probabilities) - room.sum()]] += 1
    assigned, waiting = np.empty(len(probabilities), np.intp), np.arange(len(probabilities))
    while len(waiting):
        # Each item asks for its likeliest class with room, and classes take their surest items.
        choices = np.where(room > 0, probabilities[waiting], -1).argmax(axis=1)
        order = np.lexsort((-probabilities[waiting, choices], choices))
        waiting, choices = waiting[order], choices[order]
        is_taken = np.arange(len(choices)) - choices.searchsorted(choices) < room[choices]
        assigned[waiting[is_taken]] = choices[is_taken]
        room -= np.bincount(choices[is_taken], minlength=len(room))
        waiting = waiting[~is_taken]
    return assigned
