"""The scores that no label is near, where a calibration curve is only a guess."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from skquant._scores.features import Features
from skquant._scores.parts import Block
from skquant._scores.scale import Scale
from skquant._typing import Array

# Labels reach as far into a gap as this many of them span beside it. A random sample leaves
# about a twentieth of one label's share out of reach; a rating with that many reaches no other.
_NEIGHBORS = 10
_SHORT_GAP = 0.125  # of the labeled range: spans scores rounded to tenths, but no missing rating
_ROUNDING = 0.05  # of the gap beside a score, so that 0.33 is the rating 1/3


class Support:
    """The ranges of scores that the labels leave out.

    With more than two classes these are ranges of the top score, the ends of each column, and
    predicted classes that no labeled item has.
    """

    def __init__(self, scale: Scale, labeled: Array) -> None:
        self.scale, positions = scale, scale.linear(labeled)
        if labeled.ndim == 1:
            self.gaps = _gaps(positions)
            return
        self.gaps = _gaps(positions.max(axis=1))
        ends = [_gaps(column)[[0, -1], [1, 0]] for column in positions.T]
        self.lowest, self.highest = np.array(ends).T
        self.is_predicted = np.bincount(labeled.argmax(axis=1), minlength=len(ends)) > 0

    def lacks(self, scores: Array) -> Array:
        """Which of the scores are out of the labels' reach."""
        positions = self.scale.linear(scores)
        is_lacking = np.zeros(len(scores), dtype=bool)
        if scores.ndim == 2:
            top = scores.argmax(axis=1)
            is_beyond = (positions < self.lowest) | (positions > self.highest)
            is_lacking = ~self.is_predicted[top]
            is_lacking[np.flatnonzero(is_beyond) // scores.shape[1]] = True
            positions = positions[np.arange(len(top)), top]
        for start, end in self.gaps:
            is_lacking |= (positions > start) & (positions < end)
        return is_lacking


class Unreached(Features):
    """Some features of the items that no label is near, and zero for the others."""

    def __init__(self, support: Support, features: Features) -> None:
        self.support, self.features, self.shape = support, features, features.shape

    def matrix(self, scores: Array) -> csr_array:
        (rows,) = self.support.lacks(scores).nonzero()
        if not len(rows):
            return csr_array((len(scores), self.size))
        own = coo_array(self.features.matrix(scores[rows]))
        return csr_array((own.data, (rows[own.row], own.col)), (len(scores), self.size))

    def add(self, totals: Array, block: Block) -> None:
        if (is_lacking := self.support.lacks(block.scores)).any():
            self.features.add(totals, Block._make(c if c is None else c[is_lacking] for c in block))


def _gaps(values: Array) -> Array:
    """The open ranges (n, 2) that the values do not reach. The first and last are unbounded."""
    ordered = np.concatenate([[-np.inf], np.sort(values), [np.inf]])
    span = ordered[-2] - ordered[1]
    (before,) = (np.diff(ordered) > _SHORT_GAP * span).nonzero()
    starts, ends = ordered[before], ordered[before + 1]
    below = ordered[(before + 1 - _NEIGHBORS).clip(1)]
    above = ordered[(before + _NEIGHBORS).clip(max=len(values))]
    distinct = np.unique(values)
    outer = np.diff(distinct)[[0, -1]] if span else np.full(2, 1e-3 * abs(distinct[0]) + 1e-9)
    least = _ROUNDING * np.concatenate([outer[:1], (ends - starts)[1:-1], outer[1:]])
    starts, ends = (
        starts + np.maximum(starts - below, least),
        ends - np.maximum(above - ends, least),
    )
    return np.column_stack([starts, ends])[starts < ends]
