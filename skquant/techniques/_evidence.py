"""A two-class target's likelihood as a function of the share."""

from collections.abc import Callable

import numpy as np

from skquant._scores.grid import Grid
from skquant._scores.parts import Statistic
from skquant._scores.stream import Stream
from skquant._solvers import minimize_share
from skquant._target import summarize
from skquant._typing import Array
from skquant.joint import normalize

Densities = Callable[[Array], Array]
_FLOOR = 1e-15  # keeps an item that no class explains from making the likelihood zero


class CellEvidence:
    """Two classes: the counts in each group's grid cells."""

    def __init__(
        self, stream: Stream, densities: Densities, grid: Grid, *statistics: Statistic
    ) -> None:
        self.keys, self.sizes, (counts, *self.totals) = summarize(stream, grid.count, *statistics)
        self.scores, self.counts = grid.compact(counts)
        self.densities = densities(self.scores) + _FLOOR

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
