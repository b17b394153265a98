"""Curves that are label shares over ranges of the score."""

from functools import partial
from typing import cast

import numpy as np
from sklearn.isotonic import IsotonicRegression

from skquant._scores.features import Above, EqualBins, Features
from skquant._scores.scale import Scale
from skquant._scores.window import Window
from skquant._typing import Array
from skquant._validation import check_between, check_integer
from skquant.calibration._base import ColumnCalibrator, Curve


class IsotonicCalibrator(ColumnCalibrator):
    """The monotone curve nearest the labels, rising or falling, and flat beyond their range."""

    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        # scikit-learn merges scores closer than 1e-15, which ranks avoid.
        distinct, ranks = np.unique(scores, return_inverse=True)
        rising = bool(np.cov(ranks, hits, aweights=weights, ddof=0)[0, 1] >= 0)
        model = IsotonicRegression(increasing=rising).fit(ranks.astype(float), hits, weights)
        corners = distinct[model.X_thresholds_.astype(np.intp)]
        return cast(Curve, partial(np.interp, xp=corners, fp=model.y_thresholds_))


class BinningCalibrator(ColumnCalibrator):
    """The share of each class in equally wide bins of the score.

    Parameters
    ----------
    n_bins : int, default=10
        A bin without labels takes its value from its neighbors.
    """

    def __init__(self, n_bins: int = 10) -> None:
        self.n_bins = n_bins

    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        bins = EqualBins(Window(scale), check_integer(self.n_bins, "n_bins", 1, 10_000))
        return _Steps(bins, scores, hits, weights)


class StepCalibrator(ColumnCalibrator):
    """Two levels: the label share at or below a threshold, and above it (Wu and Resnick, 2024).

    Parameters
    ----------
    threshold : float, optional
        By default 0.5 for probabilities, and the middle of the labeled range for other scores.
    """

    def __init__(self, threshold: float | None = None) -> None:
        self.threshold = threshold

    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        threshold = (scale.low + scale.high) / 2 if self.threshold is None else self.threshold
        return _Steps(Above(check_between(threshold, "threshold")), scores, hits, weights)


class _Steps:
    def __init__(self, bins: Features, scores: Array, hits: Array, weights: Array) -> None:
        self.bins = bins
        positives, totals = bins.by_class(scores, np.array([hits * weights, weights]).T)[0].T
        filled = np.flatnonzero(totals)
        self.levels = np.interp(np.arange(len(totals)), filled, positives[filled] / totals[filled])
        self.flexibility = max(len(filled) - 2, 0)

    def __call__(self, scores: Array) -> Array:
        return self.bins.matrix(scores) @ self.levels
