"""Folds that are chosen by an item's value, so that every data set is scored alike.

A labeled item must be scored by a model that did not see it. If other items were scored by a model
trained on all the labels, the curve would be learned on one kind of score and used on another. So
every item belongs to a fold, labeled or not, and is scored by the model trained without that fold.

The exception is a common value, as with a few ratings or categories for features. Its labels are
many independent ones, so a model that saw them has learned its rate, and a model that did not may
know nothing of it. The model trained on all the labels scores it, again in every data set.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from skquant._typing import Array
from skquant.source._hashing import hash_items, scramble
from skquant.source._items import is_frame

COMMON = -1  # the fold of a common value
# With this many labels a value is common in any sample: a model can fit 5% of their variance.
_ENOUGH = 20


@dataclass(frozen=True)
class Folds:
    """The fold of any item."""

    known: Array  # the labeled items' distinct hashes, sorted
    of_known: Array
    of_others: Array  # a hash picks one of these, so folds are as full as in the sample
    columns: list[Any] | None

    @classmethod
    def deal(
        cls, items: Any, codes: Array, counted: Array, clusters: Array | None, n_folds: int
    ) -> tuple[Self, dict[int, Array]]:
        """Return the folds, and for each the labeled rows that its model must not see."""
        known, first, values = np.unique(hash_items(items), return_index=True, return_inverse=True)
        is_rare = ~_find_common(values, counted, clusters)
        units, rare = values if clusters is None else clusters, is_rare[values]
        by_unit = _deal_units(units[rare], codes[rare], counted[rare], n_folds, units.max() + 1)
        # A value that is in several clusters goes with the first.
        of_known = np.where(is_rare, by_unit[units[first]], COMMON)
        of_rows = of_known[values]
        held_out = {
            k: _hold_out(of_rows == k, by_unit[units] == k, units)
            for k in np.unique(of_rows[rare]).tolist()
        }
        of_others = np.sort(of_rows[rare]) if rare.any() else np.array([COMMON])
        columns = list(items.columns) if is_frame(items) else None
        return cls(known, of_known, of_others, columns), held_out

    def find(self, items: Any) -> Array:
        """Each item's fold, which depends on nothing but its value."""
        names = list(items.columns) if is_frame(items) else None
        if names and self.columns and names != self.columns and set(names) >= set(self.columns):
            # A model that picks columns by name takes them in any order, and among others.
            items = items[self.columns]
        hashes = hash_items(items)
        at = self.known.searchsorted(hashes).clip(max=len(self.known) - 1)
        others = self.of_others[hashes % np.uint64(len(self.of_others))]
        return np.where(self.known[at] == hashes, self.of_known[at], others)


def _hold_out(scored: Array, dealt: Array, units: Array) -> Array:
    """Every unit with a row that the fold's model scores, if that leaves half of the rest.

    Values that link so many clusters are coarse features, which cannot give a cluster away.
    """
    least, linked = scored | dealt, np.isin(units, units[scored])
    return linked if 2 * np.sum(~linked) >= np.sum(~least) else least


def _find_common(values: Array, counted: Array, clusters: Array | None) -> Array:
    """Mark the values with at least sqrt(n) of the n labels, a cluster counting once.

    So d items with m copies each stay rare as long as d > m. Half of this bound let a model fit
    the noise of 20 categories with 10 labels each, and shrank a shift by a fifth.
    """
    n_values, labeled = values.max() + 1, values[counted]
    if clusters is not None:
        labeled = np.unique(clusters[counted] * n_values + labeled) % n_values
    return np.bincount(labeled, minlength=n_values) >= np.clip(np.sqrt(len(labeled)), 2, _ENOUGH)


def _deal_units(units: Array, codes: Array, counted: Array, n_folds: int, n_units: int) -> Array:
    """Deal units out in turn, by their rarest class and then by size.

    Folds then hold nearly the same classes. Otherwise a fold with more of a class would be scored
    by a model that saw less of it, and a weak classifier's scores would run against the labels.
    """
    present, units = np.unique(units, return_inverse=True)
    rarity = np.bincount(codes[counted], minlength=codes.max(initial=0) + 1).argsort().argsort()
    rarest = np.full(len(present), len(rarity))
    np.minimum.at(rarest, units[counted], rarity[codes[counted]])
    sizes = np.bincount(units[counted], minlength=len(present))
    order = np.lexsort((scramble(present.astype(np.uint64)), -sizes, rarest))
    folds = np.full(n_units, COMMON)
    folds[present[order]] = np.arange(len(present)) % n_folds
    return folds
