"""Maximum likelihood."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import Features
from skquant._scores.parts import Statistic
from skquant._scores.scale import as_columns
from skquant._scores.stream import Stream
from skquant._target import Target, summarize
from skquant._typing import Array
from skquant._validation import check_between, check_finite, check_integer, check_option
from skquant.intervals._bootstrap import Extrapolation, LabelNoise
from skquant.intervals._bounds import Replicates, Request
from skquant.intervals._extrapolations import score_scale
from skquant.intervals._percentile import as_replicates
from skquant.techniques import _distances
from skquant.techniques._densities import BetaDensities, CalibratedDensities, KernelDensities
from skquant.techniques._evidence import CellEvidence
from skquant.techniques._matching import (
    DensityQuantifier,
    Signal,
    interior_shares,
    refuse_unknown_density,
)
from skquant.techniques._row_evidence import RowEvidence


class MaximumLikelihood(DensityQuantifier):
    """The shares under which the target's scores are most likely.

    Assumes stable class densities, and maximizes ``sum(log(densities(score) @ shares))`` over
    the simplex. It is the most accurate technique under that assumption.

    Parameters
    ----------
    density : {"calibrated", "histogram", "beta", "kde"}, default="calibrated"
        How the class densities are modeled. "calibrated" takes them from the calibration curve,
        and gives the optimum that EMQ and MLLS iterate toward (Saerens et al., 2002). "kde" is
        KDEy-ML. With more than two classes, "histogram" multiplies the columns' likelihoods and
        "beta" fits Dirichlet distributions.
    n_bins : int, default=3
        For "histogram".
    bandwidth : float, default=0.1
        For "kde". It is relative to the labeled scores' range if that is under 0.5.
    calibration, source, pos_label
        As in :class:`CalibratedCount`.

    Examples
    --------
    >>> import skquant as sq
    >>> data = sq.datasets.make_scenario("intrinsic-strong", random_state=0)
    >>> picked = sq.select_calibration_sample(data.base_scores, 1000, random_state=0).indices
    >>> q = MaximumLikelihood().fit(
    ...     data.base_scores[picked], data.base_labels[picked], data.base_scores
    ... )
    >>> q.predict_prevalence(data.target_scores).round(1)
    array([0.4, 0.6])
    """

    def __init__(
        self,
        density: str = "calibrated",
        *,
        n_bins: int = 3,
        bandwidth: float = 0.1,
        calibration: Any = "auto",
        source: Any = None,
        pos_label: Any = None,
    ):
        self.density = density
        self.n_bins = n_bins
        self.bandwidth = bandwidth
        self.calibration = calibration
        self.source = source
        self.pos_label = pos_label

    def _features(self, calibrated: Calibrated) -> Features | None:
        check_option(self.density, "density", ("calibrated", "histogram", "beta", "kde"))
        if self.density != "histogram":
            return None
        return calibrated.equal_bins(check_integer(self.n_bins, "n_bins", 2, 10_000))

    def _solve(self, means: Array, observed: Array) -> Array:
        return _distances.likelihood(means, observed)

    def _learn(self, calibrated: Calibrated, features: Any) -> None:
        self._densities: Any = None
        if features is not None:
            return super()._learn(calibrated, features)
        refuse_unknown_density(calibrated)
        self._matched = None
        if self.density == "calibrated":
            shares = np.maximum(calibrated.joint.prevalence, 1e-12)
            self._densities = CalibratedDensities(calibrated.curve, shares)
        elif self.density == "beta":
            self._densities = BetaDensities(calibrated)
        else:
            bandwidth = check_between(self.bandwidth, "bandwidth", 0)
            self._densities = KernelDensities(calibrated, bandwidth)
        is_calibrated = self.density == "calibrated"
        seen = calibrated.joint.class_densities if is_calibrated else None
        self._signal = Signal.of(
            calibrated, self._densities(calibrated.scores) if seen is None else seen
        )

    def _evidence(self, stream: Stream, *statistics: Statistic) -> CellEvidence | RowEvidence:
        if len(self.classes_) == 2:
            return CellEvidence(stream, self._densities, self._calibrated.grid, *statistics)
        return RowEvidence(stream, self._densities, *statistics)

    def _estimate(self, stream: Stream, for_interval: bool, *statistics: Statistic) -> Target:
        if self._densities is None:
            return super()._estimate(stream, for_interval, *statistics)
        self._signal.check(warn=not for_interval)
        evidence = self._evidence(stream, *statistics)
        start = np.full(len(self.classes_), 1 / len(self.classes_))
        target = Target(
            evidence.keys, evidence.sizes, evidence.maximize(start), None, evidence.totals
        )
        if for_interval:
            target.summary = evidence.mean_contrasts(interior_shares(target, self._calibrated))
        return target

    def _extrapolation(self, target: Target, noise: LabelNoise) -> Extrapolation:
        if self._densities is None:
            return super()._extrapolation(target, noise)
        calibrated, joint = self._calibrated, self._calibrated.joint
        scale, has_rows = score_scale(calibrated), calibrated.n_classes > 2
        if has_rows and self.density == "kde":
            labeled = support = self._densities(calibrated.scores, leave_out=True)
        else:
            labeled, support = self._densities(calibrated.scores), self._densities(joint.scores)
        is_exact = self.density == "calibrated"
        # With rows, only the labeled ones are kept; they then bring their own sampling noise.
        mass = (
            joint.mass if is_exact or not has_rows else noise.fitted * calibrated.weights[:, None]
        )
        residuals = (calibrated.members - noise.fitted) * calibrated.weights[:, None]
        shares = interior_shares(target, calibrated)
        linearize = _Contrasts(labeled, support, mass, residuals, shares, target.summary, is_exact)
        return self._stable_densities(target, linearize, scale if mass is joint.mass else 1.0)

    def log_likelihood(
        self, target_scores: Any, prevalence: Any, *, sample_weight: Any = None
    ) -> Array:
        """The target's log likelihood at each of several shares, up to a constant.

        Parameters
        ----------
        target_scores, sample_weight
            As in :meth:`predict_prevalence`. Weights are scaled to their effective sample size.
        prevalence : array-like of shape (n_points, n_classes), or (n_points,) for the second
            of two classes.
        """
        stream = self._open(target_scores, sample_weight)
        shares = as_columns(np.atleast_1d(np.asarray(prevalence, dtype=float)))
        check_finite(shares, "prevalence")
        is_simplex = shares.min() >= 0 and np.allclose(shares.sum(axis=1), 1)
        if shares.shape[1] != len(self.classes_) or not is_simplex:
            raise ValueError("prevalence must hold rows of shares, one per class, that sum to 1.")
        return self._log_likelihood(stream, shares)

    def _log_likelihood(self, stream: Stream, shares: Array) -> Array:
        if self._densities is None:
            _, sizes, (totals,) = summarize(stream, self._matched.total)
            mixed = self._means.reshape(-1, len(self.classes_)) @ shares.T
            values = totals[0] @ np.log(mixed + 1e-30)
        else:
            evidence = self._evidence(stream)
            sizes, values = evidence.sizes, evidence.log_likelihood(shares)
        return values * sizes[0, 1] / sizes[0, 2]

    def _classic_replicates(
        self, target: Target, points: Any, weights: Any, request: Request, *running: Any
    ) -> Replicates:
        if request.method != "posterior" or points is None:
            return super()._classic_replicates(target, points, weights, request, *running)
        if len(self.classes_) > 2:
            raise ValueError("method='posterior' is for two classes. Use method='auto'.")
        temper = target.effective_sizes[0] * (weights @ weights) / weights.sum() ** 2
        low, high = 0.0, 1.0
        for _ in range(3):  # close in on the range that holds the posterior
            grid = np.linspace(low, high, 501)
            logs = temper * self._log_likelihood(self._open_read(points, weights), as_columns(grid))
            kept = np.flatnonzero(logs > logs.max() - 20)
            low, high = grid[max(kept[0] - 1, 0)], grid[min(kept[-1] + 1, 500)]
        density = np.exp(logs - logs.max())
        below = np.append(0, (density[1:] + density[:-1]).cumsum())
        levels = np.arange(1, request.n_resamples + 1) / (request.n_resamples + 1)
        return as_replicates(as_columns(np.interp(levels * below[-1], below, grid)).T)


@dataclass
class _Contrasts:
    """The likelihood's own estimating equations, ``(density[k] - density[0]) / mixture``."""

    labeled: Array
    support: Array
    mass: Array
    residuals: Array
    shares: Array
    observed: Array
    is_exact: bool

    def __call__(self, group: int) -> tuple[Array, Array, Array, Array]:
        shares = self.shares[group]
        labeled, support = (
            (each[:, 1:] - each[:, :1]) / (each @ shares + 1e-30)[:, None]
            for each in (self.labeled, self.support)
        )
        by_class, base = support.T @ self.mass, self.mass.sum(axis=0)
        if self.is_exact:
            # Over the whole base, the contrasts average zero in this mixture.
            by_class -= np.outer(by_class @ (shares / base), base)
        by_class += labeled.T @ self.residuals
        totals = np.vstack([base + self.residuals.sum(axis=0), by_class])
        return labeled, support, self.observed[group], totals
