"""A group's very items: those whose labels are known, and the rest."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from skquant._calibrated import Calibrated
from skquant._typing import Array
from skquant.joint import normalize
from skquant.learned_shift._labels import GroupLabels
from skquant.learned_shift._profiles import Histograms, Profiles, by_class, by_group, on_nodes


@dataclass(frozen=True)
class Batches:
    known: Array  # (classes, groups): the share that is labeled as the class
    open: Array  # (groups,): the share without labels
    rest: Histograms
    rest_offset: Array  # allows for how the labeled items were chosen
    rest_size: Array

    @classmethod
    def split(
        cls, calibrated: Calibrated, whole: Profiles, labels: GroupLabels, offsets: Array
    ) -> Self:
        """Take the labeled items out of their groups, where they are plainly among them."""
        (n_items, total, squares), groups = whole.sizes.T, labels.groups
        exposure, is_inside = calibrated.design.exposure, calibrated.base is not None
        if exposure is None:
            # Without their own exposure, the labels' part is known only if all items weigh alike.
            exposure = (total / n_items)[groups]
            is_inside &= whole.effective_sizes > n_items * (1 - 1e-9)
        members = by_group(exposure / total[groups], groups, len(total))
        rest = whole.mass - by_class((members @ on_nodes(labels.chances)).toarray())
        n_left = n_items - np.bincount(groups)
        lacking = -rest.clip(max=0).sum(axis=2).min(axis=0)
        is_inside &= (lacking < 0.25 / n_items + 0.02 * members.sum(axis=1)) & (n_left > -1e-6)
        left = np.where(is_inside, (1 - members.sum(axis=1)).clip(0) * (n_left > 1e-6), 1)
        is_split = is_inside & (left > 1e-12)
        mass = normalize(np.where(is_split[:, None], rest.clip(0), whole.mass))
        squares_left = np.maximum(squares - np.bincount(groups, exposure**2), 1e-12 * squares)
        size = ((left * total) ** 2 / squares_left).clip(1, n_left.clip(1))
        expected = (mass * labels.node_chances(offsets)).sum(axis=2)
        # Labels that were chosen for being positive, in effect, leave fewer positives in the rest.
        scale = members.sum(axis=1) / np.maximum(np.bincount(groups, labels.worth), 1e-100)
        fair = by_group(labels.worth * scale[groups], groups, len(total))
        surplus = (members - fair) @ (labels.hits - expit(labels.own_log_odds(offsets))).T
        expected -= surplus.T / np.maximum(left, 1e-12)
        return cls(
            (members @ labels.hits.T).T * is_inside,
            left,
            Histograms(mass),
            (Histograms(mass).offset(expected) - offsets).clip(-3, 3) * is_split,
            np.where(is_split, size, whole.effective_sizes),
        )

    def for_target(self, profiles: Profiles, at: Array, is_same: Array) -> "Batches":
        """The batches ``at`` where the target has the same items, and unlabeled ones elsewhere."""
        return Batches(
            self.known[:, at] * is_same,
            np.where(is_same, self.open[at], 1),
            Histograms(np.where(is_same[:, None], self.rest.mass[:, at], profiles.mass)),
            self.rest_offset[:, at] * is_same,
            np.where(is_same, self.rest_size[at], profiles.effective_sizes),
        )

    def share(self, offsets: Array) -> Array:
        """The expected share."""
        return self.known + self.open * self.rest.share(offsets + self.rest_offset)

    def draw(self, offsets: Array, rngs: list[np.random.Generator]) -> Array:
        """Actual shares, for ``offsets`` (classes, groups, draws) and each group's generator."""
        offsets = offsets + self.rest_offset[..., None]
        share = self.rest.share(offsets)
        # A binomial of more trials has the variance of labels that the scores partly foretell.
        trials = self.rest_size[:, None] / self.rest.unexplained(offsets).clip(1e-4)
        trials = trials.round().clip(1).astype(np.int64)
        hits = np.stack([rng.binomial(trials[:, g], share[:, g]) for g, rng in enumerate(rngs)], 1)
        return self.known[..., None] + self.open[:, None] * hits / trials
