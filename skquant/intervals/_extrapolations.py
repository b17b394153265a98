"""How a replicate of the joint distribution, and a target's own noise, give shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._design import ScoreStrata, within_reach
from skquant._typing import Array
from skquant.intervals._bootstrap import Extrapolation, LabelNoise, Terms
from skquant.joint import normalize

Generator = np.random.Generator
# A class without labels may be half again as distinct as the curve says, or a quarter as distinct.
_DISTINCTNESS = (0.25, 1.5)


def score_scale(calibrated: Calibrated) -> Any:
    """Scales the labeled scores' variation to that of the base's."""
    if calibrated.base is None:
        return 1.0
    return 1 / np.sqrt(calibrated.base.effective_size * np.maximum(calibrated.weights, 1e-300))


class BaseShare(Extrapolation):
    """The base's share, for one scope."""

    def __init__(
        self, calibrated: Calibrated, prevalence: Array, noise: LabelNoise, scope: str
    ) -> None:
        self.prevalence, self.sizes = prevalence[None], np.ones(1)
        weights, base = calibrated.weights, calibrated.base
        weights = weights * (1 if base is None else max(1 - base.guessed.sum(), 1e-9))
        scales: tuple[Any, Any] = (1.0, score_scale(calibrated))
        if scope == "batch" and base is not None:
            # Labeled items are known exactly; the others' labels vary around the curve.
            inclusion = calibrated.inclusion
            unseen = max(1 / base.effective_size - weights**2 @ inclusion, 0)
            unseen = unseen if inclusion.min() < 1 else 0
            variance = 1 - inclusion + unseen / np.maximum(weights, 1e-300)
            scales = (np.sqrt(np.where(variance < 1e-9, 0, variance)), 0.0)
        corrected = calibrated.joint.prevalence if noise.cluster_effect else prevalence
        corrected = corrected + weights @ noise.residuals
        if not np.any(scales[0]):
            corrected = prevalence
        self._terms = Terms(np.ones((len(weights), 1)), weights, corrected[None], *scales)

    def terms(self, group: int) -> tuple[Terms, Any]:
        return self._terms, None

    def shares(
        self, group: int, state: Any, totals: Array, scopes: Sequence[str], rng: Generator
    ) -> list[Array]:
        return [normalize(totals[:, 0])] * (1 + len(scopes))


@dataclass
class StableCurve(Extrapolation):
    """A target whose share is the mean of the curve over its scores."""

    prevalence: Array
    sizes: Array
    mean_squares: Array  # (n_groups, n_classes): the mean of the squared curve
    noise: LabelNoise
    design_weights: Array
    strata: ScoreStrata
    # For each group, if the labels play a part: the strata's totals, those of the items that no
    # label is near, and those items' part of the estimate.
    strata_totals: Array | None = None
    unreached: Any = None
    guessed: Any = None

    def terms(self, group: int) -> tuple[Terms, Any]:
        weights = self.design_weights
        if self.strata_totals is not None:
            totals = within_reach(self.strata_totals[group], self.unreached[group])
            weights = self.strata.weights(weights, totals, self.sizes[group])
            reached = (self.prevalence[group] - self.guessed[group]).clip(1e-12)
            weights = _tilt(weights, self.noise.fitted[:, 1:], normalize(reached)[1:])
            weights *= reached.sum()
        corrected = self.prevalence[group] + weights @ self.noise.residuals
        return Terms(np.ones((len(weights), 1)), weights, corrected[None]), None

    def shares(
        self, group: int, state: Any, totals: Array, scopes: Sequence[str], rng: Generator
    ) -> list[Array]:
        mean, square, size = self.prevalence[group], self.mean_squares[group], self.sizes[group]
        centers = totals[:, 0].clip(0, 1)
        results = [centers]
        for scope in scopes:
            if scope == "batch":
                # Each item's class is a coin flip, also where only this replicate allows one.
                surprise = np.minimum(np.abs(centers - mean), centers * (1 - centers))
                results.append(_beta(centers, np.maximum(mean - square, surprise) / size, rng))
            else:
                typical = self.noise.fitted.T @ normalize(self.noise.fitted + 1e-12, axis=0)
                # The variance is itself estimated from the target, hence Student's allowance.
                spread = rng.chisquare(max(size - 1, 1), (len(centers), 1))
                shares = _beta(centers, np.maximum(square - mean**2, 0) / spread, rng)
                results.append(_add_unseen_items(shares, typical.T, size, rng))
        return results


