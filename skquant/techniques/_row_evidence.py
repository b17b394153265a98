"""A target's likelihood as a function of the shares of three or more classes."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from skquant._scores.parts import key_positions
from skquant._scores.stream import Stream, check_sizes
from skquant._solvers import minimize_on_simplex
from skquant._typing import Array
from skquant.joint import normalize
from skquant.techniques._rows import Rows

_BLOCK_VALUES = 2**18
_WARM_UP_ROWS = 3000  # for each class


def _sums(keys: list[Any] | None, shares: Array, with_information: bool, rows: Rows) -> Array:
    """Each group's weight, log likelihood and slopes, and optionally its information matrix."""
    n_classes, n_items = rows.stored.shape
    sums = np.zeros((rows.n_groups, 2 + n_classes + with_information * n_classes**2))
    own_shares = shares[key_positions(rows.keys, keys)].astype(np.float32)
    units = np.ones(len(sums)) if rows.weights is None else np.maximum(rows.sizes[:, 1], 1e-300)
    cuts = [*range(0, n_items, _BLOCK_VALUES // n_classes), n_items]
    bounds = np.union1d(rows.ends, cuts)
    owners = rows.ends.searchsorted(bounds[:-1], side="right") - 1
    # A block is a list of runs, each within one group.
    for first, last in pairwise(bounds.searchsorted(cuts).tolist()):
        groups, ends = owners[first:last], bounds[first : last + 1] - bounds[first]
        span = slice(bounds[first], bounds[last])
        runs = list(starmap(slice, pairwise(ends.tolist())))
        densities = rows.densities(span)
        pairs = zip(own_shares[groups], runs, strict=True)
        mixed = np.concatenate([own @ densities[:, run] for own, run in pairs])
        weights = np.ones_like(mixed)
        if rows.weights is not None:
            weights[:] = rows.weights[span] / units[groups].repeat(np.diff(ends))
        totals = np.add.reduceat([weights, weights * np.log(mixed)], ends[:-1], axis=1).T
        if with_information:
            ratios = densities * (1 / mixed)
            # Subtracting 1 changes nothing on the simplex, and keeps weak signals precise.
            ratios -= 1
            slopes = [ratios[:, run] @ weights[run] for run in runs]
            if rows.weights is not None:
                ratios *= np.sqrt(weights)
            squares = [(ratios[:, run] @ ratios[:, run].T).ravel() for run in runs]
            sums[groups] += np.hstack([totals, slopes, squares])
        else:
            weights /= mixed
            slopes = [densities[:, run] @ weights[run] for run in runs]
            sums[groups] += np.hstack([totals, slopes - totals[:, :1]])
    return sums * units[:, None]


class _Loss:
    """Minus the mean log likelihood of some rows, with its gradient and Hessian on the simplex.

    With ``is_warm``, the first shares are within sampling error of the minimum, so that their
    Hessian can serve the later steps too.
    """

    def __init__(self, rows: Stream, keys: list[Any] | None, is_warm: bool = False) -> None:
        self.rows, self.keys, self.is_warm = rows, keys, is_warm
        self._last: tuple[Array, Array] | None = None

    def means(self, shares: Array, with_information: bool) -> list[Array]:
        sums = self.rows.total(partial(_sums, self.keys, shares, with_information)).values[0]
        means = sums / np.maximum(sums[:, :1], 1e-300)
        return [-means[:, 1], -means[:, 2 : 2 + shares.shape[1]], means[:, 2 + shares.shape[1] :]]

    def __call__(self, shares: Array) -> tuple[Array, Array, Array]:
        if self._last is not None and self._still_serves(*self._last, shares):
            value, gradient, _ = self.means(shares, False)
            return value, gradient, self._last[1].copy()
        value, gradient, information = self.means(shares, True)
        hessian = information.reshape(*shares.shape, -1)
        # The ridge outweighs rounding, and the constant fills the direction off the simplex.
        hessian *= 1 + 1e-5 * np.eye(shares.shape[1])
        hessian += np.maximum(np.einsum("gii->gi", hessian).min(axis=1), 1e-9)[:, None, None]
        self._last = (shares.copy(), hessian.copy()) if self.is_warm else None
        return value, gradient, hessian

    @staticmethod
    def _still_serves(before: Array, hessian: Array, shares: Array) -> bool:
        """Whether a Hessian has barely changed, and is large enough for a rougher gradient."""
        curvature = np.einsum("gii->gi", hessian)
        # A small share with a steep loss is near a pole, where the curvature changes fast.
        is_near = np.abs(shares - before) < np.maximum(0.1 * before, 0.005 / curvature.clip(5))
        return bool(is_near.all() and curvature.min() > 0.1)


class RowEvidence:
    """Each row's densities, kept where the rows were."""

    def __init__(self, stream: Stream, densities: Callable[[Array], Array]) -> None:
        self.rows = stream.keep(partial(Rows.read, densities))
        self.keys, (self.sizes,) = self.rows.total(Rows.total_sizes)
        check_sizes(self.sizes, stream.name, self.keys)
        self._loss = _Loss(self.rows, self.keys)

    def maximize(self, start: Array) -> Array:
        shares, loss = np.tile(start, (len(self.sizes), 1)), self._loss
        # A large target is first solved on a few of its rows, which leaves two passes over all.
        stride = int(self.sizes[:, 0].min()) // (_WARM_UP_ROWS * len(start))
        if stride > 3:
            loss = _Loss(self.rows.keep(partial(Rows.thin, stride=stride)), self.keys)
        for _ in range(3):  # EM's steps
            shares = normalize(np.maximum(1 - loss.means(shares, False)[1], 0) * shares + 1e-7)
        shares = minimize_on_simplex(loss, shares)
        if loss is self._loss:
            return shares
        shares = normalize(np.maximum(shares, 0.1 / (_WARM_UP_ROWS * len(start))))
        return minimize_on_simplex(_Loss(self.rows, self.keys, is_warm=True), shares)

    def mean_contrasts(self, shares: Array) -> Array:
        gradient = self._loss.means(shares, False)[1]
        return gradient[:, :1] - gradient[:, 1:]

    def log_likelihood(self, shares: Array) -> Array:
        losses = [self._loss.means(row[None], False)[0][0] for row in shares]
        return -np.array(losses) * self.sizes[0, 1]
