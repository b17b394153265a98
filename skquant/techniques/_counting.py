"""Techniques that average a curve over the target's scores."""

from functools import partial
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import Features, Probabilities, TopClass
from skquant._scores.labels import Labels
from skquant._scores.parts import Statistic
from skquant._scores.scale import Scale, as_columns
from skquant._scores.stream import Stream
from skquant._target import Target, summarize
from skquant._typing import Array
from skquant._validation import check_between
from skquant.base import BaseQuantifier
from skquant.calibration import BaseCalibrator, IdentityCalibrator
from skquant.calibration._base import Curve
from skquant.intervals._bootstrap import Extrapolation, LabelNoise
from skquant.intervals._extrapolations import StableCurve
from skquant.joint import normalize


class CurveQuantifier(BaseQuantifier):
    """A technique whose estimate is the mean of a curve over the target's scores."""

    def _mean_curve(self) -> Any:
        calibrated = self._calibrated
        return calibrated.smooth_total(Probabilities(calibrated.curve, calibrated.n_classes))

    def _estimate(self, stream: Stream, for_interval: bool, *statistics: Statistic) -> Target:
        calibrated, own = self._calibrated, [self._mean_curve()]
        if for_interval:
            squares = Probabilities(partial(_squared, calibrated.curve), calibrated.n_classes)
            features = squares, calibrated.strata.bins, calibrated.unreached_strata
            own.append(calibrated.smooth_total(*features) if self._uses_labels else squares.total)
        keys, sizes, totals = summarize(stream, *own, *statistics)
        shares = normalize(totals[0].clip(0))
        return Target(keys, sizes, shares, totals[1 : len(own)], totals[len(own) :])

    def _extrapolation(self, target: Target, noise: LabelNoise) -> Extrapolation:
        calibrated = self._calibrated
        squares, strata = np.hsplit(target.summary[0], [calibrated.n_classes])
        weights = target.sizes[:, 1:2]
        labeled = (*np.hsplit(strata, 2), target.totals[0] / weights) if self._uses_labels else ()
        return StableCurve(
            target.prevalence,
            target.effective_sizes,
            squares / weights,
            noise,
            calibrated.design_weights,
            calibrated.strata,
            *labeled,
        )


def _squared(curve: Curve, scores: Array) -> Array:
    return as_columns(curve(scores)) ** 2


class CalibratedCount(CurveQuantifier):
    """The mean calibrated probability: the probabilistic estimator, or calibrated PCC.

    Assumes a stable calibration curve: an item with a given score has the same chance of each
    class in the target as in the base (Bella et al., 2010; Wu and Resnick, 2024).

    Parameters
    ----------
    calibration : str or calibrator, default="auto"
        "auto", "platt", "isotonic", "binning", "temperature", "step", "beta", "bcts",
        "identity", a calibrator, or any scikit-learn classifier.
    source : ScoreSource, optional
        Scores raw items, which every method then takes in place of scores.
    pos_label : label, optional
        The class that a single score speaks for, where the labels cannot show it.

    Examples
    --------
    >>> q = CalibratedCount("binning").fit([0.1] * 4 + [0.9] * 4, [0, 0, 0, 1, 0, 1, 1, 1])
    >>> q.predict_prevalence([0.1, 0.9, 0.9, 0.9])
    array([0.375, 0.625])
    """

    assumption = "a stable calibration curve"

    def __init__(self, calibration: Any = "auto", *, source: Any = None, pos_label: Any = None):
        self.calibration = calibration
        self.source = source
        self.pos_label = pos_label


class _UncalibratedCount(CurveQuantifier):
    """The labels only name the classes, so intervals reflect the target's size alone."""

    _uses_labels = False

    def _features(self, calibrated: Calibrated) -> Features:
        return Probabilities(calibrated.curve, calibrated.n_classes)

    def _learn(self, calibrated: Calibrated, features: Any) -> None:
        self._counted = features

    def _mean_curve(self) -> Any:
        return self._counted.total

    @property
    def base_prevalence_(self) -> Array:
        return self._calibrated.curve_totals(self._counted)[0].sum(axis=1)


class ProbabilisticCount(_UncalibratedCount):
    """The mean score: probabilistic classify and count, PCC (Bella et al., 2010).

    Assumes that the scores are calibrated probabilities, which they seldom are. A baseline.

    Parameters
    ----------
    source, pos_label
        As in :class:`CalibratedCount`.
    """

    assumption = "calibrated scores"

    def __init__(self, *, source: Any = None, pos_label: Any = None):
        self.source = source
        self.pos_label = pos_label

    def _calibrator(self) -> BaseCalibrator:
        return IdentityCalibrator()

    def _features(self, calibrated: Calibrated) -> Features:
        # Rows need no rescaling one by one, since their totals are rescaled.
        is_binary = calibrated.n_classes == 2
        return Probabilities(calibrated.curve if is_binary else np.asarray, calibrated.n_classes)


class ClassifyAndCount(_UncalibratedCount):
    """The share of items that the classifier assigns to each class: CC (Forman, 2008).

    Assumes a perfect classifier. A baseline.

    Parameters
    ----------
    threshold : float, optional
        With two classes, scores above it count. By default 0.5, which needs probabilities.
        With more classes the top score counts.
    source, pos_label
        As in :class:`CalibratedCount`.
    """

    assumption = "a perfect classifier"

    def __init__(
        self, threshold: float | None = None, *, source: Any = None, pos_label: Any = None
    ):
        self.threshold = threshold
        self.source = source
        self.pos_label = pos_label

    def _calibrator(self) -> BaseCalibrator:
        return _Verdicts(self.threshold)

    def _features(self, calibrated: Calibrated) -> Features:
        is_binary = calibrated.n_classes == 2
        return super()._features(calibrated) if is_binary else TopClass(calibrated.n_classes)


class _Verdicts(BaseCalibrator):
    def __init__(self, threshold: float | None) -> None:
        self.threshold = threshold

    def _fit_curve(self, scale: Scale, scores: Array, labels: Labels, weights: Array) -> Curve:
        if scores.ndim == 2:
            if self.threshold is not None:
                raise ValueError("threshold is for two classes. With more, the top score counts.")
            return _top_class
        if self.threshold is None:
            scale.require_probabilities("ClassifyAndCount without a threshold")
        threshold = 0.5 if self.threshold is None else check_between(self.threshold, "threshold")
        return partial(np.less if labels.positive(scores) else np.greater_equal, threshold)


def _top_class(scores: Array) -> Array:
    return np.eye(scores.shape[1])[scores.argmax(axis=1)]