def _tilt(weights: Array, values: Array, wanted: Array) -> Array:
    """Move the weighted mean of ``values`` to ``wanted``, however small the step.

    Two groups with equal weights would lose the error of the curve's slope in their difference.
    """
    mean = weights @ values
    centered = values - mean
    covariance = (centered.T * weights) @ centered + 1e-6 * np.eye(len(mean))
    slopes = np.linalg.solve(covariance, wanted - mean)
    return normalize(weights * np.maximum(1 + centered @ slopes, 0.1))


def _beta(mean: Array, variance: Array, rng: Generator) -> Array:
    """Shares (n, n_classes) with these means and variances."""
    if mean.shape[1] == 2:
        second = _beta(mean[:, 1:], variance[..., 1:], rng)
        return np.hstack([1 - second, second])
    strength = (mean * (1 - mean) / np.maximum(variance, 1e-20) - 1).clip(1, 1e12)
    return rng.beta(mean * strength + 1e-9, (1 - mean) * strength + 1e-9)


def _add_unseen_items(shares: Array, typical: Array, size: float, rng: Generator) -> Array:
    """Allow for half an item more of each class, whose curve values are ``typical[class]``."""
    amounts = rng.exponential(size=shares.shape) * (rng.random(shares.shape) < 0.5)
    if shares.shape[1] == 2:
        return (size * shares + amounts @ typical) / (size + amounts.sum(axis=1, keepdims=True))
    # Each class meets just one rival, or many classes' additions would swamp a small target.
    rival = np.roll(amounts, 1, axis=1)
    return (size * shares + amounts * typical.diagonal()) / (size + amounts + rival)


@dataclass
class StableDensities(Extrapolation):
    """A target whose mean features are a mixture of the classes' mean features.

    Near its estimate, a technique matches the means of ``n_classes - 1`` contrasts. Replicates
    solve those equations exactly, so a weak classifier gives the wide interval it deserves.
    """

    prevalence: Array
    sizes: Array
    # For a group: the contrasts at the labeled scores and at the joint distribution's scores,
    # their means in the target, and their corrected totals by class.
    linearize: Callable[[int], tuple[Array, Array, Array, Array]]
    weights: Array
    score_scale: Any
    class_densities: Array
    residuals: Array
    flexibility: float  # how many parameters of the contrasts' shape were fitted to the labels
    unlabeled: Array  # the classes whose densities only the curve gives

    def _without_optimism(self, labeled: Array, totals: Array) -> Array:
        """Shrink the gaps between the classes by the part that is a shape fitted to noise."""
        unrelated = np.outer(totals.sum(axis=1), normalize(totals[0]))
        gaps = (totals - unrelated).diagonal()[1:]
        effects = (labeled - totals[1:].sum(axis=1)) * self.residuals[:, 1:]
        # Each such parameter adds about one variance to a squared gap.
        optimism = self.flexibility * np.mean(self.weights**2 @ effects**2 / (gaps**2 + 1e-300))
        return unrelated + max(1 - optimism, 0) * (totals - unrelated)

    def terms(self, group: int) -> tuple[Terms, Any]:
        labeled, support, observed, hopeful = self.linearize(group)
        totals = self._without_optimism(labeled, hopeful)
        means = normalize_by_first(totals)
        unmix = _solve(means, np.eye(len(means)))
        solution = unmix @ np.append(1, observed)
        center = solution.clip(0, 1)  # the noise is that of the nearest possible shares
        noise = _ItemNoise(
            support @ unmix[:, 1:].T, self.class_densities, center, self.sizes[group]
        )
        features = np.column_stack([np.ones(len(labeled)), labeled])
        terms = Terms(features, self.weights, totals, 1.0, self.score_scale, hopeful - totals)
        return terms, (means, noise, solution)

    def shares(
        self, group: int, state: Any, totals: Array, scopes: Sequence[str], rng: Generator
    ) -> list[Array]:
        (means, noise, solution), size = state, self.sizes[group]
        batch = noise.draw(len(totals), rng)
        shares = [np.broadcast_to(noise.center, batch.shape)]
        for scope in scopes:
            shares.append(batch)
            if scope == "population":
                possible = batch.clip(0, 1)
                drawn = _beta(possible, possible * (1 - possible) / (size + 1), rng)
                drawn = _add_unseen_items(drawn, np.eye(len(means)), size, rng)
                shares[-1] = batch + drawn - possible
        observed = np.stack([each @ means.T for each in shares], axis=-1)
        drawn_means = normalize_by_first(totals)
        if len(self.unlabeled):
            others = np.delete(means, self.unlabeled, axis=1).mean(axis=1, keepdims=True)
            factors = rng.uniform(*_DISTINCTNESS, (len(totals), 1, len(self.unlabeled)))
            drawn_means[..., self.unlabeled] = others + factors * (
                means[:, self.unlabeled] - others
            )
        solved = np.moveaxis(_solve(drawn_means, observed), -1, 0)
        return list(solved + (solution - noise.center).clip(-2, 2))

    def count_reversals(self, terms: Terms, totals: Array) -> int:
        means, drawn_means = (normalize_by_first(each) for each in (terms.totals, totals))
        drawn_means[..., self.unlabeled] = means[:, self.unlabeled]
        signs = [_orientation(each) for each in (means, drawn_means)]
        return int(np.count_nonzero(signs[0] * signs[1] <= 0))


