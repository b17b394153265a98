"""A target's likelihood as a function of the shares of three or more classes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from skquant._scores.parts import Part, key_positions
from skquant._scores.stream import Stream, check_sizes
from skquant._solvers import minimize_on_simplex
from skquant._typing import Array
from skquant.joint import normalize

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
        order = part.groups.argsort(kind="stable")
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
    """Each group's weight, log likelihood, gradient and information."""
    n_classes = shares.shape[1]
    terms = np.zeros((rows.n_groups, 2 + n_classes + n_classes**2))
    own_shares = shares[key_positions(rows.keys, keys)].astype(np.float32)
    step = 2**17 // n_classes
    for group, (start, stop) in enumerate(pairwise(rows.ends.tolist())):
        for first in range(start, stop, step):
            span = slice(first, min(first + step, stop))
            ratios = rows.densities(span)
            mixed = own_shares[group] @ ratios
            ratios *= 1 / mixed
            # Subtracting 1 changes nothing on the simplex, and keeps weak signals precise.
            ratios -= 1
            roots = np.ones_like(mixed)
            if rows.weights is not None:
                roots = np.sqrt(rows.weights[span] / (rows.sizes[group, 1] or 1), dtype=np.float32)
                ratios *= roots
            sums = (roots @ roots, roots**2 @ np.log(mixed)), ratios @ roots, ratios @ ratios.T
            unit = 1.0 if rows.weights is None else rows.sizes[group, 1]
            terms[group] += unit * np.concatenate(sums, axis=None, dtype=float)
    return terms


class RowEvidence:
    """Each row's densities, kept where the rows were."""

    def __init__(self, stream: Stream, densities: Callable[[Array], Array]) -> None:
        self.rows = stream.keep(partial(_read_rows, densities))
        self.keys, (self.sizes,) = self.rows.total(_Rows.total_sizes)
        check_sizes(self.sizes, stream.name, self.keys)

    def _evaluate(self, rows: Stream, shares: Array) -> tuple[Array, Array, Array]:
        """Minus the mean log likelihood, with its gradient and Hessian on the simplex."""
        terms = rows.total(partial(_row_terms, self.keys, shares)).values[0]
        means, n_classes = terms[:, 1:] / np.maximum(terms[:, :1], 1e-300), shares.shape[1]
        information = means[:, 1 + n_classes :].reshape(-1, n_classes, n_classes)
        # The ridge outweighs rounding, and the constant fills the direction off the simplex.
        information *= 1 + 1e-5 * np.eye(n_classes)
        floor = np.maximum(np.einsum("gii->gi", information).min(axis=1), 1e-9)[:, None, None]
        return -means[:, 0], -means[:, 1 : 1 + n_classes], information + floor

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
