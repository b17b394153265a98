"""Adjusted counts: undo the classifier's confusion matrix."""

from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import Above, EdgeBins, Features, Probabilities, TopClass
from skquant._typing import Array
from skquant._validation import check_between, check_option
from skquant.techniques._distances import least_squares
from skquant.techniques._matching import DensityQuantifier

# What each policy minimizes, given a threshold's true and false positive rates.
_POLICIES = {
    "x": lambda tpr, fpr: np.abs(1 - (tpr + fpr)),
    "max": lambda tpr, fpr: fpr - tpr,
    "t50": lambda tpr, fpr: np.abs(tpr - 0.5),
}


class _Inversion(DensityQuantifier):
    """Solves ``confusion @ shares = observed`` by least squares on the simplex."""

    regularization: float

    def _learn(self, calibrated: Calibrated, features: Any) -> None:
        if self.regularization != 0:
            check_between(self.regularization, "regularization", 0)
        super()._learn(calibrated, features)

    def _solve(self, means: Array, observed: Array) -> Array:
        if self.regularization:  # one more equation for each class: share / base share = 1
            base, root = self._calibrated.class_points()[1].sum(axis=0), self.regularization**0.5
            means = np.vstack([means.reshape(-1, len(base)), np.diag(root / base)])
            extra = np.full((len(observed), len(base)), root)
            observed = np.hstack([observed.reshape(len(observed), -1), extra])
        return least_squares(means, observed)

    def _weigh(self, means: Array, shares: Array) -> Array:
        return means


class ProbabilisticAdjustedCount(_Inversion):
    """Matches the target's mean score to a mixture of the classes' mean scores: PACC.

    Assumes stable class densities (Bella et al., 2010). With two classes the estimate is
    ``(mean - negatives' mean) / (positives' mean - negatives' mean)``. Margins and ratings are
    clipped to their labeled range, less its outliers.

    Parameters
    ----------
    regularization : float, default=0
        The weight of a penalty on ``sum((share / base_share - 1) ** 2)``, which trades variance
        for a bias toward the base, as RLLS does.
    calibration, source, pos_label
        As in :class:`CalibratedCount`.
    """

    def __init__(
        self,
        *,
        regularization: float = 0.0,
        calibration: Any = "auto",
        source: Any = None,
        pos_label: Any = None,
    ):
        self.regularization = regularization
        self.calibration = calibration
        self.source = source
        self.pos_label = pos_label

    def _features(self, calibrated: Calibrated) -> Features:
        return Probabilities(calibrated.scale.unit, calibrated.n_classes)


class AdjustedCount(_Inversion):
    """Corrects the share of flagged items for the classifier's errors: ACC, or Rogan-Gladen.

    Assumes stable class densities (Forman, 2008). With two classes the estimate is
    ``(flagged - fpr) / (tpr - fpr)``.

    Parameters
    ----------
    threshold : float or {"x", "max", "t50"}, optional
        Scores above a number are flagged. A policy picks the threshold where the two error
        rates cross, where ``tpr - fpr`` is largest, or where ``tpr`` is a half. The default is
        0.5 for probabilities and 0 for margins, or "max" if that does not divide the labeled
        scores. With more than two classes the default is the top score, and a policy picks a
        threshold for each column.
    regularization : float, default=0
        As in :class:`ProbabilisticAdjustedCount`.
    calibration, source, pos_label
        As in :class:`CalibratedCount`.

    Examples
    --------
    With a sensitivity of 0.95 and a specificity of 0.74, 30 of 100 items are flagged:

    >>> verdicts = [1] * 95 + [0] * 5 + [1] * 26 + [0] * 74
    >>> q = AdjustedCount().fit(verdicts, [1] * 100 + [0] * 100)
    >>> q.predict_prevalence([1] * 30 + [0] * 70).round(3)
    array([0.942, 0.058])
    """

    def __init__(
        self,
        threshold: float | str | None = None,
        *,
        regularization: float = 0.0,
        calibration: Any = "auto",
        source: Any = None,
        pos_label: Any = None,
    ):
        self.threshold = threshold
        self.regularization = regularization
        self.calibration = calibration
        self.source = source
        self.pos_label = pos_label

    def _features(self, calibrated: Calibrated) -> Features | None:
        scale, scores, threshold = calibrated.scale, calibrated.scores, self.threshold
        if isinstance(threshold, str):
            policy = check_option(threshold.lower(), "threshold", _POLICIES)
            if calibrated.n_classes == 2:
                return None  # chosen once the base is known
            hits = calibrated.members * calibrated.given_weights[:, None]
            cuts = [
                _choose_threshold(policy, column, np.array([hits.sum(axis=1) - own, own]).T)
                for column, own in zip(scale.linear(scores).T, hits.T, strict=True)
            ]
            return EdgeBins(scale, np.array(cuts)[:, None])
        if threshold is not None:
            threshold = check_between(threshold, "threshold")
            cuts = [threshold] * calibrated.n_classes
            return Above(threshold) if len(cuts) == 2 else EdgeBins(scale, np.array(cuts)[:, None])
        if calibrated.n_classes > 2:
            return TopClass(calibrated.n_classes)
        scores = scores[~scale.is_outlying(scores)]
        threshold = 0.5 if scale.is_probability or 0 <= scores.min() <= scores.max() <= 1 else 0.0
        return Above(threshold) if scores.min() <= threshold < scores.max() else None

    def _learn(self, calibrated: Calibrated, features: Any) -> None:
        if features is None:
            scores, mass = calibrated.class_points()
            policy = self.threshold.lower() if isinstance(self.threshold, str) else "max"
            cut = _choose_threshold(policy, scores, mass)
            if calibrated.base is not None and (calibrated.scores >= cut).any():
                cut = calibrated.scores[calibrated.scores >= cut].min()
            features = Above(np.nextafter(cut, -np.inf))
        super()._learn(calibrated, features)


def _choose_threshold(policy: str, scores: Array, mass: Array) -> float:
    """The lowest flagged score, given the weight of negatives and positives (n, 2) at each."""
    order = scores.argsort()
    scores, above = scores.take(order), mass.T.take(order[::-1], axis=1).cumsum(axis=1)
    fpr, tpr = above / np.maximum(above[:, -1:], 1e-300)
    # From the highest score down, a threshold lies after each run of equal scores.
    is_cut = np.concatenate([scores[:0:-1] != scores[-2::-1], [True]])
    gaps = (tpr - fpr) * is_cut
    if gaps.sum() < 0:
        fpr, tpr = tpr, fpr
    cost = np.where(np.abs(gaps) > 1e-12, _POLICIES[policy](tpr, fpr), np.inf)
    return float(scores[(cost <= cost.min() + 1e-12)[::-1].argmax()])
