"""Curves that come from elsewhere: the scores themselves, or any scikit-learn model."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from skquant._scores.labels import Labels
from skquant._scores.scale import Scale
from skquant._typing import Array
from skquant.calibration._base import BaseCalibrator, Constant, Curve


class IdentityCalibrator(BaseCalibrator):
    """Trusts the scores to be calibrated already."""

    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        scale.require_probabilities("Taking the scores as calibrated")
        if scores.ndim == 2:
            return normalize_rows
        return np.asarray if labels.positive(scores) else partial(np.subtract, 1)


def normalize_rows(rows: Array) -> Array:
    return rows / (rows @ np.ones(rows.shape[1]))[:, None]


class ModelCalibrator(BaseCalibrator):
    """Fits a clone of a scikit-learn classifier, or of a regressor for two classes, to the scores.

    Parameters
    ----------
    model : estimator
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        if labels.codes.min() == labels.codes.max():
            return Constant.of(labels)
        scores = scale.fenced(scores)
        options = {} if np.allclose(weights, 1) else {"sample_weight": weights}
        # A model that can only rise, such as IsotonicRegression(), needs the high-scoring class.
        is_falling = scores.ndim == 1 and (scores - scores.mean()) @ labels.codes < 0
        codes = 1 - labels.codes if is_falling else labels.codes
        model = clone(self.model).fit(scores.reshape(len(scores), -1), codes, **options)
        curve = partial(_model_curve, model, scale, scores.min(axis=0), scores.max(axis=0))
        return partial(_complement, curve) if is_falling else curve


def _complement(curve: Curve, scores: Array) -> Array:
    return 1 - curve(scores)


def _model_curve(model: Any, scale: Scale, low: Array, high: Array, scores: Array) -> Array:
    scores = scale.fenced(scores)
    if not hasattr(model, "predict_proba"):
        # Regressors such as IsotonicRegression give NaN beyond the labeled range.
        return model.predict(scores.clip(low, high)[:, None]).clip(0, 1)
    rows = model.predict_proba(scores.reshape(len(scores), -1))
    if scores.ndim == 1:
        return rows[:, 1]
    # The model has no column for a class without labels.
    every_class = np.zeros(scores.shape)
    every_class[:, getattr(model, "classes_", slice(None))] = rows
    return every_class
