"""Where more labels would narrow the groups' intervals most."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._typing import Array
from skquant.sampling._select import check_budget, make_design

_PRINTED_GROUPS = 10


@dataclass(frozen=True, eq=False, repr=False)
class LabelingPlan:
    """The items to label next. Print it to see their groups.

    Attributes
    ----------
    indices : ndarray of shape (n,)
        Positions of the new items, in random order.
    groups : ndarray of shape (n_groups,)
        The sorted keys.
    counts : ndarray of shape (n_groups,)
        The number of new items in each group.
    all_indices, sample_weight : ndarray of shape (n_labeled + n,)
        The labeled items followed by the new ones, and the number of its group's items that each
        stands for. Pass the weights to the next ``fit``.
    """

    indices: Array
    groups: Array
    counts: Array
    all_indices: Array
    sample_weight: Array

    def __repr__(self) -> str:
        n_groups = np.count_nonzero(self.counts)
        most = np.argsort(-self.counts, kind="stable")[: min(n_groups, _PRINTED_GROUPS)]
        lines = [f"Items to label next, by group ({len(self.indices):,} in all):"]
        lines += [f"{self.counts[g]:>6,}  {self.groups[g]}" for g in most]
        if n_groups > len(most):
            lines.append(f"... and {n_groups - len(most):,} more groups")
        return "\n".join(lines)


def check_positions(labeled: Any, n_items: int) -> Array:
    positions = np.asarray(labeled)
    is_whole = positions.ndim == 1 and (positions.dtype.kind in "iu" or not len(positions))
    if not is_whole or ((positions < 0) | (positions >= n_items)).any():
        raise ValueError(
            f"labeled must hold positions in scores, from 0 to {n_items - 1:,}. For a mask, pass "
            "np.flatnonzero(mask); if no item has a label, pass []."
        )
    return positions.astype(np.intp)


def plan_labels(
    scores: Array,
    keys: Array,
    groups: Array,
    labeled: Array,
    n: int,
    variances: Array,
    spreads: Array,
    rng: np.random.Generator,
) -> LabelingPlan:
    """Split ``n`` labels between the groups, and draw them from the items that have none."""
    unlabeled = np.delete(np.arange(len(scores)), labeled)
    check_budget(n, len(unlabeled), "unlabeled items in scores")
    budgets = _allocate(variances, spreads, np.bincount(groups[unlabeled], None, len(keys)), n)
    new = unlabeled[_pick(scores[unlabeled], groups[unlabeled], budgets, n, rng)]
    both = np.concatenate([labeled, new])
    weights = np.bincount(groups)[groups[both]] / np.bincount(groups[both])[groups[both]]
    return LabelingPlan(new, keys, np.bincount(groups[new], None, len(keys)), both, weights)


def _allocate(variances: Array, spreads: Array, room: Array, n: int) -> Array:
    """The labels for each group, not rounded, that minimize the sum of the groups' variances.

    ``m`` labels of variance ``spread`` turn a variance ``v`` into ``1 / (1 / v + m / spread)``.
    """
    spreads = np.maximum(spreads, 1e-12)
    worth = spreads / np.maximum(variances, 1e-12 * spreads)
    low, high = -30.0, 60.0
    for _ in range(60):
        middle = (low + high) / 2
        is_enough = (np.exp(middle) * np.sqrt(spreads) - worth).clip(0, room).sum() >= n
        low, high = (low, middle) if is_enough else (middle, high)
    return (np.exp(high) * np.sqrt(spreads) - worth).clip(0, room)


def _pick(scores: Array, groups: Array, budgets: Array, n: int, rng: np.random.Generator) -> Array:
    """Draw each group's budget from its items, by the default sampler's rates for their scores."""
    present, groups = np.unique(groups, return_inverse=True)
    design, rate = make_design(scores, n, "auto", None, groups, 0.0, None)
    strata = design.strata
    rate = rate * (budgets[present] / np.bincount(strata.group, rate * strata.size))[strata.group]
    return design.draw(rate + 1e-12 * rate.max(), n, np.zeros(0, dtype=int), rng)[0]
