"""Bands of the scores, wide enough that the labels in each show its mix of classes."""

import numpy as np

from skquant._scores.features import Bins
from skquant._scores.scale import Scale
from skquant._typing import Array

_LABELS_PER_BAND = 30  # with many classes; fewer would hide a band's mix in noise


class ScoreBands(Bins):
    """Ranges of the score; with more than two classes, of the top score in each top class."""

    def __init__(self, scale: Scale, labeled: Array) -> None:
        self.scale, n_views = scale, scale.n_channels
        n_levels = count_bands(len(labeled))
        if labeled.ndim == 2:
            n_levels = int(np.clip(len(labeled) / (_LABELS_PER_BAND * n_views), 2, n_levels))
        places = top_score(scale, labeled)
        distinct, members = np.unique(places, return_inverse=True)
        (cuts,) = np.diff(join_strata(members, places, n_levels)).nonzero()
        self.edges = (distinct[cuts] + distinct[cuts + 1]) / 2
        self.shape = (1, n_views * (len(self.edges) + 1))

    def locate(self, scores: Array) -> Array:
        if scores.ndim == 1:
            return self.edges.searchsorted(self.scale.linear(scores))
        top = scores.argmax(axis=1)
        places = self.scale.linear(scores)[np.arange(len(top)), top]
        return sum((places > edge for edge in self.edges), top * (len(self.edges) + 1))


def count_bands(n_labels: int, most: int = 12) -> int:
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
