"""Bands of the scores, wide enough that the labels in each show its mix of classes."""

import numpy as np

from skquant._scores.features import Bins
from skquant._scores.scale import Scale
from skquant._typing import Array

MOST_BANDS = 12
_BANDS_PER_COLUMN = 6  # with many classes, whose columns mostly say the same


class ScoreBands(Bins):
    """Ranges of the score, or with more than two classes of each column."""

    def __init__(self, scale: Scale, labeled: Array) -> None:
        n_bands = count_bands(len(labeled), MOST_BANDS if labeled.ndim == 1 else _BANDS_PER_COLUMN)
        self.scale, self.shape = scale, (scale.n_channels, n_bands)
        self.edges = np.full((n_bands - 1, scale.n_channels), np.inf)
        for edges, places in zip(self.edges.T, np.atleast_2d(scale.linear(labeled).T), strict=True):
            distinct, members = np.unique(places, return_inverse=True)
            (cuts,) = np.diff(join_strata(members, places, n_bands)).nonzero()
            edges[: len(cuts)] = (distinct[cuts] + distinct[cuts + 1]) / 2

    def locate(self, scores: Array) -> Array:
        columns = np.ascontiguousarray(np.atleast_2d(self.scale.linear(scores).T))
        bands = np.zeros(columns.shape, np.uint8)
        for edges in self.edges:
            bands += (columns > edges[:, None]).view(np.uint8)
        return bands.T


def count_bands(n_labels: int, most: int = MOST_BANDS) -> int:
    return int(np.clip(np.sqrt(n_labels) / 2.5, 5, most))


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
