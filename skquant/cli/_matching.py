"""Raking: weights that make a sample match a whole on each of several margins."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.stats import chi2

from skquant.cli._cells import top_score
from skquant.cli._scale import are_usual

# A random sample is called another kind once in this many tests.
_PLAINLY = 1 / 1000
_RAKING_ROUNDS = 30
# Matching levels of k labels each adds about 1/k to the variance, so smaller ones are collapsed.
_LABELS_PER_LEVEL = 10
# Collapsed levels are told apart by degrees, and fully once their chi-square is this many standard
# deviations too high. At 2, labels that lean by many small groups keep nearly twice the bias.
_DEVIATIONS_TO_TRUST = 1


class Margin:
    """One trait's levels in the sample, and their shares in the whole."""

    def __init__(self, column: str | None, some: Any, whole: Any, counts: np.ndarray) -> None:
        self.column = column  # None for the scores
        levels, codes = np.unique(np.concatenate([some, whole]), return_inverse=True)
        self._own = codes[: len(some)]
        self._want = np.bincount(codes[len(some) :], counts, len(levels)) / counts.sum()
        self._collapsed = _collapse(np.bincount(self._own, None, len(levels)), self._want)

    def differs(self, weights: np.ndarray) -> bool:
        size, n_levels = weights.sum() ** 2 / (weights @ weights), len(self._want)
        have = np.bincount(self._own, weights, n_levels) / weights.sum()
        # Levels too small to test alone are tested as one.
        pools = np.where(self._want * size < 2, n_levels, np.arange(n_levels))
        seen, due = (np.bincount(pools, each * size) for each in (have, self._want))
        statistic = ((seen - due) ** 2 / np.maximum(due, 2)).sum()
        return bool(chi2.sf(statistic, max(np.count_nonzero(due) - 1, 1)) <= _PLAINLY)

    def goal(self, start: np.ndarray) -> np.ndarray:
        """The share to give each level: none if only one side has it, or else that of the whole.

        Collapsed levels share theirs as ``start`` does, less so the more unevenly it does.
        """
        pools, size = self._collapsed, start.sum() ** 2 / (start @ start)
        have = np.bincount(self._own, start, len(pools)) / start.sum()
        due = _spread(have, self._want, pools)
        freedom = int(np.count_nonzero(due)) - len(np.unique(pools[due > 0]))
        statistic = size * np.sum((have - due)[due > 0] ** 2 / due[due > 0])
        excess = (statistic - freedom) / np.sqrt(2 * max(freedom, 1))
        trust = np.clip(excess / _DEVIATIONS_TO_TRUST, 0, 1)
        apart = _spread(self._want, self._want * (have > 0), pools)
        return trust * apart + (1 - trust) * _spread(self._want, have, pools)

    def factors(self, weights: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """What makes ``weights`` match. Levels without a goal are left as they are."""
        have, factors, both = (
            np.bincount(self._own, weights, len(goal)),
            np.ones(len(goal)),
            goal > 0,
        )
        factors[both] = goal[both] / goal[both].sum() * have[both].sum() / have[both]
        return factors[self._own]


def _spread(amounts: np.ndarray, shares: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """Each pool's total of ``amounts``, divided among its levels in proportion to ``shares``."""
    total, whole = (np.bincount(pools, each)[pools] for each in (amounts, shares))
    return np.divide(total * shares, whole, out=np.zeros(len(pools)), where=whole > 0)


def _collapse(seen: np.ndarray, want: np.ndarray) -> np.ndarray:
    """A number for each level, which small neighbors, such as days with few labels, share."""
    due, runs = want * seen.sum(), (seen > 0).cumsum()
    # A long run of levels without labels would load its weight on the few labels next to it.
    is_uncovered = (seen == 0) & (np.bincount(runs, due * (seen == 0))[runs] > _LABELS_PER_LEVEL)
    size = (seen + due) / 2
    is_alone = (size >= _LABELS_PER_LEVEL) | is_uncovered | (want == 0)
    filled = (size.cumsum() - size) // _LABELS_PER_LEVEL
    return np.append(0, (is_alone[1:] | is_alone[:-1] | (np.diff(filled) > 0)).cumsum())


def score_margins(scores: np.ndarray, whole: np.ndarray, counts: np.ndarray) -> Iterator[Margin]:
    top, levels = top_score(whole), [0.02, *np.arange(1, 10) / 10, 0.98]
    edges = np.unique(np.quantile(top, levels, weights=counts, method="inverted_cdf"))
    # Edges just above each value keep a rating, and its rounded copies, in one band.
    edges += 1e-6 * np.ptp(top[are_usual(top)])
    yield Margin(None, edges.searchsorted(top_score(scores)), edges.searchsorted(top), counts)
    if scores.ndim == 2:
        yield Margin(None, scores.argmax(axis=1), whole.argmax(axis=1), counts)


def rake(margins: Sequence[Margin], start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors for the scores, and for the other columns, that match ``start`` to each margin.

    Every margin is matched. A test would miss differences that are large enough to bias a share.
    """
    by_score, by_columns = np.ones(len(start)), np.ones(len(start))
    # Matching one margin disturbs the others, less with each round.
    for margin, goal in [(each, each.goal(start)) for each in margins] * _RAKING_ROUNDS:
        own = by_score if margin.column is None else by_columns
        own *= margin.factors(start * by_score * by_columns, goal)
    return by_score, by_columns


def plainly_unlike(margins: Sequence[Margin], start: np.ndarray) -> list[str | None]:
    """The columns whose differences neither chance nor the earlier ones explain, for messages."""
    weights, unlike = start, []
    for margin in margins:
        if margin.differs(weights):
            unlike.append(margin)
            weights = start * np.prod(rake(unlike, start), axis=0)
    return [margin.column for margin in unlike]
