"""Features whose totals are all that a counting or matching technique needs of the scores.

The features come in channels, and each item spreads one unit over every channel. Two-class
scores have one channel; rows may have one per class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from skquant._scores.parts import Block, Part, count_cells, sum_by_group
from skquant._scores.scale import Scale, as_columns
from skquant._scores.window import Window
from skquant._typing import Array


class Features(ABC):
    shape: tuple[int, int]  # channels, features in each

    @abstractmethod
    def matrix(self, scores: Array) -> Any:
        """Each item's features, as a dense or sparse (n, channels * features) array."""

    @abstractmethod
    def add(self, totals: Array, block: Block) -> None:
        """Add a block's features to ``totals`` of shape (n_groups, channels * features)."""

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def total(self, part: Part) -> Array:
        totals = np.zeros((part.n_groups, self.size))
        for block in part.blocks():
            self.add(totals, block)
        return totals

    def by_class(self, scores: Array, mass: Array) -> Array:
        """The features' totals under each column of ``mass`` (n, n_classes)."""
        return (self.matrix(scores).T @ mass).reshape(*self.shape, -1)


class Probabilities(Features):
    """A function of the scores that gives class probabilities, or the second of two."""

    def __init__(self, function: Callable[[Array], Array], n_classes: int) -> None:
        self.function, self.shape = function, (1, n_classes)

    def matrix(self, scores: Array) -> Array:
        return as_columns(self.function(scores))

    def add(self, totals: Array, block: Block) -> None:
        values = self.function(block.scores)
        sums = sum_by_group(values, block, len(totals))
        if values.ndim == 2:
            totals += sums
            return
        is_plain = block.weights is None and block.groups is None
        size = len(values) if is_plain else sum_by_group(np.ones(len(values)), block, len(totals))
        totals[:, 0] += size - sums
        totals[:, 1] += sums


class Bins(Features):
    """Features that put each item in one bin of each channel."""

    @abstractmethod
    def locate(self, scores: Array) -> Array:
        """Each item's bin, as (n,) or (n, channels)."""

    def _columns(self, bins: Array) -> Array:
        bins = bins.astype(np.intp, copy=False)
        return bins if bins.ndim == 1 else bins + np.arange(self.shape[0]) * self.shape[1]

    def matrix(self, scores: Array) -> csr_array:
        columns = self._columns(self.locate(scores)).ravel()
        ends = np.arange(len(scores) + 1) * self.shape[0]
        shape = (len(scores), self.size)
        return csr_array((np.ones(len(columns)), columns, ends), shape=shape)

    def by_class(self, scores: Array, mass: Array) -> Array:
        if self.shape[0] > 1:
            return super().by_class(scores, mass)
        bins = self.locate(scores).ravel()
        return np.array([np.bincount(bins, column, self.shape[1]) for column in mass.T]).T[None]

    def add(self, totals: Array, block: Block) -> None:
        count_cells(totals, self._columns(self.locate(block.scores)), block)


class TopClass(Bins):
    """The column with the highest score."""

    def __init__(self, n_classes: int) -> None:
        self.shape = (1, n_classes)

    def locate(self, scores: Array) -> Array:
        return scores.argmax(axis=1)


class Above(Probabilities):
    """Whether a two-class score exceeds a threshold."""

    def __init__(self, threshold: float) -> None:
        super().__init__(partial(np.less, threshold), 2)


class EqualBins(Bins):
    """Equal bins over a window, for each column. A score on an edge is in the upper bin."""

    def __init__(self, window: Window, n_bins: int) -> None:
        self.window, self.shape = window, (window.scale.n_channels, n_bins)

    def locate(self, scores: Array) -> Array:
        n_bins = self.shape[1]
        # The nudge keeps ties such as 0.7 on their edge after rounding to float32.
        places = self.window(scores) * (n_bins * (1 + 1e-7))
        return places.clip(0, n_bins - 1, out=places).astype(np.intp)


class EdgeBins(Bins):
    """Bins between ``edges`` (channels, n_edges) on the linear scale. Ties go to the upper bin."""

    def __init__(self, scale: Scale, edges: Array) -> None:
        self.scale, self.edges, self.shape = scale, edges, (len(edges), edges.shape[1] + 1)

    def locate(self, scores: Array) -> Array:
        pairs = zip(self.edges, np.atleast_2d(self.scale.linear(scores).T), strict=True)
        return np.array([edges.searchsorted(column, side="right") for edges, column in pairs]).T
