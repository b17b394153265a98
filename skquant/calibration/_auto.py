"""The default calibrator."""

from functools import partial

import numpy as np

from skquant._scores.labels import Labels
from skquant._scores.scale import Scale
from skquant._typing import Array
from skquant.calibration._base import ColumnCalibrator, Curve
from skquant.calibration._confusion import ConfusionCurve
from skquant.calibration._kernel import KernelCurve
from skquant.calibration._softmax import SoftmaxCurve
from skquant.calibration._spline import SplineCurve

_FLOORS = (1e-6, 3e-3)


class AutoCalibrator(ColumnCalibrator):
    """A flexible curve whose smoothness the labels choose.

    With two classes it is a logistic line in the score's log odds plus a penalized smooth bend;
    a score that many items share, such as a rating, gets a level of its own. With more classes
    it is a temperature whose floor is learned, plus class biases shrunken as far as the labels
    allow, so that it runs from plain temperature scaling to BCTS. If the labels show that
    particular classes are confused, a shrunken matrix of scores against classes is added. If
    they show any other shape, so is a Gaussian process over the rows of scores.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> scores = rng.uniform(size=20_000)
    >>> curve = AutoCalibrator().fit(scores, rng.uniform(size=20_000) < scores**2)
    >>> curve.predict_proba([0.3, 0.7])[:, 1].round(1)
    array([0.1, 0.5])
    """

    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        if scores.ndim == 1:
            return super()._fit_curve(scale, scores, labels, weights)
        terms = partial(_shape_terms, scale)
        penalty = np.full(len(_FLOORS) + 1, 0.25)
        curve = SoftmaxCurve(terms, scores, labels.codes, weights, penalty, None)
        hits = labels.codes[:, None] == np.arange(scores.shape[1])
        corrected = ConfusionCurve(curve, scale, scores, hits, weights)
        rigid = corrected if corrected.is_needed else curve
        return KernelCurve.around(rigid, scale, scores, hits, weights) or rigid

    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        return SplineCurve(scale, scores, hits, weights)


def _shape_terms(scale: Scale, scores: Array) -> Array:
    """Logarithms over several floors and the score itself, whose blend is a learned shape."""
    unit = scale.unit(scores).T
    terms = np.empty((len(_FLOORS) + 1, *unit.shape), unit.dtype)
    terms[-1] = unit
    for term, floor in zip(terms, _FLOORS, strict=False):
        np.log(np.add(terms[-1], floor, out=term), out=term)
    return terms
