"""Bands of the scores, wide enough that the labels in each show its mix of classes."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import Bins
from skquant._scores.parts import Part
from skquant._scores.scale import Scale
from skquant._scores.stream import Stream
from skquant._target import summarize
from skquant._typing import Array
from skquant.joint import normalize

MAX_RATINGS = 25


class Bands:
    """The labels and the base, by band.

    The first ``n_ordered`` bands divide the score, or with more than two classes the top score.
    With more classes, one band for each top class follows, so that an item is in two bands.
    """

    def __init__(self, calibrated: Calibrated, max_bands: int = 12) -> None:
        self.calibrated, base, weights = calibrated, calibrated.base, calibrated.weights
        n_bands = int(np.clip(np.sqrt(calibrated.n_labels) / 2.5, 5, max_bands))
        strata = calibrated.strata
        self._bins = strata.bins
        members, n_views, n_strata = strata.members, *strata.bins.shape
        runs = join_strata(members[0], top_score(calibrated.scale, calibrated.scores), n_bands)
        runs = np.pad(runs, (0, n_strata - len(runs)), "edge")
        fine = None if base is None else base.strata_weights
        ratings = find_ratings(calibrated.as_counted(calibrated.scores))
        if len(ratings):
            # Scores between the ratings get a band of their own, which a new scale would fill.
            self._bins, runs = _Ratings(ratings), np.append(runs, runs[-1] + 1)
            fine = self._bins.matrix(calibrated.joint.scores).T @ calibrated.joint.score_density
        self.n_ordered = int(runs.max()) + 1
        if n_views == 2:
            top_classes = np.arange(n_strata).clip(max=calibrated.n_classes - 1)
            runs = np.append(runs, self.n_ordered + top_classes)
        self._merge = np.eye(runs.max() + 1)[runs]
        labeled = self._bins.matrix(calibrated.as_counted(calibrated.scores)) @ self._merge
        mass, squares = weights @ labeled, weights**2 @ labeled
        mix = normalize(labeled.T @ (calibrated.hits * weights[:, None]))
        worth = mass**2 / np.maximum(squares, 1e-300) / calibrated.cluster_effect
        self.label_counts = mix * worth[:, None]
        if base is None or fine is None:
            self.base_shares = mass
            self.base_sizes = _local_sizes(mass, squares, n_views) / calibrated.cluster_effect
        else:
            self.base_shares = fine @ self._merge * (n_views / fine.sum())
            self.base_sizes = np.full(len(mass), base.effective_size)

    def count(self, stream: Stream, *more: Any) -> tuple[Any, Array, Array, list[Any]]:
        """The groups' keys, shares and effective sizes (n_groups, n_bands), and ``more`` totals."""
        statistic = partial(_with_squares, self.calibrated.smooth_total(self._bins), self._merge)
        keys, sizes, (totals, *others) = summarize(stream, statistic, *more)
        mass, squares = np.hsplit(totals, 2)
        shares, squares = mass / sizes[:, 1:2], squares / sizes[:, 1:2] ** 2
        effective = _local_sizes(shares, squares, self._bins.shape[0])
        return keys, shares, effective, [each / sizes[:, 1:2] for each in others]


def find_ratings(scores: Array) -> Array:
    """The distinct two-class scores if they are few and repeated, as ratings are; else none."""
    values = np.unique(scores) if scores.ndim == 1 else np.empty(0)
    return values if len(values) <= min(MAX_RATINGS, len(scores) / 10) else values[:0]


class _Ratings(Bins):
    def __init__(self, ratings: Array) -> None:
        self.ratings, self.shape = ratings, (1, len(ratings) + 1)
        # A rating may come rounded, as 0.333 for 1/3.
        self.margin = np.diff(ratings).min(initial=np.ptp(ratings)) / 50

    def locate(self, scores: Array) -> Array:
        at = self.ratings.searchsorted(scores - self.margin).clip(max=len(self.ratings) - 1)
        return np.where(np.abs(self.ratings[at] - scores) <= self.margin, at, len(self.ratings))


def join_strata(members: Array, places: Array, n_bands: int) -> Array:
    """Each stratum's band, from the labeled items' strata and their ``places`` in [0, 1].

    Bands are even by a blend of rank and score, so that a thin tail is not lost in one of them.
    """
    counts = np.bincount(members)
    if np.count_nonzero(counts) <= n_bands:
        return np.maximum(np.cumsum(counts > 0) - 1, 0)
    ranks = (counts.cumsum() - counts / 2) / len(members)
    places = (places - places.min()) / np.ptp(places)
    means = np.maximum.accumulate(np.bincount(members, places) / np.maximum(counts, 1))
    return np.unique(((0.6 * ranks + 0.4 * means) * n_bands).astype(int), return_inverse=True)[1]


def top_score(scale: Scale, scores: Array) -> Array:
    return scale.linear(scores) if scores.ndim == 1 else scale.linear(scores).max(axis=1)


def _with_squares(statistic: Any, merge: Array, part: Part) -> Array:
    totals = statistic(part) @ merge
    if part.exposure is None:
        return np.hstack([totals, totals])
    return np.hstack([totals, statistic(replace(part, exposure=part.exposure**2)) @ merge])


def _local_sizes(shares: Array, squares: Array, n_views: int) -> Array:
    """The number of unweighted items that would give each share its variance, or a larger one."""
    overall = squares.sum(axis=-1, keepdims=True) / n_views
    return 1 / np.maximum(squares / np.maximum(shares, 1e-300), overall)
