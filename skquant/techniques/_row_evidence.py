"""A target's likelihood as a function of the shares of three or more classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from skquant._scores.parts import Part, key_positions
from skquant._scores.stream import Stream, check_sizes
from skquant._solvers import minimize_on_simplex
from skquant._typing import Array
from skquant.joint import normalize

_BLOCK_VALUES = 2**16
_WARM_UP_ROWS = 3000  # for each class
# Densities in [2**-31, 1] are kept in two bytes: five bits of a float32's exponent and eleven of
# its fraction. NumPy's own half precision has too little range, and converts ten times slower.
_FLOOR = np.float32(2.0**-31)
_DROPPED_BITS = 12


def _pack(densities: Array, out: Array) -> None:
    densities *= 1 / (np.ones(len(densities), np.float32) @ densities + _FLOOR**3)
    densities += _FLOOR
    bits = densities.view(np.uint32)
    bits += 2 ** (_DROPPED_BITS - 1)
    np.right_shift(bits, _DROPPED_BITS, out=out, casting="unsafe")


@dataclass
class _Rows:
    """One part's class densities, ordered by group."""

    keys: list[Any] | None
    sizes: Array
    packed: Array  # (n_classes, n_items), so that every step runs along long, dense vectors
    weights: Array | None
    ends: Array

    @property
    def n_groups(self) -> int:
        return len(self.sizes)

    def total_sizes(self) -> Array:
        return self.sizes

    def densities(self, items: slice) -> Array:
        """(n_classes, n_items), up to a factor for each item."""
        bits = np.left_shift(self.packed[:, items], _DROPPED_BITS, dtype=np.uint32)
        bits |= _FLOOR.view(np.uint32)
        return bits.view(np.float32)


def _read_rows(densities: Callable[[Array], Array], part: Part) -> _Rows:
    packed, filled = np.empty(part.scores.shape[::-1], np.uint16), 0
    for block in part.blocks():
        values = densities(block.scores.astype(np.float32, order="F"))
        _pack(values.T.astype(np.float32, copy=False), packed[:, filled : filled + len(values)])
        filled += len(values)
    weights, ends = part.weights, np.array([0, filled])
    if part.groups is not None:
        order = part.by_group()
        packed, weights = packed.take(order, axis=1), None if weights is None else weights[order]
        ends = np.append(0, np.bincount(part.groups).cumsum())
    return _Rows(part.keys, part.sizes(), packed, weights, ends)


def _thin(stride: int, rows: _Rows) -> _Rows:
    return replace(
        rows,
        packed=rows.packed[:, ::stride].copy(),
        weights=None if rows.weights is None else rows.weights[::stride],
        ends=-(-rows.ends // stride),
    )


def _row_terms(keys: list[Any] | None, shares: Array, rows: _Rows) -> Array:
    """Each group's sums of products of: 1, the log likelihood, and its slope for each class."""
    n_classes, n_items = rows.packed.shape
    terms = np.zeros((rows.n_groups, n_classes + 2, n_classes + 2))
    own_shares = shares[key_positions(rows.keys, keys)].astype(np.float32)
    units = np.ones(len(terms)) if rows.weights is None else np.maximum(rows.sizes[:, 1], 1e-300)
    step = _BLOCK_VALUES // n_classes
    for first in range(0, n_items, step):
        span = slice(first, min(first + step, n_items))
        low, last = rows.ends.searchsorted([first, span.stop - 1], side="right") - 1
        ends = rows.ends[low : last + 2].clip(first, span.stop) - first
        runs = list(enumerate(starmap(slice, pairwise(ends.tolist())), start=low))
        densities = rows.densities(span)
        mixed = np.concatenate([own_shares[group] @ densities[:, run] for group, run in runs])
        columns = np.empty((n_classes + 2, len(mixed)), np.float32)
        columns[0] = 1
        np.log(mixed, out=columns[1])
        np.multiply(densities, 1 / mixed, out=columns[2:])
        # Subtracting 1 changes nothing on the simplex, and keeps weak signals precise.
        columns[2:] -= 1
        if rows.weights is not None:
            weights = rows.weights[span] / units[low : last + 1].repeat(np.diff(ends))
            columns *= np.sqrt(weights, dtype=np.float32)
        terms[low : last + 1] += [columns[:, run] @ columns[:, run].T for _, run in runs]
    return terms.reshape(len(terms), -1) * units[:, None]


class RowEvidence:
    """Each row's densities, kept where the rows were."""

    def __init__(self, stream: Stream, densities: Callable[[Array], Array]) -> None:
        self.rows = stream.keep(partial(_read_rows, densities))
        self.keys, (self.sizes,) = self.rows.total(_Rows.total_sizes)
        check_sizes(self.sizes, stream.name, self.keys)

    def _evaluate(self, rows: Stream, shares: Array) -> tuple[Array, Array, Array]:
        """Minus the mean log likelihood, with its gradient and Hessian on the simplex."""
        terms = rows.total(partial(_row_terms, self.keys, shares)).values[0]
        n_classes = shares.shape[1]
        means = (terms / np.maximum(terms[:, :1], 1e-300)).reshape(len(terms), n_classes + 2, -1)
        information = means[:, 2:, 2:]
        # The ridge outweighs rounding, and the constant fills the direction off the simplex.
        information *= 1 + 1e-5 * np.eye(n_classes)
        floor = np.maximum(np.einsum("gii->gi", information).min(axis=1), 1e-9)[:, None, None]
        return -means[:, 0, 1], -means[:, 0, 2:], information + floor

    def maximize(self, start: Array) -> Array:
        shares = np.tile(start, (len(self.sizes), 1))
        # A large target is first solved on a few of its rows, which leaves two passes over all.
        stride = int(self.sizes[:, 0].min()) // (_WARM_UP_ROWS * len(start))
        few = self.rows.keep(partial(_thin, stride)) if stride > 3 else self.rows
        evaluate = partial(self._evaluate, few)
        for _ in range(2):
            shares = normalize((1 - evaluate(shares)[1]) * shares + 1e-7)  # EM's step
        shares = minimize_on_simplex(evaluate, shares)
        if few is self.rows:
            return shares
        shares = normalize(np.maximum(shares, 0.1 / (_WARM_UP_ROWS * len(start))))
        return minimize_on_simplex(partial(self._evaluate, self.rows), shares)

    def mean_contrasts(self, shares: Array) -> Array:
        gradient = self._evaluate(self.rows, shares)[1]
        return gradient[:, :1] - gradient[:, 1:]

    def log_likelihood(self, shares: Array) -> Array:
        losses = [self._evaluate(self.rows, row[None])[0][0] for row in shares]
        return -np.array(losses) * self.sizes[0, 1]
