"""How the labeled sample stands to a data set: weights recovered from the scores alone."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import xlogy

from skquant._scores.features import Bins, EdgeBins
from skquant._scores.labels import find_codes
from skquant._scores.scale import Scale
from skquant._typing import Array

_MAX_STRATA = 512
# The gain in log likelihood that a change in the sampling rate must show to be believed.
_SPLIT_EVIDENCE = 3.0


@dataclass(frozen=True)
class Design:
    """What the user knows of how the labeled items were chosen."""

    selection: Array | None = None  # inverse selection probability
    exposure: Array | None = None
    clusters: Array | None = None  # codes
    strata: Array | None = None  # codes

    def weights(self, n_labels: int) -> Array:
        """Selection times exposure, with a sum of 1."""
        weights = np.full(n_labels, 1 / n_labels)
        for factor in (self.selection, self.exposure):
            if factor is not None:
                weights = weights * factor
                weights /= weights.sum()
        return weights

    def weights_beyond_score(self, scores: Array) -> Array:
        """:meth:`weights`, without each factor that the two-class ``scores`` explain.

        Others stay whole: their local mean depends on the labels, so dividing by it adds bias.
        """
        weights = np.ones(len(scores))
        for factor in (self.selection, self.exposure):
            if factor is not None:
                weights = weights * factor
                local = local_weights(scores, weights)
                if effective_size(local) > max(0.7 * len(scores), 1.2 * effective_size(weights)):
                    weights = local
        return weights

    def cluster_effect(self, scores: Array, codes: Array) -> float:
        """How many labeled items are worth one independent label."""
        if self.clusters is None:
            return 1.0
        sizes = np.bincount(self.clusters)
        # The scores' share of the labels is left in, which errs toward a larger effect.
        hits = (codes == np.bincount(codes).argmax()).astype(float)
        hits -= hits.mean()
        largest = sizes @ sizes / len(scores)
        if not hits.any():
            return float(largest)
        return float(
            np.clip((np.bincount(self.clusters, hits) ** 2).sum() / (hits @ hits), 1, None)
        )


def effective_size(weights: Array) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _edges_between(values: Array, n_strata: int) -> Array:
    """Edges between distinct values, evenly spaced by rank but finer toward both ends."""
    distinct = np.unique(values)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) >= n_strata:
        spacing = (1 - np.cos(np.linspace(0, np.pi, n_strata - 1))) / 2
        gaps = np.unique((spacing * gaps[-1]).round().astype(np.intp))
    return (distinct[gaps] + distinct[gaps + 1]) / 2


class _RowStrata(Bins):
    """Two ways to divide rows: by the top score, and by the top class."""

    def __init__(self, scale: Scale, labeled: Array) -> None:
        self.scale = scale
        self.edges = _edges_between(scale.unit(labeled).max(axis=1), 16)
        self.shape = (2, max(len(self.edges) + 1, scale.n_columns))

    def locate(self, scores: Array) -> Array:
        top = scores.argmax(axis=1)
        confidence = self.scale.unit(scores)[np.arange(len(top)), top]
        return np.array([sum((confidence >= edge for edge in self.edges), 0 * top), top]).T


class ScoreStrata:
    """Narrow strata of the scores, and weights that match the labeled items to a data set.

    Neighboring strata share a weight unless their sampling rates plainly differ, so a random
    sample keeps nearly equal weights while a stratified one gets its design weights back.
    """

    def __init__(self, scale: Scale, labeled: Array, cluster_effect: float = 1.0) -> None:
        self.cluster_effect = cluster_effect
        self.bins: Bins
        if labeled.ndim == 1:
            self.bins = EdgeBins(scale, _edges_between(scale.linear(labeled), _MAX_STRATA)[None])
        else:
            self.bins = _RowStrata(scale, labeled)
        self.members = self.bins.locate(labeled).T

    def weights(self, start: Array, totals: Array, size: float) -> Array:
        """Adjust the labels' ``start`` weights to the ``totals`` of ``size`` items in ``bins``."""
        weights = start
        views = zip(self.members, totals.reshape(self.bins.shape), strict=True)
        for view, (members, wanted) in enumerate(views):
            have = np.bincount(members, weights, len(wanted))
            # Classes have no order of their own, so those sampled alike are made neighbors.
            order = np.arctan2(wanted / wanted.sum(), have).argsort() if view else slice(None)
            factors = np.empty(len(have))
            worth = effective_size(weights) / self.cluster_effect
            factors[order] = pooled_ratios(
                have[order] * worth, wanted[order] * (size / wanted.sum())
            )
            weights = weights * factors[members]
            weights /= weights.sum()
        return weights

    def undo_lean(self, exposure: Array, counts: Array, mean: float, size: float) -> Array | None:
        """Selection weights that bring the labels' ``exposure`` down to a data set's ``mean``.

        The chance of selection is taken to be exposure to some power from 0 to 1.
        """
        positive = np.maximum(exposure, exposure[exposure > 0].min())

        def excess(power: float) -> float:
            start = positive**-power
            return self.weights(start / start.sum(), counts, size) @ exposure / mean - 1

        if excess(0) < 1e-9:
            return None
        return positive ** -(1.0 if excess(1) >= 0 else brentq(excess, 0, 1, xtol=0.01))

    def could_hold_sample(self, counts: Array) -> bool:
        """Whether a data set with these ``counts`` has room for the labeled items."""
        views = zip(self.members, counts.reshape(self.bins.shape), strict=True)
        return all((np.bincount(members, None, len(n)) <= n + 1e-6).all() for members, n in views)


def within_reach(totals: Array, unreached: Array) -> Array:
    """The strata's totals without the items that no label is near, unless that leaves none."""
    left = (totals - unreached).clip(0)
    return left if left.sum() > 1e-9 * totals.sum() else totals


def pooled_ratios(sample: Array, population: Array) -> Array:
    """``population / sample``, pooled over runs of strata by binary segmentation."""
    sums = np.zeros((2, len(sample) + 1))
    np.cumsum([sample, population], axis=1, out=sums[:, 1:])
    ratios, runs = np.empty(len(sample)), [(0, len(sample))]
    while runs:
        first, last = runs.pop()
        left = sums[:, first + 1 : last + 1] - sums[:, first, None]
        right = left[:, -1:] - left
        fit = _log_likelihood(left) + _log_likelihood(right)
        gain = np.where(np.minimum(left[0], right[0]) > 1e-9, fit - fit[-1], 0)
        best = int(gain.argmax())
        if gain[best] > _SPLIT_EVIDENCE:
            runs += [(first, first + best + 1), (first + best + 1, last)]
        else:
            ratios[first:last] = left[1, -1] / left[0, -1]
    return ratios


def _log_likelihood(counts: Array) -> Array:
    total = counts[0] + counts[1]
    return xlogy(counts, counts).sum(axis=0) - xlogy(total, total)


def local_weights(scores: Array, weights: Array) -> Array:
    """Remove the part of ``weights`` that depends on the score, which a curve does not need."""
    ranks = find_codes(scores)[1]
    sums = np.zeros((2, ranks.max() + 2))
    np.cumsum([np.bincount(ranks, weights), np.bincount(ranks)], axis=1, out=sums[:, 1:])
    reach = np.sqrt(len(scores))
    first = np.minimum(sums[1].searchsorted(sums[1, ranks + 1] - reach), ranks)
    last = np.maximum(sums[1].searchsorted(sums[1, ranks] + reach, side="right") - 1, ranks + 1)
    total, count = sums[:, last] - sums[:, first]
    return weights * count / np.maximum(total, 1e-300)
