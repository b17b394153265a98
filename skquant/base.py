"""The base class of every technique, which adds intervals to the point estimates."""

import copy
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._estimator import PointQuantifier
from skquant._scores.parts import Statistic
from skquant._scores.stream import ScoreCounts, Stream
from skquant._target import Target
from skquant._typing import Array, Seed
from skquant._validation import draw_entropy
from skquant.exceptions import NotIdentifiableError
from skquant.intervals import PrevalenceInterval
from skquant.intervals._bootstrap import Extrapolation, LabelNoise, bootstrap
from skquant.intervals._bounds import Replicates, Request, share_bounds
from skquant.intervals._extrapolations import BaseShare
from skquant.intervals._percentile import as_replicates, percentile_bootstrap
from skquant.intervals._widening import Unsupported, Widening

__all__ = ["BaseQuantifier"]


class BaseQuantifier(PointQuantifier):
    """A technique that estimates the share of each class from a classifier's scores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted classes. Every result is in this order.
    base_prevalence_ : ndarray of shape (n_classes,)
    joint_ : JointDistribution
        The base's joint distribution of score and class.
    calibrator_ : calibrator
        The fitted curve.
    source_ : ScoreSource or None
        The source in use; trained, if ``source`` was not.
    """

    @abstractmethod
    def _extrapolation(self, target: Target, noise: LabelNoise) -> Extrapolation:
        """Describe the estimate to the bootstrap."""

    def predict_interval(
        self,
        target_scores: Any,
        *,
        confidence_level: float = 0.95,
        n_resamples: int = 1000,
        scope: str | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        sample_weight: Any = None,
        alternative: str = "two-sided",
        simultaneous: bool = False,
        method: str = "auto",
    ) -> PrevalenceInterval:
        """Estimate the target's shares, with an interval that holds under the assumption.

        It widens where the target's scores refute the assumption, or have no labels near them.

        Parameters
        ----------
        target_scores, sample_weight
            As in :meth:`predict_prevalence`.
        confidence_level : float, default=0.95
        n_resamples : int, default=1000
        scope : {"batch", "population"}, optional
            The true share among these very items, or in the process behind them. The default
            holds for both.
        n_jobs : int, optional
            joblib workers. The result does not depend on their number.
        random_state : int, Generator or RandomState, optional
        alternative : {"two-sided", "less", "greater"}, default="two-sided"
            "less" gives only an upper bound, and "greater" only a lower one.
        simultaneous : bool, default=False
            Whether the intervals must hold for all classes at once.
        method : {"auto", "percentile", "posterior"}, default="auto"
            "percentile" is the plain bootstrap of Wu and Resnick (2024). "posterior" is the
            normalized likelihood of ``MaximumLikelihood``, which ignores calibration error.
            Both can cover less than they claim, and ignore ``scope``.
        """
        request = Request(confidence_level, n_resamples, scope, alternative, simultaneous, method)
        stream, entropy = self._open(target_scores, sample_weight), draw_entropy(random_state)
        request.check_size(1, len(self.classes_))
        if method == "auto":
            target = self._estimate_for_interval(stream)
            replicates = self._replicates(target, request, entropy, n_jobs)
        else:
            points, weights, sizes = self._collect(stream)
            counted = ScoreCounts(points, weights * (sizes[0, 1] / sizes[0, 2]))
            whole = self._estimate_for_interval(self._without_source()._open(counted))
            target = replace(whole, sizes=sizes)
            replicates = self._classic_replicates(target, points, weights, request, entropy, n_jobs)
            replicates = self._widening(whole).apply(replicates, whole, entropy)
        return self._interval(target, replicates, request, self.assumption, True)

    def base_interval(
        self,
        *,
        confidence_level: float = 0.95,
        n_resamples: int = 1000,
        scope: str | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        alternative: str = "two-sided",
        simultaneous: bool = False,
        method: str = "auto",
    ) -> PrevalenceInterval:
        """The base's shares with an interval, which needs no stability assumption.

        The options are those of :meth:`predict_interval`. With ``scope="batch"`` the interval
        shrinks to nothing as the labels come to cover the base.
        """
        request = Request(confidence_level, n_resamples, scope, alternative, simultaneous, method)
        calibrated, entropy = self._calibrated, draw_entropy(random_state)
        request.check_size(1, calibrated.n_classes)
        sizes = (
            np.full(3, calibrated.n_labels) if calibrated.base is None else calibrated.base.sizes
        )
        target = Target(None, sizes[None], self.base_prevalence_[None])
        replicates, assumption = self._base_replicates(target, request, entropy, n_jobs)
        if self._uses_labels:
            replicates = Widening.of_base(calibrated).apply(replicates, target, entropy)
        return self._interval(target, replicates, request, assumption, False)

    def _base_replicates(
        self, target: Target, request: Request, entropy: int, n_jobs: int | None
    ) -> tuple[Replicates, str]:
        """Plausible values of the base's shares, and what they rest on."""
        assumption = "the sampling design" if self._uses_labels else self.assumption
        if request.method != "auto":
            drawn = self._classic_replicates(target, None, None, request, entropy, n_jobs)
            return drawn, assumption
        noise = LabelNoise.of(self._calibrated, self._uses_labels, entropy)
        replicates = Replicates({}, np.array([float(self._uses_labels)]))
        for each in request.scopes:
            share = BaseShare(self._calibrated, target.prevalence[0], noise, each)
            drawn = bootstrap(noise, share, replace(request, scope=each), entropy, n_jobs)
            replicates.by_scope |= drawn.by_scope
        return replicates, assumption

    def _estimate_for_interval(self, stream: Stream) -> Target:
        return self._estimate(stream, True, *self._widening_statistics())

    def _widening_statistics(self) -> list[Statistic]:
        """What :meth:`_widening` finds in a target's ``totals``."""
        calibrated = self._calibrated
        return [calibrated.smooth_total(calibrated.guesses)] if self._uses_labels else []

    def _widening(self, target: Target) -> Widening:
        """The allowance for what the data cannot support."""
        guessed = target.totals[0] if self._uses_labels else np.zeros_like(target.prevalence)
        return Widening(
            Unsupported.of(guessed / target.sizes[:, 1:2], self._calibrated.support.n_units)
        )

    def _replicates(
        self, target: Target, request: Request, entropy: int, n_jobs: int | None
    ) -> Replicates:
        """Plausible values of every group's shares."""
        noise = LabelNoise.of(self._calibrated, self._uses_labels, entropy)
        drawn = bootstrap(noise, self._extrapolation(target, noise), request, entropy, n_jobs)
        return self._widening(target).apply(drawn, target, entropy)

    def _classic_replicates(
        self, target: Target, points: Any, weights: Any, request: Request, *running: Any
    ) -> Replicates:
        if request.method == "posterior":
            raise ValueError("method='posterior' is for MaximumLikelihood.predict_interval only.")
        calibrated, refit = self._calibrated, partial(_refit, self._without_source())
        rows = None if points is None else (points, weights, target.effective_sizes[0])
        values = percentile_bootstrap(refit, calibrated, rows, request, *running)
        # Refits see a summary of the base; remove the small shift that this causes.
        summary = None if points is None else ScoreCounts(points, weights)
        shift = target.prevalence[0] - refit(np.arange(calibrated.n_labels), summary)
        return as_replicates(values + shift[:, None])

    def _interval(
        self, target: Target, drawn: Replicates, request: Request, assumption: str, in_steps: bool
    ) -> PrevalenceInterval:
        steps = target.effective_sizes if in_steps else None
        low, high = share_bounds(drawn, target.prevalence, steps, request)
        return PrevalenceInterval(
            *(target.prevalence[0], low[0], high[0], self.classes_, assumption),
            request.confidence_level,
            request.scope if request.method == "auto" else "population",
            *(self._calibrated.n_labels, round(target.sizes[0, 0]), float(target.sizes[0, 1])),
            drawn.widest()[0].T.astype(float),
            None if drawn.label_share is None else float(drawn.label_share[0]),
            misfit=float(drawn.misfit[0]),
            unsupported_share=float(drawn.unsupported_share[0]),
            _draws=drawn,
            _request=request,
        )


def _refit(fitted: BaseQuantifier, rows: Array, target: ScoreCounts | None) -> Array:
    """Fit a copy to some ``rows`` of the labeled sample; estimate the target, or the base."""
    old = fitted._calibrated
    labels = replace(old.labels, codes=old.labels.codes[rows])
    if np.unique(labels.codes).size < np.unique(old.labels.codes).size > 2:
        raise NotIdentifiableError
    design = type(old.design)(*(c if c is None else c[rows] for c in vars(old.design).values()))
    design = replace(design, clusters=None, strata=None)
    calibrated = Calibrated(old.reader, old.scores[rows], labels, design, fitted._calibrator())
    base = None
    if old.base is not None:
        counts = old.joint.score_density * old.base.effective_size
        base = fitted._open(ScoreCounts(old.joint.scores, counts))
    new = copy.copy(fitted)._fit_calibrated(calibrated, base)
    if target is None:
        return new.base_prevalence_
    return new._estimate(new._open(target), True).prevalence[0]
