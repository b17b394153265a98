"""The default two-class curve: a logistic line plus a smooth bend, sized by the evidence."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from skquant._scores.scale import Scale
from skquant._typing import Array
from skquant.calibration._logistic import fit_logistic, prior_size

_SLOTS = 160  # labels are pooled into about this many runs of neighboring scores
_BEND_SIZES = np.geomspace(0.02, 30, 24)
_MARGIN = 1.5  # how far past the labeled range, in log odds, the curve keeps its slope


class SplineCurve:
    """Log odds that are linear in the score's log odds, plus a bend with a smoothness prior.

    The bend is a cosine series whose coefficients shrink with their frequency, which is a
    smoothing spline in its own eigenbasis. It runs along a blend of the score and its rank, so
    that it can turn both where labels are dense and in the tails.
    """

    def __init__(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> None:
        self.scale, self.limits = scale, (-np.inf, np.inf)
        order = scores.argsort()
        scores, hits, weights = scores[order], hits[order], weights[order]
        x = self._position(scores)
        # Scores of exactly 0 and 1 go just beyond the others, not to infinity.
        inner = x[(scores > 0) & (scores < 1)] if scale.is_probability else x
        low, high = (inner[0], inner[-1]) if len(inner) else (-1.0, 1.0)
        self.limits = (low - _MARGIN, high + _MARGIN)
        pools = _pool(x.clip(*self.limits), hits, weights)
        logits, self.flexibility = _fit(pools, scale.is_probability)
        step = _MARGIN * (logits[-1] - logits[0]) / (np.ptp(pools.x) or 1)
        self.nodes = np.concatenate([[pools.x[0] - _MARGIN], pools.x, [pools.x[-1] + _MARGIN]])
        self.logits = np.concatenate([[logits[0] - step], logits, [logits[-1] + step]])

    def _position(self, scores: Array) -> Array:
        x = self.scale.logits(scores)
        if not self.scale.is_probability:
            x = 6 * np.arcsinh(x / 6)  # one far margin must not set the slope
        return x.clip(*self.limits)

    def __call__(self, scores: Array) -> Array:
        return expit(np.interp(self._position(scores), self.nodes, self.logits))


class _Pools(NamedTuple):
    x: Array
    along: Array  # from 0 to 1
    positives: Array
    trials: Array
    is_tie: Array  # a single score that many labels share


def _pool(x: Array, hits: Array, weights: Array) -> _Pools:
    starts = np.flatnonzero(np.append(True, x[1:] != x[:-1]))
    values = x[starts]
    positives, trials = np.add.reduceat(hits * weights, starts), np.add.reduceat(weights, starts)
    rank = (trials.cumsum() - trials / 2) / trials.sum()
    along = (rank + (values - values[0]) / (np.ptp(values) or 1)) / 2
    is_tie = (trials >= 0.03 * trials.sum()) & (np.diff(starts, append=len(x)) >= 5)
    slot = (along * _SLOTS).astype(np.intp)
    starts = np.flatnonzero(np.append(True, (slot[1:] != slot[:-1]) | is_tie[1:] | is_tie[:-1]))
    sums = np.add.reduceat([values * trials, along * trials, positives, trials], starts, axis=1)
    return _Pools(sums[0] / sums[3], sums[1] / sums[3], sums[2], sums[3], is_tie[starts])


def _fit(pools: _Pools, is_probability: bool) -> tuple[Array, float]:
    """The log odds at each pool, and the bend's effective number of parameters."""
    x, along, positives, trials, is_tie = pools
    n_labels = trials.sum()
    share = positives.sum() / n_labels
    centered = x - trials @ x / n_labels
    spread = np.sqrt(trials @ centered**2 / n_labels) or 1.0
    frequency = np.arange(1, int(min(8 + 1.2 * n_labels ** (1 / 3), 64)))
    waves = np.cos(np.pi * along[:, None] * frequency) / frequency**1.5
    ties = np.arange(len(x))[:, None] == np.flatnonzero(is_tie)
    design = np.column_stack([np.ones(len(x)), centered / spread, waves, ties])
    # The level is free, so the curve's mean is the labels' mean. The slope has a Cauchy prior,
    # which for probabilities moves to the identity's, or its mirror, as the labels' trend
    # reaches three standard errors.
    center, slope_size = np.zeros(design.shape[1]), 4.0
    if len(x) <= 2:
        slope_size = 30.0  # two verdicts get their own label shares
    elif is_probability:
        trend = positives @ centered / (spread * np.sqrt(n_labels * share * (1 - share)))
        center[1], slope_size = spread * np.clip(trend / 3, -1, 1) ** 3, max(0.3 * spread, 0.75)
    penalty = np.append([0, slope_size**-2], np.ones(design.shape[1] - 2))
    fit = partial(fit_logistic, design, positives, trials, center=center)
    coefficients = np.zeros(len(penalty))
    coefficients[0] = logit(share)
    for _ in range(2):
        coefficients, hessian = fit(penalty, coefficients, 1e-4)
        penalty[2:] = prior_size(coefficients, hessian, 2, penalty[2] ** -0.5, _BEND_SIZES) ** -2
        penalty[1] = 2 / (slope_size**2 + (coefficients[1] - center[1]) ** 2)
    coefficients, hessian = fit(penalty, coefficients)
    return design @ coefficients, float((1 - penalty * np.linalg.inv(hessian).diagonal())[2:].sum())
