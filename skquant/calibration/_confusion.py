"""A correction to a many-class curve, for classifiers that confuse particular classes."""

import copy

import numpy as np
from scipy.optimize import minimize

from skquant._scores.scale import Scale
from skquant._scores.window import find_stretch
from skquant._typing import Array
from skquant.calibration._softmax import SoftmaxCurve, softmax_in_place

_SIZES = np.geomspace(0.05, 3, 12)
EVIDENCE = 2.0  # the log Bayes factor that the correction must show


class ConfusionCurve:
    """``softmax(factor * log odds of curve + scores @ matrix)``, with the matrix shrunken.

    A temperature treats all wrong classes alike. The matrix lets each score speak for or against
    each class, so that verdicts get their own confusion matrix.
    """

    flexibility = 0.0

    def __init__(
        self, curve: SoftmaxCurve, scale: Scale, scores: Array, hits: Array, weights: Array
    ) -> None:
        self.curve, self.scale = copy.copy(curve), scale
        unit, logits, chances = scale.unit(scores), curve.logits(scores), curve(scores)
        # Scores in a narrow band are stretched, to half the spread that verdicts have.
        centers, n_classes = unit.mean(axis=0), unit.shape[1]
        stretch = find_stretch(unit - centers, 0.5 * np.sqrt(n_classes - 1) / n_classes)
        unit = unit + (stretch - 1) * (unit - centers)
        gradient = (unit.T * weights) @ (hits - chances)
        information = (unit.T**2 * weights) @ (chances * (1 - chances))
        # The evidence for each prior size, taking the entries as independent and normal.
        evidence = np.array(
            [
                (gradient**2 / (information + size**-2) - np.log1p(information * size**2)).sum() / 2
                for size in _SIZES
            ]
        )
        self.is_needed = evidence.max() > EVIDENCE
        if self.is_needed:
            penalty = _SIZES[evidence.argmax()] ** -2
            factor, matrix = fit_correction(logits, unit, hits, weights, penalty, information)
            self.matrix = stretch * matrix
            # Kept in the curve's coefficients, the factor and the shift cost nothing per item.
            self.curve.slopes = factor * curve.slopes
            self.curve.biases = factor * curve.biases + (1 - stretch) * centers @ matrix

    def logits(self, scores: Array) -> Array:
        logits = self.curve.logits(scores)
        logits += (self.matrix.T.astype(logits.dtype) @ self.scale.unit(scores).T).T
        return logits

    def __call__(self, scores: Array) -> Array:
        return softmax_in_place(self.logits(scores))


def fit_correction(
    logits: Array, unit: Array, hits: Array, weights: Array, penalty: float, information: Array
) -> tuple[float, Array]:
    """Newton's method costs n_classes**6, so this is L-BFGS, in units of standard errors."""
    errors = np.append(weights.sum(), information + penalty) ** -0.5

    def evaluate(point: Array) -> tuple[float, Array]:
        change, matrix = point[0] * errors[0], (point * errors)[1:].reshape(information.shape)
        chances = softmax_in_place((1 + change) * logits + unit @ matrix)
        excess = (chances - hits) * weights[:, None]
        value = penalty * (matrix**2).sum() / 2 - weights @ np.log(chances[hits] + 1e-300)
        gradient = np.append(np.vdot(excess, logits), unit.T @ excess + penalty * matrix)
        gradient[0] += change
        return value + change**2 / 2, gradient * errors

    options = {"gtol": 1e-4, "ftol": 1e-13, "maxiter": 300}
    start = np.zeros(len(errors))
    found = errors * minimize(evaluate, start, jac=True, method="L-BFGS-B", options=options).x
    return 1 + float(found[0]), found[1:].reshape(information.shape)
