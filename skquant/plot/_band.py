"""A pointwise band for a calibration curve that does not trust the curve's shape."""

import numpy as np
from scipy.special import expit, logit
from scipy.stats import beta

from skquant._scores.scale import Scale
from skquant._typing import Array
from skquant.calibration._base import Curve


def exact_bounds(share: Array, size: Array, confidence_level: float) -> tuple[Array, Array]:
    """Clopper and Pearson's interval for a share among an effective number of labels."""
    tail, hits = (1 - confidence_level) / 2, share.clip(0, 1) * size
    misses = size - hits
    return beta.ppf(tail, hits + 1e-9, misses + 1), beta.isf(tail, hits + 1, misses + 1e-9)


def curve_band(
    scale: Scale,
    labeled: tuple[Array, Array, Array],
    guide: Curve,
    grid: Array,
    confidence_level: float,
    cluster_effect: float,
) -> tuple[Array, Array]:
    """Bounds on the chance of a hit at each ``grid`` score, from the labels near it.

    ``labeled`` holds the scores, hits and weights. The flexible ``guide`` supplies only the step
    from the neighborhood's mean to the score itself, so a badly fitted curve leaves its band.
    """
    scores, hits, weights = labeled
    values, codes, counts = np.unique(scores, return_inverse=True, return_counts=True)
    mass, squares, positives = (
        np.bincount(codes, w) for w in (weights, weights**2, weights * hits)
    )
    ranks = (counts.cumsum() - counts / 2) / len(scores)

    def position(at: Array) -> Array:
        # Near in rank and near in score, so that a gap in the labels widens the band.
        return (np.interp(at, values, ranks) + scale.linear(at)) / 2

    # A rare class shows less of the curve than the number of labels suggests.
    informative = min(len(scores), 5 * min(hits.sum(), len(hits) - hits.sum()) + 10)
    places, reach, chances = position(values), 0.7 * informative ** (-1 / 3), guide(values)
    sums = np.empty((len(grid), 4))
    for row, place in enumerate(position(grid)):
        near = slice(*places.searchsorted([place - reach, place + reach]))
        kernel = 1 - ((places[near] - place) / reach) ** 2
        local = kernel * mass[near]
        sums[row] = (
            local.sum(),
            kernel**2 @ squares[near],
            kernel @ positives[near],
            local @ chances[near],
        )
    total, square, positive, expected = sums.T
    total, size = total + 1e-300, total**2 / (square + 1e-300) / cluster_effect
    low, high = exact_bounds(positive / total, size, confidence_level)
    step = _log_odds(guide(grid)) - _log_odds(expected / total)
    # Where the labels all agree, the guide's slope is a guess: let it only widen the band.
    trust = np.minimum(size * np.minimum(positive, total - positive) / total / 3, 1)
    low = expit(logit(low) + np.minimum(step, step * trust))
    return low, expit(logit(high) + np.maximum(step, step * trust))


def _log_odds(chances: Array) -> Array:
    return logit(chances.clip(1e-6, 1 - 1e-6))
