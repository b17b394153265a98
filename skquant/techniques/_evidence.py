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
from skquant._target import summarize
from skquant._typing import Array
from skquant.joint import normalize

Densities = Callable[[Array], Array]
_WARM_UP_ROWS = 2000  # for each class
_FLOOR = 1e-15  # keeps an item that no class explains from making the likelihood zero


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
    # Column-major and single precision: every later step then runs along long, dense vectors.
    rows, filled = np.empty(part.scores.shape, np.float32, order="F"), 0
    for block in part.blocks():
        values = densities(block.scores.astype(np.float32, order="F"))
        np.add(values, _FLOOR, out=rows[filled : filled + len(values)], casting="same_kind")
        filled += len(values)
    weights, ends = part.weights, np.array([0, len(rows)])
    if part.groups is not None:
        order = part.groups.argsort(kind="stable")
        rows, weights = rows.T.take(order, axis=1).T, None if weights is None else weights[order]
        ends = np.append(0, np.bincount(part.groups).cumsum())
    return _Rows(part.keys, part.sizes(), rows, weights, ends)


def _row_terms(keys: list[Any] | None, shares: Array, stride: int, rows: _Rows) -> Array:
    """Each group's weight, log likelihood, gradient and information, from every stride-th row."""
    n_classes = shares.shape[1]
    terms = np.zeros((len(rows.sizes), 2 + n_classes + n_classes**2))
    own_shares = shares[key_positions(rows.keys, keys)].astype(np.float32)
    step = stride * (2**17 // n_classes)
    for group, (start, stop) in enumerate(pairwise(rows.ends.tolist())):
        for first in range(start, stop, step):
            span = slice(first, min(first + step, stop), stride)
            ratios = rows.densities[span].T.copy()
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
    """More classes: each row's densities, kept where the rows were."""

    def __init__(self, stream: Stream, densities: Densities) -> None:
        self.rows = stream.keep(partial(_read_rows, densities))
        self.keys, (self.sizes,) = self.rows.total(_Rows.total_sizes)
        check_sizes(self.sizes, stream.name, self.keys)

    def _evaluate(self, shares: Array, stride: int = 1) -> tuple[Array, Array, Array]:
        """Minus the mean log likelihood, with its gradient and Hessian on the simplex."""
        terms = self.rows.total(partial(_row_terms, self.keys, shares, stride)).values[0]
        means, n_classes = terms[:, 1:] / np.maximum(terms[:, :1], 1e-300), shares.shape[1]
        information = means[:, 1 + n_classes :].reshape(-1, n_classes, n_classes)
        # The ridge outweighs rounding, and the constant fills the direction off the simplex.
        information *= 1 + 1e-5 * np.eye(n_classes)
        floor = np.maximum(np.einsum("gii->gi", information).min(axis=1), 1e-9)[:, None, None]
        return -means[:, 0], -means[:, 1 : 1 + n_classes], information + floor

    def maximize(self, start: Array) -> Array:
        shares = np.tile(start, (len(self.sizes), 1))
        # A large target is first solved on a few of its rows, which leaves two passes over all.
        stride = max(int(self.sizes[:, 0].min()) // (_WARM_UP_ROWS * len(start)), 1)
        evaluate = partial(self._evaluate, stride=stride)
        for _ in range(2):
            shares = normalize((1 - evaluate(shares)[1]) * shares + 1e-7)  # EM's step
        shares = minimize_on_simplex(evaluate, shares)
        if stride == 1:
            return shares
        least = 0.1 / (_WARM_UP_ROWS * len(start))
        return minimize_on_simplex(self._evaluate, normalize(np.maximum(shares, least)))

    def mean_contrasts(self, shares: Array) -> Array:
        gradient = self._evaluate(shares)[1]
        return gradient[:, :1] - gradient[:, 1:]

    def log_likelihood(self, shares: Array) -> Array:
        return np.array([-self._evaluate(row[None])[0][0] for row in shares]) * self.sizes[0, 1]
