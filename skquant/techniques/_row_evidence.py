"""A target's likelihood as a function of the shares of three or more classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from skquant._scores.parts import Statistic, key_positions
from skquant._scores.stream import Stream, check_sizes
from skquant._solvers import minimize_on_simplex, newton_on_simplex
from skquant._typing import Array
from skquant.joint import normalize
from skquant.techniques._rows import Rows

_BLOCK_VALUES = 2**18
# Times the root of the number of classes, as the solver's tolerance shrinks with that root.
_WARM_UP_ROWS = 10_000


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


@dataclass
class _Loss:
    """Minus the mean log likelihood of some rows, with its gradient and Hessian on the simplex."""

    rows: Stream
    keys: list[Any] | None

    def means(self, shares: Array, with_information: bool) -> list[Array]:
        sums = self.rows.total(partial(_sums, self.keys, shares, with_information)).values[0]
        means = sums / np.maximum(sums[:, :1], 1e-300)
        return [-means[:, 1], -means[:, 2 : 2 + shares.shape[1]], means[:, 2 + shares.shape[1] :]]

    def __call__(self, shares: Array) -> tuple[Array, Array, Array]:
        value, gradient, information = self.means(shares, True)
        hessian = information.reshape(*shares.shape, -1)
        # The ridge outweighs rounding, and the constant fills the direction off the simplex.
        hessian *= 1 + 1e-5 * np.eye(shares.shape[1])
        hessian += np.maximum(np.einsum("gii->gi", hessian).min(axis=1), 1e-9)[:, None, None]
        return value, gradient, hessian

    def minimize(self, shares: Array) -> Array:
        for _ in range(3):  # EM's steps
            shares = normalize(np.maximum(1 - self.means(shares, False)[1], 0) * shares + 1e-7)
        return minimize_on_simplex(self, shares)


class RowEvidence:
    """Each row's densities, kept where the rows were."""

    def __init__(
        self, stream: Stream, densities: Callable[[Array], Array], *statistics: Statistic
    ) -> None:
        self.rows = stream.keep(partial(Rows.read, densities, statistics))
        kept = (partial(Rows.kept_totals, number=number) for number in range(len(statistics)))
        self.keys, (self.sizes, *self.totals) = self.rows.total(Rows.total_sizes, *kept)
        check_sizes(self.sizes, stream.name, self.keys)
        self._loss = _Loss(self.rows, self.keys)

    def maximize(self, start: Array) -> Array:
        shares = np.tile(start, (len(self.sizes), 1))
        n_few = _WARM_UP_ROWS * len(start) ** 0.5
        stride = int(self.sizes[:, 0].min() / n_few)
        if stride <= 3:
            return self._loss.minimize(shares)
        # A large target is first solved on a few of its rows. A step with their Hessian and the
        # whole gradient then comes so near that one Hessian of all rows usually suffices.
        few = _Loss(self.rows.keep(partial(Rows.thin, stride=stride)), self.keys)
        shares = normalize(np.maximum(few.minimize(shares), 0.1 / n_few))
        gradient, hessian = self._loss.means(shares, False)[1], few(shares)[2]
        nearer = newton_on_simplex(shares, gradient, hessian)
        return minimize_on_simplex(self._loss, normalize(np.maximum(nearer, shares / 2)))

    def mean_contrasts(self, shares: Array) -> Array:
        gradient = self._loss.means(shares, False)[1]
        return gradient[:, :1] - gradient[:, 1:]

    def log_likelihood(self, shares: Array) -> Array:
        losses = [self._loss.means(row[None], False)[0][0] for row in shares]
        return -np.array(losses) * self.sizes[0, 1]
