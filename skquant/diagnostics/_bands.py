"""The labels, the base and targets, counted in bands of the scores."""

from functools import partial
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.bands import count_bands, join_strata, top_score
from skquant._scores.features import Bins
from skquant._scores.parts import with_squares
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
        n_bands = count_bands(calibrated.n_labels, max_bands)
        strata = calibrated.strata
        self._bins = strata.bins
        members, n_views, n_strata = strata.members, *strata.bins.shape
        runs = join_strata(members[0], top_score(calibrated.scale, calibrated.scores), n_bands)
        runs = np.pad(runs, (0, n_strata - len(runs)), "edge")
        fine = None if base is None else base.strata_weights
        ratings = find_ratings(calibrated.counted_scores)
        if len(ratings):
            # Scores between the ratings get a band of their own, which a new scale would fill.
            self._bins, runs = _Ratings(ratings), np.append(runs, runs[-1] + 1)
            fine = self._bins.matrix(calibrated.joint.scores).T @ calibrated.joint.score_density
        self.n_ordered = int(runs.max()) + 1
        if n_views == 2:
            top_classes = np.arange(n_strata).clip(max=calibrated.n_classes - 1)
            runs = np.append(runs, self.n_ordered + top_classes)
        self._merge = np.eye(runs.max() + 1)[runs]
        labeled = self._bins.matrix(calibrated.counted_scores) @ self._merge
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
        statistic = partial(with_squares, self.calibrated.smooth_total(self._bins))
        keys, sizes, (totals, *others) = summarize(stream, statistic, *more)
        mass, squares = (each @ self._merge for each in np.hsplit(totals, 2))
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


def _local_sizes(shares: Array, squares: Array, n_views: int) -> Array:
    """The number of unweighted items that would give each share its variance, or a larger one."""
    overall = squares.sum(axis=-1, keepdims=True) / n_views
    return 1 / np.maximum(squares / np.maximum(shares, 1e-300), overall)
