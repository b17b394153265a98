"""A target's likelihood as a function of the shares, for two classes and for more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from skquant._scores.grid import Grid
from skquant._scores.parts import Part, key_positions
from skquant._scores.stream import Stream, check_sizes
from skquant._solvers import minimize_on_simplex, minimize_share
from skquant._typing import Array
from skquant.base import summarize
from skquant.joint import normalize

Densities = Callable[[Array], Array]
_FLOOR = 1e-30  # keeps an item that no class explains from making the likelihood zero


class CellEvidence:
    """Two classes: the counts in each group's grid cells."""

    def __init__(self, stream: Stream, densities: Densities, grid: Grid) -> None:
        self.keys, self.sizes, (counts,) = summarize(stream, grid.count)
        scores, self.counts = grid.compact(counts)
        self.densities = densities(scores) + _FLOOR

    def _derivatives(self) -> Callable[[Array], tuple[Array, Array]]:
        first, second = self.densities.T
        with np.errstate(divide="ignore"):
            # An item's log likelihood is log|offset + share| plus a constant.
            offsets = (first / (second - first)).take(self.counts.indices)
        starts, lengths = self.counts.indptr[:-1], np.diff(self.counts.indptr)

        def derivatives(share: Array) -> tuple[Array, Array]:
            shifted = share.repeat(lengths)
            shifted += offsets
            terms = self.counts.data / shifted
            slope = -np.add.reduceat(terms, starts)
            terms /= shifted
            return slope, np.add.reduceat(terms, starts)

        return derivatives

    def maximize(self, start: Array) -> Array:
        one_step = self.counts @ normalize(self.densities * start)[:, 1] / self.sizes[:, 1]
        share = minimize_share(self._derivatives(), one_step)
        return np.array([1 - share, share]).T

    def mean_contrasts(self, shares: Array) -> Array:
        """The mean over items of ``(density[k] - density[0]) / mixture``, for each k > 0."""
        return (-self._derivatives()(shares[:, 1])[0] / self.sizes[:, 1])[:, None]

    def log_likelihood(self, shares: Array) -> Array:
        weights = self.counts.toarray()[0]
        return np.array([weights @ np.log(self.densities @ row) for row in shares])


@dataclass
class _Rows:
    """One part's class densities, ordered by group."""

    keys: list[Any] | None
    sizes: Array
    densities: Array
    weights: Array | None
    ends: Array

    def total_sizes(self) -> Array:
        return self.sizes


def _read_rows(densities: Densities, part: Part) -> _Rows:
    rows, filled = np.empty(part.scores.shape, dtype=np.float32), 0
    for block in part.blocks():
        np.maximum(densities(block.scores), _FLOOR, out=rows[filled : filled + len(block.scores)])
        filled += len(block.scores)
    weights, ends = part.weights, np.array([0, len(rows)])
    if part.groups is not None:
        order = part.groups.argsort(kind="stable")
        rows, weights = rows[order], None if weights is None else weights[order]
        ends = np.append(0, np.bincount(part.groups).cumsum())
    return _Rows(part.keys, part.sizes(), rows, weights, ends)


def _row_terms(keys: list[Any] | None, shares: Array, rows: _Rows) -> Array:
    """Each group's log likelihood, then its information matrix, flattened."""
    n_classes = shares.shape[1]
    terms, step = np.zeros((len(rows.sizes), 1 + n_classes**2)), 2**16 // n_classes
    own_shares = shares[key_positions(rows.keys, keys)]
    for group, (start, stop) in enumerate(pairwise(rows.ends.tolist())):
        for first in range(start, stop, step):
            span = slice(first, min(first + step, stop))
            block = rows.densities[span].astype(float)
            mixed = block @ own_shares[group]
            weights = np.ones(len(mixed)) if rows.weights is None else rows.weights[span]
            terms[group, 0] += weights @ np.log(mixed)
            block *= ((1 if rows.weights is None else np.sqrt(weights)) / mixed)[:, None]
            terms[group, 1:] += (block.T @ block).ravel()
    return terms


class RowEvidence:
    """More classes: each row's densities, kept in single precision where the rows were."""

    def __init__(self, stream: Stream, densities: Densities) -> None:
        self.rows = stream.keep(partial(_read_rows, densities))
        self.keys, (self.sizes,) = self.rows.total(_Rows.total_sizes)
        check_sizes(self.sizes, stream.name, self.keys)

    def _evaluate(self, shares: Array) -> tuple[Array, Array, Array]:
        terms = (
            self.rows.total(partial(_row_terms, self.keys, shares)).values[0] / self.sizes[:, 1:2]
        )
        information = terms[:, 1:].reshape(-1, shares.shape[1], shares.shape[1])
        # Each row's densities over its mixture have a dot product of 1 with the shares.
        return -terms[:, 0], -np.einsum("gij,gj->gi", information, shares), information

    def maximize(self, start: Array) -> Array:
        shares = np.tile(start, (len(self.sizes), 1))
        one_step = normalize(-self._evaluate(shares)[1] * shares + 1e-9)
        return minimize_on_simplex(self._evaluate, one_step)

    def mean_contrasts(self, shares: Array) -> Array:
        gradient = self._evaluate(shares)[1]
        return gradient[:, :1] - gradient[:, 1:]

    def log_likelihood(self, shares: Array) -> Array:
        return np.array([-self._evaluate(row[None])[0][0] for row in shares]) * self.sizes[0, 1]
