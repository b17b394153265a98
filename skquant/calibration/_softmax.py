"""Curves that rescale all score columns at once: temperature, class biases, and their kin."""

from collections.abc import Callable
from functools import partial

import numpy as np

from skquant._scores.labels import Labels
from skquant._scores.scale import Scale
from skquant._scores.window import find_stretch
from skquant._solvers import minimize_newton
from skquant._typing import Array
from skquant._validation import check_between
from skquant.calibration._base import BaseCalibrator, Constant, Curve
from skquant.calibration._logistic import TINY_PENALTY, prior_size

_BIAS_SIZES = np.geomspace(0.02, 10, 24)


class SoftmaxCurve:
    """``softmax(sum_j a_j * term_j(scores) + b)``, with the class biases ``b`` shrunken.

    ``bias_size`` is their prior standard deviation: 0 drops them, and None lets the evidence
    choose. ``terms`` maps scores to an array (n_terms, n_classes, n_items).
    """

    flexibility = 0.0

    def __init__(
        self,
        terms: Callable[[Array], Array],
        scores: Array,
        codes: Array,
        weights: Array,
        term_penalty: Array,
        bias_size: float | None,
    ) -> None:
        self.terms = terms
        design = terms(scores).transpose(0, 2, 1).copy()
        n_terms, _, n_classes = design.shape
        # Scores in a narrow band, such as AdaBoost's, would need slopes and biases far beyond the
        # priors. They are fitted stretched around each class's mean, which the biases absorb.
        # With a given bias size that would change the model, so the center is then zero.
        centers = design.mean(axis=1, keepdims=True) * (bias_size is None)
        stretch = find_stretch(design[0] - centers[0], 1)
        design += (stretch - 1) * (design - centers)
        fit = partial(_fit_softmax, design, np.eye(n_classes)[codes], weights)
        size = 1.0 if bias_size is None else max(bias_size, 1e-8)
        penalty = np.append(term_penalty, np.full(n_classes, size**-2))
        coefficients, hessian = fit(penalty, np.zeros(len(penalty)))
        if bias_size is None:
            size = prior_size(coefficients, hessian, n_terms, size, _BIAS_SIZES)
            penalty[n_terms:] = size**-2
            coefficients = fit(penalty, coefficients)[0]
        slopes, biases = coefficients[:n_terms], coefficients[n_terms:]
        self.slopes, self.biases = stretch * slopes, biases - (stretch - 1) * slopes @ centers[:, 0]

    def logits(self, scores: Array) -> Array:
        terms = self.terms(scores)
        logits = np.dot(self.slopes.astype(terms.dtype), terms.reshape(len(terms), -1))
        logits = logits.reshape(terms.shape[1:])
        logits += self.biases.astype(terms.dtype)[:, None]
        return logits.T

    def __call__(self, scores: Array) -> Array:
        rows = softmax_in_place(self.logits(scores))
        return rows[:, 1] if scores.ndim == 1 else rows


def softmax_in_place(logits: Array) -> Array:
    """Row maxima are slow, so they are taken only when one shift cannot serve."""
    top = logits.max()
    is_narrow = top - logits.min() < -0.9 * np.log(np.finfo(logits.dtype).tiny)
    logits -= top if is_narrow else logits.max(axis=1, keepdims=True)
    rows = np.exp(logits, out=logits)
    rows *= 1 / (rows @ np.ones(rows.shape[1], rows.dtype))[:, None]
    return rows


def _fit_softmax(
    design: Array, hits: Array, weights: Array, penalty: Array, start: Array
) -> tuple[Array, Array]:
    n_terms = len(design)
    flat = design.reshape(n_terms, -1)
    weighted_hits = hits * weights[:, None]
    observed = np.append(flat @ weighted_hits.ravel(), weighted_hits.sum(axis=0))
    is_hit = hits > 0

    def evaluate(coefficients: Array) -> tuple[float, Array, Array]:
        chance = softmax_in_place(
            (coefficients[:n_terms] @ flat).reshape(hits.shape) + coefficients[n_terms:]
        )
        pull = penalty * coefficients
        value = pull @ coefficients / 2 - weights @ np.log(chance[is_hit] + 1e-300)
        tilted = design * chance
        means = np.column_stack([(tilted @ np.ones(hits.shape[1])).T, chance])
        second = np.diag(np.append(np.zeros(n_terms), weights @ chance))
        tilted *= weights[:, None]
        second[:n_terms, :n_terms] = tilted.reshape(n_terms, -1) @ flat.T
        second[:n_terms, n_terms:] = tilted.sum(axis=1)
        second[n_terms:, :n_terms] = second[:n_terms, n_terms:].T
        hessian = second - (means.T * weights) @ means + np.diag(penalty)
        return value, weights @ means - observed + pull, hessian

    return minimize_newton(evaluate, start)


def _logit_term(scale: Scale, floor: float, scores: Array) -> Array:
    if scores.ndim == 2:
        logs = scale.logits(scores)
        logs = np.maximum(logs, float(np.log(floor))) if scale.is_probability else logs
        return logs.T[None]
    logits = scale.logits(scores) if scale.is_probability else scale.fenced(scores) / scale.spread
    limit = -np.log(floor) if scale.is_probability else np.inf
    return np.array([[np.zeros(len(scores)), logits.clip(-limit, limit)]])


class TemperatureCalibrator(BaseCalibrator):
    """``softmax(log(scores) / T)`` with one temperature ``T`` (Guo et al., 2017).

    Parameters
    ----------
    floor : float, default=1e-6
        Smaller probabilities, such as a forest's zeros, are raised to this before the logarithm.
    """

    bias_size: float | None = 0.0

    def __init__(self, floor: float = 1e-6) -> None:
        self.floor = floor

    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        if labels.codes.min() == labels.codes.max():
            return Constant.of(labels)
        terms = partial(_logit_term, scale, check_between(self.floor, "floor", 0, 0.5))
        if self.bias_size not in (0, None):
            check_between(self.bias_size, "bias_size", 0)
        penalty = np.array([TINY_PENALTY])
        return SoftmaxCurve(terms, scores, labels.codes, weights, penalty, self.bias_size)


class BiasedTemperatureCalibrator(TemperatureCalibrator):
    """Temperature plus a bias for each class: BCTS (Alexandari, Kundaje and Shrikumar, 2020).

    Parameters
    ----------
    floor : float, default=1e-6
        Smaller probabilities are raised to this before the logarithm.
    bias_size : float, optional
        The biases' prior standard deviation. By default the labels choose it; a large value,
        such as 1000, gives the unshrunken original.
    """

    def __init__(self, floor: float = 1e-6, bias_size: float | None = None) -> None:
        self.floor = floor
        self.bias_size = bias_size
