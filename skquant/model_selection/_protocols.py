"""Ways to make bags, whose class shares differ, out of labeled items."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from skquant._scores.labels import find_codes
from skquant._scores.parts import encode_groups
from skquant._typing import Array, Seed
from skquant._validation import (
    check_column,
    check_integer,
    check_rng,
    check_same_index,
    check_scores,
    check_weights,
)

MAX_DRAWS = 10_000_000


class BagProtocol(ABC):
    """The kind of shift on which techniques are compared."""

    def draw(
        self,
        scores: Any,
        labels: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        random_state: Seed = None,
    ) -> csr_array:
        """Make bags.

        Parameters
        ----------
        scores : array-like of shape (n_items,) or (n_items, n_classes)
        labels : array-like of shape (n_items,)
        sample_weight : array-like of shape (n_items,), optional
            How much of the base each item stands for.
        groups : array-like of shape (n_items,), or several columns, optional
            For :class:`NaturalGroups`.
        random_state : int, Generator or RandomState, optional

        Returns
        -------
        sparse array of shape (n_bags, n_items)
            How many times each item counts in each bag.
        """
        check_same_index(scores=scores, labels=labels, sample_weight=sample_weight, groups=groups)
        scores = check_scores(scores, "scores")
        codes = find_codes(check_column(labels, len(scores), "labels"))[1]
        weights = np.ones(len(scores))
        if sample_weight is not None:
            weights = check_weights(sample_weight, len(scores), "sample_weight")
        if not weights.any():
            raise ValueError("sample_weight is zero for every item. Pass some positive weight.")
        return self._draw(scores, codes, weights, groups, check_rng(random_state))

    @abstractmethod
    def _draw(
        self, scores: Array, codes: Array, weights: Array, groups: Any, rng: np.random.Generator
    ) -> csr_array: ...


class _Remix(BagProtocol):
    """Divides the items into parts, and mixes the parts in new shares."""

    bag_size: int
    _parts_are = "class"

    def _parts(self, scores: Array, codes: Array, weights: Array) -> Array:
        return codes

    @abstractmethod
    def _shares(self, n_parts: int, rng: np.random.Generator) -> Array: ...

    def _check_size(self, n_bags: int) -> int:
        if n_bags * check_integer(self.bag_size, "bag_size", 1) > MAX_DRAWS:
            raise ValueError(
                f"{self!r} would draw {n_bags:,} bags of {self.bag_size:,} items, over the limit "
                f"of {MAX_DRAWS:,} items in all. Use fewer or smaller bags; with many classes, "
                "UniformShares needs fewer than a grid."
            )
        return n_bags

    def _draw(
        self, scores: Array, codes: Array, weights: Array, groups: Any, rng: np.random.Generator
    ) -> csr_array:
        parts = self._parts(scores, codes, weights)
        members = [np.flatnonzero((parts == k) & (weights > 0)) for k in np.unique(parts)]
        members = [rows for rows in members if len(rows)]
        if len(members) < 2:
            raise ValueError(
                f"The held-out items are all of one {self._parts_are}, so they cannot be shifted. "
                "Use StratifiedKFold(shuffle=True), fewer folds or more labels."
            )
        ends = (self._shares(len(members), rng).cumsum(axis=1) * self.bag_size).round()
        counts = np.diff(ends, axis=1, prepend=0).astype(np.intp)
        # Drawing each item's total, then dealing its copies out to the bags at random, is the
        # same as drawing with replacement bag by bag, and needs no search or sort.
        totals, bags = [np.zeros(1, np.intp)], []
        for rows, sizes in zip(members, counts.T, strict=True):
            totals.append(rng.multinomial(sizes.sum(), weights[rows] / weights[rows].sum()))
            bags.append(rng.permutation(np.arange(len(sizes)).repeat(sizes)))
        items, starts = np.concatenate(members), np.concatenate(totals).cumsum()
        copies = np.ones(starts[-1]), np.concatenate(bags), starts
        dealt = csc_array(copies, shape=(len(counts), len(items))).tocsr()
        dealt.sum_duplicates()
        shape = len(counts), len(codes)
        return csr_array((dealt.data, items[dealt.indices], dealt.indptr), shape=shape)


@dataclass(frozen=True)
class UniformShares(_Remix):
    """Label shift, with class shares drawn uniformly on the simplex. Also ``shift="label"``.

    Each class's items are drawn with replacement, so the class densities stay as they are.

    Parameters
    ----------
    n_bags, bag_size : int

    Examples
    --------
    >>> bags = UniformShares(n_bags=3, bag_size=100).draw([0.1, 0.4, 0.9], [0, 0, 1])
    >>> bags.shape, bags.sum(axis=1).tolist()
    ((3, 3), [100.0, 100.0, 100.0])
    """

    n_bags: int = 200
    bag_size: int = 500

    def __post_init__(self) -> None:
        self._check_size(check_integer(self.n_bags, "n_bags", 1))

    def _shares(self, n_parts: int, rng: np.random.Generator) -> Array:
        return rng.dirichlet(np.ones(n_parts), self.n_bags)


@dataclass(frozen=True)
class ShareGrid(_Remix):
    """Label shift, with class shares on a regular grid: the artificial-prevalence protocol.

    Parameters
    ----------
    n_points : int
        Values of each share, from 0 to 1. Every combination that sums to 1 is used.
    n_repeats : int
        Bags for each combination.
    bag_size : int

    Examples
    --------
    >>> ShareGrid(n_points=3, n_repeats=1, bag_size=10).draw([0.1, 0.9], [0, 1]).toarray()
    array([[ 0., 10.],
           [ 5.,  5.],
           [10.,  0.]])
    """

    n_points: int = 11
    n_repeats: int = 10
    bag_size: int = 500

    def __post_init__(self) -> None:
        n_points = check_integer(self.n_points, "n_points", 2)
        self._check_size(n_points * check_integer(self.n_repeats, "n_repeats", 1))

    def _shares(self, n_parts: int, rng: np.random.Generator) -> Array:
        # Each way to put n_parts - 1 dividers among the steps is one combination.
        n_steps = self.n_points - 1
        n_places = n_steps + n_parts - 1
        self._check_size(comb(n_places, n_parts - 1) * self.n_repeats)
        dividers = np.array(list(combinations(range(n_places), n_parts - 1)))
        steps = np.diff(dividers, axis=1, prepend=-1, append=n_places) - 1
        return steps.repeat(self.n_repeats, axis=0) / n_steps


class ScoreShift(UniformShares):
    """Score shift, with the shares of the *predicted* classes uniform. Also ``shift="score"``.

    An item's chance of being drawn depends on its score alone, so the calibration curve stays
    as it is. The predicted class is the top score's; with two classes, it changes at the score
    that divides the items in the classes' own shares, which suits rare classes and any scale.

    Parameters
    ----------
    n_bags, bag_size : int
    """

    _parts_are = "predicted class"

    def _parts(self, scores: Array, codes: Array, weights: Array) -> Array:
        if scores.ndim == 2 and scores.shape[1] > 2:
            return scores.argmax(axis=1)
        scores = scores if scores.ndim == 1 else scores[:, 1] - scores[:, 0]
        ranks, weights = find_codes(scores)[1], weights / weights.sum()
        first_share = weights @ (codes == 0)
        is_rising = (weights * ranks) @ ((codes == 0) - first_share) <= 0
        below = np.bincount(ranks, weights).cumsum()
        distance = np.abs(below - (first_share if is_rising else 1 - first_share))
        return ranks > np.where((below > 0) & (below < below[-1]), distance, np.inf).argmin()


@dataclass(frozen=True)
class NaturalGroups(BagProtocol):
    """The shift that the data really has: each group is a bag. Also ``shift="groups"``.

    Split with ``GroupKFold`` to compare techniques on groups that they have not seen.

    Parameters
    ----------
    min_size : int
        Groups with fewer held-out items are left out, since their true shares are noisy.
    key : callable, optional
        Gives the groups of the held-out ``X``, such as ``lambda X: months.loc[X.index]``.
        Without it the scorer needs ``groups``, which a search passes only if metadata routing
        is on.
    """

    min_size: int = 10
    key: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        check_integer(self.min_size, "min_size", 1)
        if self.key is not None and not callable(self.key):
            raise TypeError("key must be a function from the held-out X to its items' groups.")

    def _draw(
        self, scores: Array, codes: Array, weights: Array, groups: Any, rng: np.random.Generator
    ) -> csr_array:
        if groups is None:
            raise ValueError(
                "NaturalGroups got no groups. Pass groups= to the search after "
                "sklearn.set_config(enable_metadata_routing=True), or use NaturalGroups(key=...)."
            )
        rows = np.flatnonzero(weights)
        bags = encode_groups(groups, len(codes))[1][rows]
        sizes = np.bincount(bags)
        if sizes.max() < self.min_size:
            raise ValueError(
                f"No group has min_size={self.min_size} held-out items; the largest has "
                f"{sizes.max()}. Use coarser groups, GroupKFold or a smaller min_size."
            )
        counts = weights[rows] * sizes[bags] / np.bincount(bags, weights[rows])[bags]
        every = csr_array((counts, (bags, rows)), shape=(len(sizes), len(codes)))
        return every[np.flatnonzero(sizes >= self.min_size)]
