"""Whether a sample is plainly unlike a whole, and the weights that make it alike."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.stats import chi2

from skquant.cli._cells import top_score

# A random sample is taken for another kind once in this many tests.
_PLAINLY = 1 / 1000
_RAKING_ROUNDS = 30


class Margin:
    """One trait's levels in the sample, and their shares in the whole."""

    def __init__(self, column: str | None, some: Any, whole: Any, counts: np.ndarray) -> None:
        self.column = column  # None for the scores
        levels, codes = np.unique(np.concatenate([some, whole]), return_inverse=True)
        self._own = codes[: len(some)]
        self._want = np.bincount(codes[len(some) :], counts, len(levels)) / counts.sum()

    def _have(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self._own, weights, len(self._want)) / weights.sum()

    def differs(self, weights: np.ndarray) -> bool:
        size, n_levels = weights.sum() ** 2 / (weights @ weights), len(self._want)
        # Levels too small to test alone are tested as one.
        pools = np.where(self._want * size < 2, n_levels, np.arange(n_levels))
        seen, due = (np.bincount(pools, each * size) for each in (self._have(weights), self._want))
        statistic = ((seen - due) ** 2 / np.maximum(due, 2)).sum()
        return bool(chi2.sf(statistic, max(np.count_nonzero(due) - 1, 1)) <= _PLAINLY)

    def matched(self, weights: np.ndarray) -> np.ndarray:
        """Levels that only one side has are left as they are."""
        have, factors = self._have(weights), np.ones(len(self._want))
        both = (have > 0) & (self._want > 0)
        want = self._want[both] / self._want[both].sum()
        factors[both] = want * have[both].sum() / have[both]
        return weights * factors[self._own]


def score_margins(scores: np.ndarray, whole: np.ndarray, counts: np.ndarray) -> Iterator[Margin]:
    top, levels = top_score(whole), [0.02, *np.arange(1, 10) / 10, 0.98]
    edges = np.unique(np.quantile(top, levels, weights=counts, method="inverted_cdf"))
    # Edges just above each value keep a rating, and its rounded copies, in one band.
    edges += 1e-6 * np.ptp(top)
    yield Margin(None, edges.searchsorted(top_score(scores)), edges.searchsorted(top), counts)
    if scores.ndim == 2:
        yield Margin(None, scores.argmax(axis=1), whole.argmax(axis=1), counts)


def rake(margins: Iterable[Margin], n_items: int) -> tuple[np.ndarray, list[str | None]]:
    """Weights that match each margin that the earlier ones do not explain, and those columns."""
    weights, unlike = np.ones(n_items), []
    for margin in margins:
        if margin.differs(weights):
            unlike.append(margin)
            # Matching one margin disturbs the others, less with each round.
            for each in unlike * _RAKING_ROUNDS:
                weights = each.matched(weights)
    return weights, [margin.column for margin in unlike]
