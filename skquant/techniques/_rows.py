"""Each item's class densities, kept in half the bytes of its scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from skquant._scores.parts import Part, Statistic
from skquant._typing import Array

# Keeps an item that no class explains from making the likelihood zero.
_FLOOR = np.float32(2.0**-31)
# Two bytes hold five bits of a float32's exponent and eleven of its fraction: the range from the
# floor to 1. NumPy's own half precision has too little range, and converts ten times slower.
_DROPPED_BITS = 12
_RUN = 32  # neighboring items that thinning keeps together: a cache line or two


def _store(densities: Array, out: Array) -> None:
    if out.dtype == np.float32:
        np.add(densities, _FLOOR, out=out, casting="same_kind")
        return
    scaled = densities / (densities.sum(axis=0) + _FLOOR**3) + _FLOOR
    out[:] = (scaled.astype(np.float32).view(np.uint32) + 2 ** (_DROPPED_BITS - 1)) >> _DROPPED_BITS


@dataclass
class Rows:
    """One part's class densities, ordered by group."""

    keys: list[Any] | None
    sizes: Array
    stored: Array  # (n_classes, n_items), so that every step runs along long, dense vectors
    weights: Array | None
    ends: Array
    totals: list[Array]  # of statistics that need the scores, which are not kept

    @classmethod
    def read(
        cls, densities: Callable[[Array], Array], statistics: Sequence[Statistic], part: Part
    ) -> Self:
        dtype = np.float32 if part.scores.itemsize > 4 else np.uint16
        stored, filled = np.empty(part.scores.shape[::-1], dtype), 0
        with np.errstate():
            # NumPy broadcasts along vectors shorter than its buffer by copying them.
            np.setbufsize(1024)
            for block in part.blocks(np.float32):
                values = densities(block.scores)
                _store(values.T, stored[:, filled : filled + len(values)])
                filled += len(values)
        weights, ends = part.weights, np.array([0, filled])
        if part.groups is not None:
            order = part.by_group()
            stored, weights = stored.take(order, 1), None if weights is None else weights[order]
            ends = np.append(0, np.bincount(part.groups).cumsum())
        return cls(
            part.keys, part.sizes(), stored, weights, ends, [each(part) for each in statistics]
        )

    @property
    def n_groups(self) -> int:
        return len(self.sizes)

    def total_sizes(self) -> Array:
        return self.sizes

    def kept_totals(self, number: int) -> Array:
        return self.totals[number]

    def densities(self, items: slice) -> Array:
        """(n_classes, n_items) in single precision, up to a factor for each item."""
        stored = self.stored[:, items]
        if stored.dtype == np.float32:
            return stored
        bits = stored.astype(np.uint32)
        bits <<= _DROPPED_BITS
        bits |= _FLOOR.view(np.uint32)
        return bits.view(np.float32)

    def thin(self, stride: int) -> Self:
        """One in ``stride`` of the items, in short runs so that the others' memory is not read."""
        period = _RUN * stride
        whole = self.stored.shape[1] // period * period

        def pick(values: Array) -> Array:
            runs = values[..., :whole].reshape(*values.shape[:-1], -1, period)[..., :_RUN]
            last = values[..., whole : whole + _RUN]
            return np.concatenate([runs.reshape(*values.shape[:-1], -1), last], axis=-1)

        return replace(
            self,
            stored=pick(self.stored),
            weights=None if self.weights is None else pick(self.weights),
            ends=self.ends // period * _RUN + np.minimum(self.ends % period, _RUN),
        )