class _ItemNoise:
    """How far a batch's shares may lie from ``center``, because scores vary within each class.

    ``votes`` (n_points, n_classes) is what an item at each score adds to the estimate.
    """

    def __init__(self, votes: Array, densities: Array, center: Array, size: float) -> None:
        self.center, means = center, densities.T @ votes
        self.by_class = np.maximum(densities.T @ votes**2 - means**2, 0) + 1e-30
        # Half an item more of each class keeps an absent class's own spread in the picture.
        self.extra = 0.5 / size
        counts = center + self.extra
        within = (votes.T * (densities @ counts)) @ votes - (means.T * counts) @ means
        variances, directions = np.linalg.eigh(within / size)
        self.root = (directions * np.sqrt(np.maximum(variances, 0))) @ directions.T

    def draw(self, n_draws: int, rng: Generator) -> Array:
        """As in Wilson's interval, each draw's spread is that under the drawn shares."""
        errors = rng.standard_normal((n_draws, len(self.root))) @ self.root
        bounded, stretch = errors.clip(-1, 1), np.zeros_like(errors)
        at_center = self.by_class / ((self.center + self.extra) @ self.by_class)
        for _ in range(2):
            shares = (self.center + errors + stretch).clip(0, 1)
            stretch = bounded * (np.sqrt((shares + self.extra) @ at_center) - 1)
        stretch -= (stretch @ np.ones(len(self.root)))[:, None] * normalize(self.center)
        return self.center + errors + stretch


def _orientation(means: Array) -> Array:
    """The sign of the determinant of class means whose first feature is 1."""
    gaps = means[..., 1:, 1:] - means[..., 1:, :1]
    return np.sign(gaps[..., 0, 0]) if gaps.shape[-1] == 1 else np.linalg.slogdet(gaps)[0]


def normalize_by_first(totals: Array) -> Array:
    """Class means from totals whose first feature is 1."""
    return totals / np.maximum(totals[..., :1, :], 1e-12)


def _solve(means: Array, observed: Array) -> Array:
    """Batched linear solve. The jitter turns a singular system into an extreme solution."""
    means = means + 1e-11 * np.eye(means.shape[-1]) * (1 + np.abs(means))
    means[..., 0, :] = 1
    return np.linalg.solve(means, observed)
