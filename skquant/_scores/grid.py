"""Counts of two-class scores on a fine grid, which stand in for the rows."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import expit

from skquant._scores.features import Features
from skquant._scores.outliers import NARROW_BAND
from skquant._scores.parts import Part, count_cells
from skquant._scores.scale import Scale
from skquant._typing import Array

# A cell is the leading bits of the score's odds as a float32: 256 cells to each doubling of the
# odds, so that both tails are resolved as finely as the middle and no logarithm is taken.
_DROPPED_BITS = 15
N_CELLS = 2 ** (31 - _DROPPED_BITS)
_INFINITE_CELL = int(np.float32(np.inf).view(np.uint32)) >> _DROPPED_BITS


class Grid:
    """The cells, each represented by a labeled score inside it or else by its midpoint.

    Preferring labeled scores makes the grid exact for ratings and verdicts.
    """

    def __init__(self, scale: Scale, labeled_scores: Array) -> None:
        self.scale, self._stretch = scale, None
        ordered = np.sort(labeled_scores)
        low, high = scale.logits(ordered[[len(ordered) // 10, -1 - len(ordered) // 10]])
        if scale.is_probability and 0 < high - low < NARROW_BAND:
            self._stretch = Scale(1, False, center=(low + high) / 2, spread=(high - low) / 4)
        places = (d for d in (2, 3) if abs(ordered - ordered.round(d)).max() < 1e-7)
        self._decimals = next(places, 0) if scale.is_probability else 0
        cells = self.locate(ordered)
        starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1]))
        self.labeled_cells = cells[starts]
        self._labeled_values = ordered[(starts + np.append(starts[1:], len(cells)) - 1) // 2]

    def locate(self, scores: Array) -> Array:
        """Each score's cell."""
        stretch = self._stretch
        share = stretch.squash(self.scale.logits(scores)) if stretch else self.scale.squash(scores)
        odds = np.empty(len(scores), dtype=np.float32)
        with np.errstate(divide="ignore", under="ignore"):
            np.divide(share, 1 - share, out=odds, casting="same_kind")
        bits = odds.view(np.uint32)
        bits >>= _DROPPED_BITS
        return bits.astype(np.intp)

    def values(self, cells: Array) -> Array:
        """The score that represents each of the sorted ``cells``."""
        bits = (np.minimum(cells, _INFINITE_CELL - 1) << _DROPPED_BITS) + 2 ** (_DROPPED_BITS - 1)
        odds = bits.astype(np.uint32).view(np.float32).astype(float)
        values = (self._stretch or self.scale).unsquash(odds)
        values = self.scale.unfenced(expit(values)) if self._stretch else values
        if self._decimals:
            # Rounded scores must stay on their side of a bin's edge.
            rounded = values.round(self._decimals)
            np.copyto(values, rounded, where=self.locate(rounded) == cells)
        at = cells.searchsorted(self.labeled_cells).clip(max=len(cells) - 1)
        is_labeled = cells[at] == self.labeled_cells
        values[at[is_labeled]] = self._labeled_values[is_labeled]
        return values

    def compact(self, counts: csr_array) -> tuple[Array, csr_array]:
        """The scores of the occupied cells, and ``counts`` with only their columns."""
        is_occupied = np.zeros(N_CELLS, dtype=bool)
        is_occupied[counts.indices] = True
        occupied = np.flatnonzero(is_occupied)
        column = np.empty(occupied[-1] + 1, dtype=counts.indices.dtype)
        column[occupied] = np.arange(len(occupied))
        entries = (counts.data, column.take(counts.indices), counts.indptr)
        return self.values(occupied), csr_array(entries, shape=(counts.shape[0], len(occupied)))

    def total(self, features: Sequence[Features], part: Part) -> Array:
        """Each ``features.total(part)`` side by side, with features computed once for each cell."""
        counts = self.count(part)
        if not counts.nnz:
            return np.zeros((part.n_groups, sum(each.size for each in features)))
        scores, counts = self.compact(counts)
        totals = (counts @ each.matrix(scores) for each in features)
        return np.hstack([each.toarray() if issparse(each) else each for each in totals])

    def count(self, part: Part) -> csr_array:
        """The weight in each cell, as (n_groups, N_CELLS). A row may list a cell twice."""
        if self not in part.cell_counts:
            part.cell_counts[self] = self._count(part)
        return part.cell_counts[self]

    def _count(self, part: Part) -> csr_array:
        shape = (part.n_groups, N_CELLS)
        if part.n_groups * N_CELLS <= 4 * len(part.scores):
            dense = np.zeros(shape)
            for block in part.blocks():
                count_cells(dense, self.locate(block.scores), block)
            filled = np.flatnonzero(dense > 0)
            ends = filled.searchsorted(np.arange(part.n_groups + 1) * N_CELLS)
            return csr_array((dense.ravel()[filled], filled % N_CELLS, ends), shape=shape)
        # Few items to a group: listing them is smaller than a table of cells.
        cells = np.concatenate([self.locate(block.scores) for block in part.blocks()])
        weights = np.ones(len(cells)) if part.weights is None else part.weights.copy()
        ends = np.array([0, len(cells)])
        if part.groups is not None:
            order = part.by_group()
            cells, weights = cells[order], weights[order]
            ends = np.append(0, np.bincount(part.groups).cumsum())
        return csr_array((weights, cells, ends), shape=shape)
