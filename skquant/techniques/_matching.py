"""The base of techniques that assume stable class densities."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import Features
from skquant._scores.labels import class_evidence
from skquant._scores.parts import Statistic
from skquant._scores.stream import Stream
from skquant._target import Target, summarize
from skquant._typing import Array
from skquant.base import BaseQuantifier
from skquant.exceptions import NotIdentifiableError, PrevalenceWarning
from skquant.intervals._bootstrap import Extrapolation, LabelNoise
from skquant.intervals._extrapolations import StableDensities, score_scale
from skquant.intervals._misfit import BandMixtures, count_in_bands
from skquant.intervals._widening import Widening

_FEWEST_LABELS = 20
_NO_SIGNAL = (
    "the scores do not tell the classes apart in the labeled sample, so every mixture of the "
    "classes looks the same. Use a better classifier or more labels, or CalibratedCount if the "
    "calibration curve is stable."
)


class DensityQuantifier(BaseQuantifier):
    """A technique that finds the mixture of the class densities which best matches the target.

    A subclass gives ``_features``, the statistics of the scores that it matches, and
    ``_solve``. It may give ``_weigh`` if it does not use the features efficiently.
    """

    assumption = "stable class densities"

    @abstractmethod
    def _features(self, calibrated: Calibrated) -> Features | None: ...

    @abstractmethod
    def _solve(self, means: Array, observed: Array) -> Array:
        """Shares (n_groups, n_classes) from the classes' and the targets' mean features.

        ``means`` is (channels, features, n_classes); ``observed`` is (n_groups, channels,
        features).
        """

    def _weigh(self, means: Array, shares: Array) -> Array:
        """The weight of each feature in each class's estimating equation, near ``shares``."""
        return means / np.maximum(means @ shares, 1e-12)[..., None]

    def _learn(self, calibrated: Calibrated, features: Any) -> None:
        refuse_unknown_density(calibrated)
        self._matched, self._means = features, calibrated.class_means(features)
        self._signal = Signal.of(calibrated, self._means.reshape(-1, calibrated.n_classes))

    def _estimate(self, stream: Stream, for_interval: bool, *statistics: Statistic) -> Target:
        self._signal.check(warn=not for_interval)
        keys, sizes, (totals, *others) = summarize(stream, self._matched.total, *statistics)
        observed = np.maximum(totals / sizes[:, 1:2], 0).reshape(-1, *self._matched.shape)
        return Target(keys, sizes, self._solve(self._means, observed), observed, others)

    def _widening_statistics(self) -> list[Statistic]:
        return [*super()._widening_statistics(), count_in_bands(self._calibrated)]

    def _widening(self, target: Target) -> Widening:
        mixtures, by_band = BandMixtures.of(self._calibrated), target.totals[1]
        unsupported = super()._widening(target).unsupported
        return Widening(
            unsupported.within(target.prevalence, mixtures.curve_means(by_band)),
            mixtures.misfit(by_band, target.sizes, target.prevalence),
        )

    def _extrapolation(self, target: Target, noise: LabelNoise) -> Extrapolation:
        calibrated, features = self._calibrated, self._matched
        smooth = calibrated.curve_totals(features)
        linearize = _MatchedContrasts(
            self._without_source()._weigh,
            # The curve's means are smooth, so the weights do not chase the labels' noise.
            smooth / np.maximum(smooth.sum(axis=1, keepdims=True), 1e-300),
            interior_shares(target, calibrated),
            features.matrix(calibrated.scores),
            features.matrix(calibrated.joint.scores),
            target.summary.reshape(len(target.sizes), -1),
            calibrated.labeled_totals(features),
        )
        return self._stable_densities(target, linearize, score_scale(calibrated))

    def _stable_densities(self, target: Target, linearize: Any, scale: Any) -> StableDensities:
        calibrated = self._calibrated
        return StableDensities(
            prevalence=target.prevalence,
            sizes=target.effective_sizes,
            linearize=linearize,
            weights=calibrated.weights,
            residuals=calibrated.members - calibrated.fitted,
            unlabeled=np.flatnonzero(~calibrated.is_labeled),
            score_scale=scale,
            class_densities=calibrated.joint.class_densities,
            flexibility=calibrated.flexibility if self._has_spare_features() else 0.0,
        )

    def _has_spare_features(self) -> bool:
        """Whether there are more features than classes, so that the labels choose a blend."""
        return self._matched is None or self._matched.shape[1] > len(self.classes_)


