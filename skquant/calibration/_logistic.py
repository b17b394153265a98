"""Penalized logistic regression, and the parametric curves built on it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from skquant._scores.scale import Scale
from skquant._solvers import minimize_newton
from skquant._typing import Array
from skquant.calibration._base import ColumnCalibrator, Curve

# Only keeps coefficients finite for separable labels; a real penalty would bias the share.
TINY_PENALTY = 1e-6


def fit_logistic(
    design: Array,
    hits: Array,
    trials: Array,
    penalty: Array,
    start: Array | None = None,
    tolerance: float = 1e-9,
    center: Array | float = 0.0,
) -> tuple[Array, Array]:
    """Fit ``hits`` out of ``trials`` under normal priors of precision ``penalty`` at ``center``.

    Returns the coefficients and the Hessian of the negative log posterior.
    """
    prior = np.diag(penalty)

    def evaluate(coefficients: Array) -> tuple[float, Array, Array]:
        logits = design @ coefficients
        chance = expit(logits)
        expected, away = trials * chance, coefficients - center
        pull = penalty * away
        value = trials @ np.logaddexp(0, logits) - hits @ logits + pull @ away / 2
        hessian = (design.T * (expected * (1 - chance) + 1e-14)) @ design + prior
        return value, (expected - hits) @ design + pull, hessian

    return minimize_newton(evaluate, np.zeros(len(penalty)) if start is None else start, tolerance)


def prior_size(
    coefficients: Array, hessian: Array, n_fixed: int, size: float, sizes: Array
) -> float:
    """The prior standard deviation that the data supports for all but the first coefficients.

    ``coefficients`` and ``hessian`` are from a fit whose prior had standard deviation ``size``.
    The result is the geometric mean of ``sizes``, weighted by their evidence under a normal
    approximation to the likelihood and by a log-normal prior around 1.
    """
    fixed, rest = slice(n_fixed), slice(n_fixed, None)
    explained = hessian[rest, fixed] @ np.linalg.solve(hessian[fixed, fixed], hessian[fixed, rest])
    precision, directions = np.linalg.eigh(hessian[rest, rest] - explained)
    signal = precision * (coefficients[rest] @ directions)
    variance = sizes[:, None] ** 2
    spread = 1 + variance * np.maximum(precision - size**-2, 0)
    evidence = (signal**2 * variance / spread - np.log(spread)).sum(axis=1) / 2
    evidence -= (np.log(sizes) / 0.9) ** 2 / 2
    chance = np.exp(evidence - evidence.max())
    return float(np.exp(chance @ np.log(sizes) / chance.sum()))


class _LogisticCurve:
    flexibility = 1.0

    def __init__(self, design: Callable[[Array], Array], scores: Array, hits: Array, w: Array):
        self.design = design
        terms = design(scores)
        penalty = np.full(terms.shape[1], TINY_PENALTY * w.mean())
        self.coefficients = fit_logistic(terms, hits * w, w, penalty)[0]

    def __call__(self, scores: Array) -> Array:
        return expit(self.design(scores) @ self.coefficients)


def _platt_terms(scale: Scale, scores: Array) -> Array:
    return np.array([np.ones(len(scores)), 10 * scale.linear(scores)]).T


def _beta_terms(scale: Scale, scores: Array) -> Array:
    logits = scale.logits(scores)
    return np.array([np.ones(len(scores)), np.logaddexp(0, -logits), np.logaddexp(0, logits)]).T


class PlattCalibrator(ColumnCalibrator):
    """``expit(w * score + b)``, by unpenalized maximum likelihood (Platt, 1999).

    The curve is rigid: where it fits badly, stable-density estimates can be far off.
    """

    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        return _LogisticCurve(partial(_platt_terms, scale), scores, hits, weights)


class BetaCalibrator(ColumnCalibrator):
    """``expit(a * log(score) - b * log(1 - score) + c)`` (Kull, Silva Filho and Flach, 2017).

    Exact when each class's scores follow a beta distribution.
    """

    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        return _LogisticCurve(partial(_beta_terms, scale), scores, hits, weights)
