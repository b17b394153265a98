"""What all calibrators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from skquant._scores.labeled import read_labeled
from skquant._scores.labels import Labels
from skquant._scores.scale import Scale, as_columns
from skquant._scores.stream import Reader
from skquant._typing import Array
from skquant._validation import check_same_index, check_scores, check_weights

Curve: TypeAlias = Callable[[Array], Array]


class BaseCalibrator(ClassifierMixin, BaseEstimator, ABC):
    """A scikit-learn classifier from a black box's scores to calibrated probabilities."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the curve.

        Parameters
        ----------
        X : array-like of shape (n,) or (n, n_classes)
            Probabilities, margins or ratings.
        y : array-like of shape (n,)
            True classes.
        sample_weight : array-like of shape (n,), optional
            How many labels each item counts for.
        """
        check_same_index(X=X, y=y, sample_weight=sample_weight)
        reader, scores, labels = read_labeled(X, y, "X")
        weights = np.ones(len(scores))
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(scores), "sample_weight")
        if not weights.any():
            raise ValueError("sample_weight is zero for every item. Pass some positive weight.")
        return self._fit_checked(reader, scores, labels, weights)

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, of shape (n, n_classes), in the order of ``classes_``."""
        check_is_fitted(self)
        scores = self._reader.in_class_order(check_scores(self._reader.scores(X, "X"), "X"))
        return as_columns(self.curve_(self._reader.scale.read(scores, "X")))

    def predict(self, X: Any) -> Array:
        """The most probable class of each item."""
        top = self.predict_proba(X).argmax(axis=1)
        return self.classes_[top]

    def _fit_checked(self, reader: Reader, scores: Array, labels: Labels, weights: Array) -> Self:
        self.curve_ = self._fit_curve(reader.scale, scores, labels, weights)
        self.classes_, self._reader = labels.classes, reader
        return self

    @abstractmethod
    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        """Return a picklable map from scores to the second class's probability, or to rows."""


class ColumnCalibrator(BaseCalibrator):
    """A calibrator of one score. With more classes it fits each column against the rest."""

    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        if scores.ndim == 1:
            return self._fit_or_constant(scale, scores, labels.codes == 1, weights)
        curves = [
            self._fit_or_constant(Scale(1, True), column, labels.codes == k, weights)
            for k, column in enumerate(scale.unit(scores).T)
        ]
        return _OneAgainstRest(scale, curves)

    def _fit_or_constant(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        kept = weights > 0
        scores, hits, weights = scores[kept], hits[kept].astype(float), weights[kept]
        if hits.min() == hits.max() or scores.min() == scores.max():
            return Constant(min(weights @ hits / weights.sum(), 1.0))
        return self._fit_column(scale, scores, hits, weights)

    @abstractmethod
    def _fit_column(self, scale: Scale, scores: Array, hits: Array, weights: Array) -> Curve:
        """Fit the chance that ``hits`` is 1."""


class Constant:
    """A flat curve."""

    def __init__(self, probability: float | Array) -> None:
        self.probability = probability

    @classmethod
    def of(cls, labels: Labels) -> Self:
        """Certainty of the only class that the labels hold."""
        row = np.eye(len(labels.classes))[labels.codes[0]]
        return cls(row[1] if len(row) == 2 else row)

    def __call__(self, scores: Array) -> Array:
        return np.full((len(scores), *np.shape(self.probability)), self.probability)


class _OneAgainstRest:
    def __init__(self, scale: Scale, curves: list[Curve]) -> None:
        self.scale, self.curves = scale, curves

    def __call__(self, scores: Array) -> Array:
        pairs = zip(self.curves, self.scale.unit(scores).T, strict=True)
        rows = np.array([curve(column) for curve, column in pairs]).T + 1e-12
        return rows / rows.sum(axis=1, keepdims=True)