def interior_shares(target: Target, calibrated: Calibrated) -> Array:
    """The shares at which contrasts are taken: the estimates, kept away from zero.

    Near zero, the best contrast would rest on a few labels at one end of the scores.
    """
    least = min(_FEWEST_LABELS / calibrated.curve_weights.sum(), 0.6 / calibrated.n_classes)
    shares = np.maximum(target.prevalence, least)
    return shares / shares.sum(axis=1, keepdims=True)


@dataclass
class _MatchedContrasts:
    weigh: Any
    means: Array
    shares: Array
    labeled: Any
    support: Any
    observed: Array
    totals: Array

    def __call__(self, group: int) -> tuple[Array, Array, Array, Array]:
        n_classes = self.totals.shape[-1]
        weights = self.weigh(self.means, self.shares[group]).reshape(-1, n_classes)
        weights = weights[:, 1:] - weights[:, :1]
        weights = weights / np.maximum(np.abs(weights).max(axis=0), 1e-300)
        by_class = weights.T @ self.totals.reshape(-1, n_classes)
        totals = np.vstack([self.totals[0].sum(axis=0), by_class])
        return (
            self.labeled @ weights,
            self.support @ weights,
            self.observed[group] @ weights,
            totals,
        )


def refuse_unknown_density(calibrated: Calibrated) -> None:
    """Among several classes, one without labels takes its density from the shared curve."""
    is_labeled = calibrated.is_labeled
    if is_labeled.all():
        return
    # A curve that is fitted column by column gives such a class no chance anywhere.
    if is_labeled.sum() < 2 or np.ptp(calibrated.fitted[:, ~is_labeled], axis=0).min() < 1e-9:
        absent = calibrated.labels.classes[~is_labeled].tolist()
        raise NotIdentifiableError(
            f"labels has no item of class {absent[0]!r} (only one class, or one class with zero "
            "weight), so its score density is unknown and the share cannot be estimated. Label "
            "more items, or use CalibratedCount, which gives an estimate with a bound."
        )


@dataclass(frozen=True)
class Signal:
    """Whether the scores say anything about the classes."""

    is_absent: bool
    is_doubtful: bool

    @classmethod
    def of(cls, calibrated: Calibrated, densities: Array) -> "Signal":
        contrasts = densities[:, 1:] - densities[:, :1]
        gram = contrasts.T @ contrasts
        least = gram[0, 0] if len(gram) == 1 else np.linalg.eigvalsh(gram)[0]
        is_absent = least < 1e-12 * np.vdot(densities, densities) / calibrated.n_classes
        # The curve is slower to get, but sees a relation that is not a straight line.
        is_doubtful = _evidence(calibrated, calibrated.scale.unit(calibrated.scores)) < 2.5
        return cls(is_absent, is_doubtful and _evidence(calibrated, calibrated.fitted) < 3)

    def check(self, warn: bool) -> None:
        if self.is_absent:
            raise NotIdentifiableError(f"The share cannot be estimated: {_NO_SIGNAL}")
        if warn and self.is_doubtful:
            message = f"The share cannot be estimated with any confidence: {_NO_SIGNAL}"
            warnings.warn(message, PrevalenceWarning, stacklevel=4)


def _evidence(calibrated: Calibrated, columns: Array) -> float:
    """The weakest class's correlation with its own column, in standard errors."""
    if columns.ndim == 1:
        return abs(class_evidence(columns, calibrated.hits[:, 1]))
    return np.abs(class_evidence(columns.T, calibrated.hits.T))[calibrated.is_labeled].min()
