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
_SHORT_GAP = 0.125  # of the labeled range: steps this short, such as tenths, are mere rounding
_ROUNDING = 0.05  # of a longer gap beside a score, so that 0.33 is the rating 1/3
_CLASS_LABELS = 100  # fewer leave gaps in a predicted class's top scores by chance


class Support:
    """The ranges of scores that the labels leave out.

    With more than two classes these are ranges of the top score, the ends of each column, and
    predicted classes that no labeled item has.
    """

    def __init__(self, scale: Scale, labeled: Array, clusters: Array | None = None) -> None:
        self.scale, self.n_units = scale, len(labeled if clusters is None else np.unique(clusters))
        if clusters is not None:  # a cluster's copies of one score count once
            rows = np.unique(np.column_stack([clusters, labeled]), axis=0, return_index=True)[1]
            labeled = labeled[rows]
        positions = scale.linear(labeled)
        if labeled.ndim == 1:
            self.gaps = _gaps(positions)
            return
        top, predicted = positions.max(axis=1), labeled.argmax(axis=1)
        ends = [_gaps(column)[[0, -1], [1, 0]] for column in positions.T]
        self.gaps, (self.lowest, self.highest) = _gaps(top), np.array(ends).T
        counts = np.bincount(predicted, minlength=len(ends))
        self.own_gaps = {
            k: _gaps(top[predicted == k]) for k in np.flatnonzero(counts >= _CLASS_LABELS)
        }
        self.own_gaps |= dict.fromkeys(np.flatnonzero(counts == 0), np.array([[-np.inf, np.inf]]))

    def lacks(self, scores: Array) -> Array:
        """Which of the scores are out of the labels' reach."""
        positions = self.scale.linear(scores)
        if scores.ndim == 1:
            return _is_in(self.gaps, positions)
        columns = np.ascontiguousarray(positions.T)  # so that every step runs along long vectors
        top = columns.max(axis=0)
        is_lacking = _is_in(self.gaps, top)
        for column, lowest, highest in zip(columns, self.lowest, self.highest, strict=True):
            if lowest > 0 or highest < 1:
                is_lacking |= (column < lowest) | (column > highest)
        for k, gaps in self.own_gaps.items():
            (rows,) = (columns[k] == top).nonzero()
            rows = rows[_is_in(gaps, top[rows])]
            is_lacking[rows[scores[rows].argmax(axis=1) == k]] = True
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
    (before,) = (ordered[1:] > ordered[:-1]).nonzero()
    starts, ends = ordered[before], ordered[before + 1]
    lengths = (ends - starts)[1:-1]
    if len(lengths):
        least = _ROUNDING * np.concatenate([lengths[:1], lengths, lengths[-1:]])
        if (step := np.median(lengths)) < _SHORT_GAP * lengths.sum():
            least = np.maximum(least, 0.75 * step)
    else:
        least = np.full(2, 1e-3 * abs(values[0]) + 1e-9)
    below = ordered[(before + 1 - _NEIGHBORS).clip(1)]
    above = ordered[(before + _NEIGHBORS).clip(max=len(values))]
    starts, ends = (
        starts + np.maximum(starts - below, least),
        ends - np.maximum(above - ends, least),
    )
    return np.column_stack([starts, ends])[starts < ends]


def _is_in(gaps: Array, values: Array) -> Array:
    is_inside = np.zeros(len(values), dtype=bool)
    for start, end in gaps:
        is_inside |= (values > start) & (values < end)
    return is_inside
