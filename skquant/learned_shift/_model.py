"""The fitted model: from the groups' scores to their shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from skquant._calibrated import Calibrated
from skquant._typing import Array
from skquant.joint import normalize
from skquant.learned_shift._effects import candidate_effects
from skquant.learned_shift._hypotheses import Baseline, Shifts, make_hypotheses
from skquant.learned_shift._keys import KeyIndex
from skquant.learned_shift._labels import GroupLabels, label_worth
from skquant.learned_shift._linear import Evidence
from skquant.learned_shift._posterior import Link, fit_posterior
from skquant.learned_shift._profiles import (
    Histograms,
    ProfileReader,
    Profiles,
    by_class,
    by_group,
    modeled,
    on_nodes,
)

_MAX_ANCHORS = 64
_CELLS_AT_ONCE = 1024


@dataclass(frozen=True)
class Batches:
    """Groups of items, split into those whose labels are known and the rest."""

    known: Array  # (classes, groups): the share that is labeled as the class
    open: Array  # (groups,): the share without labels
    rest: Histograms
    rest_offset: Array  # allows for the group's own slope, if the rest has other scores
    rest_size: Array

    def share(self, offsets: Array) -> Array:
        return self.known + self.open * self.rest.share(offsets + self.rest_offset)


class ShiftModel:
    """How the groups' shares follow their scores, keys and labels."""

    def __init__(
        self,
        calibrated: Calibrated,
        reader: ProfileReader,
        base: Profiles,
        index: KeyIndex,
        groups: Array,
    ) -> None:
        """``groups`` gives each label's position in ``base``."""
        self.reader, self.index = reader, index
        present, groups = np.unique(groups, return_inverse=True)
        self.labeled = labeled = base.take(present)
        # A last entry serves the position -1 of an unknown key.
        self._position = np.full(len(base.sizes) + 1, -1)
        self._position[present] = np.arange(len(present))
        self._places = index.locate(labeled.keys, "base_groups")
        chances, hits = modeled(reader.chances(calibrated.scores)), modeled(calibrated.hits)
        worth = label_worth(calibrated, groups)
        self.n_labels = np.bincount(groups, worth)
        labels = GroupLabels(logit(chances), hits, groups, worth, labeled)
        whole = normalize(base.sizes[:, 1] @ base.mass)[:, None]
        self.baseline = Baseline(Histograms(whole), labels.curve_errors())
        self.shifts = Shifts.of(labeled, self._places, self.baseline)
        n_anchors = max(8, int(_MAX_ANCHORS / len(hits) ** 0.5))
        candidates = candidate_effects(index, self._places, self.n_labels, n_anchors)
        self.posterior = fit_posterior(make_hypotheses(candidates), self.shifts, labels)
        self.evidence = labels.evidence
        self._batches = self._split(calibrated, labels)

    def _split(self, calibrated: Calibrated, labels: GroupLabels) -> Batches:
        """Take the labeled items out of their groups, where they are plainly among them."""
        (n_items, total, squares), n_groups = self.labeled.sizes.T, len(self.n_labels)
        exposure = calibrated.design.exposure
        if exposure is None:
            exposure = (total / n_items)[labels.groups]
        members = by_group(exposure / total[labels.groups], labels.groups, n_groups)
        chances = modeled(self.reader.chances(calibrated.as_counted(calibrated.scores)))
        rest = self.labeled.mass - by_class((members @ on_nodes(chances)).toarray())
        n_left = n_items - np.bincount(labels.groups)
        squares_left = squares - np.bincount(labels.groups, exposure**2)
        is_inside = (rest.clip(max=0).sum(axis=2).min(axis=0) > -0.01 / n_items) & (n_left > -1e-6)
        if calibrated.design.exposure is None:
            is_inside &= self.labeled.effective_sizes > n_items * (1 - 1e-9)
        is_inside &= calibrated.base is not None
        left = np.where(is_inside, (1 - members.sum(axis=1)).clip(0) * (n_left > 1e-6), 1)
        is_split = is_inside & (left > 1e-12)
        mass = normalize(np.where(is_split[:, None], rest.clip(0), self.labeled.mass))
        size = (left * total) ** 2 / np.maximum(squares_left, 1e-12 * squares)
        size = np.where(is_split, size.clip(1, n_left.clip(1)), self.labeled.effective_sizes)
        everywhere = np.ones(n_groups, dtype=bool)
        link = Link(self.shifts, self.evidence, everywhere, everywhere)
        offsets = self.posterior.moments(self.shifts, link)[0]
        sloped = (mass * labels.node_chances(offsets)).sum(axis=2)
        correction = (Histograms(mass).offset(sloped) - offsets) * is_split
        known = (members @ labels.hits.T).T * is_inside
        return Batches(known, left, Histograms(mass), correction, size)

    def positions(self, keys: list[Any] | None) -> Array:
        """Each key's position among the labeled groups, or -1."""
        return self._position[self.index.locate(keys, "groups").group]

    def _view(self, profiles: Profiles) -> tuple[Shifts, Link, Batches]:
        places = self.index.locate(profiles.keys, "groups")
        at = self._position[places.group]
        twins, is_known = self.labeled.take(at), at >= 0
        is_same = is_known & np.isclose(twins.sizes[:, 0], profiles.sizes[:, 0], 1e-9, 0)
        gaps = np.abs(twins.mass - profiles.mass).sum(axis=2).max(axis=0)
        is_same &= gaps < 1e-6 + 0.01 / profiles.sizes[:, 0]
        evidence = Evidence(*(each[:, at] * is_known for each in self.evidence))
        labeled = Shifts.of(twins, self._places.take(at), self.baseline)
        own = self._batches
        batches = Batches(
            own.known[:, at] * is_same,
            np.where(is_same, own.open[at], 1),
            Histograms(np.where(is_same[:, None], own.rest.mass[:, at], profiles.mass)),
            own.rest_offset[:, at] * is_same,
            np.where(is_same, own.rest_size[at], profiles.effective_sizes),
        )
        link = Link(labeled, evidence, is_known, is_same)
        return Shifts.of(profiles, places, self.baseline), link, batches

    def _chunks(self, profiles: Profiles) -> list[Profiles]:
        n_classes, n_groups = profiles.likeliest.shape
        n_chunks = min(n_groups, 1 + n_classes * n_groups // _CELLS_AT_ONCE)
        return [profiles.take(each) for each in np.array_split(np.arange(n_groups), n_chunks)]

    def estimate(self, profiles: Profiles) -> tuple[Array, Array]:
        """Shares (groups, n_classes), and the variances (classes, groups) of their log odds."""
        shares, variances = [], []
        for chunk in self._chunks(profiles):
            shifts, link, batches = self._view(chunk)
            mean, variance = self.posterior.moments(shifts, link)
            variances.append(variance * batches.rest.spread(mean) ** 2 * batches.open**2)
            shares.append(_all_classes(batches.share(mean), variances[-1], batches.known))
        return np.concatenate(shares, axis=1).T, np.concatenate(variances, axis=1)

    def draw(self, profiles: Profiles, scopes: Any, n_draws: int, entropy: int) -> Array:
        """Plausible shares (1 + scopes, groups, n_classes, draws); the first lack item noise."""
        results = []
        weights = np.array([component.weight for component in self.posterior.components])
        counts = np.diff(np.round(n_draws * np.append(0, weights.cumsum()))).astype(int)
        order = np.random.default_rng([entropy, 0]).permutation(n_draws)
        for number, chunk in enumerate(self._chunks(profiles)):
            shifts, link, batches = self._view(chunk)
            shared_rng, rng = (np.random.default_rng([entropy, k]) for k in (1, 2 + number))
            parts, follows = [], []
            for n, (component, each) in zip(
                counts, self.posterior.offsets(shifts, link), strict=True
            ):
                parts.append(each.draw(n, shared_rng, rng))
                name = self.posterior.hypotheses[component.hypothesis].name
                follows += [{"curve": 0, "densities": 1}.get(name, 0.5)] * n
            offsets = np.concatenate(parts, axis=2)[..., order]
            shares = [chunk.share(offsets)]
            for scope in scopes:
                if scope == "batch":
                    shares.append(_batch_draws(batches, offsets, rng))
                else:
                    share, spread = shares[0], chunk.spread(offsets)
                    variance = share * (1 - share) + (2 * np.array(follows)[order] - 1) * spread
                    variance /= chunk.effective_sizes[:, None] * share * (1 - share)
                    size = 1 / variance.clip(1e-12, 0.5) - 1
                    shares.append(rng.beta(share * size, (1 - share) * size))
            results.append(np.array([_all_draws(each) for each in shares], dtype=np.float32))
        return np.concatenate(results, axis=2).swapaxes(1, 2)


def _batch_draws(batches: Batches, offsets: Array, rng: np.random.Generator) -> Array:
    offsets = offsets + batches.rest_offset[..., None]
    share, size = batches.rest.share(offsets), batches.rest_size[:, None]
    # A binomial of fewer trials has the variance of labels that the scores partly foretell.
    unexplained = np.minimum(batches.rest.spread(offsets) / (share * (1 - share)), 1)
    trials = np.maximum(np.round(size / np.maximum(unexplained, 1e-3)), 1)
    rest = rng.binomial(trials.astype(np.int64), share) / trials
    return batches.known[..., None] + batches.open[:, None] * rest


def _all_classes(shares: Array, variances: Array, least: Array | float) -> Array:
    """Make the shares add up to 1, by moving most those that are least certain."""
    if len(shares) == 1:
        return np.concatenate([1 - shares, shares]).clip(0, 1)
    excess = shares.sum(axis=0) - 1
    shares = np.maximum(
        shares - normalize(variances + 1e-300, axis=0) * excess, (shares + least) / 2
    )
    room = shares - least
    return least + normalize(room + 1e-300, axis=0) * (1 - np.sum(least, axis=0)).clip(0)


def _all_draws(shares: Array) -> Array:
    if len(shares) == 1:
        return _all_classes(shares, shares, 0)
    center, variances = shares.mean(axis=2, keepdims=True), shares.var(axis=2, keepdims=True)
    weights = normalize(variances + 1e-300, axis=0)
    # Each class's own model has the right variance already, so give back what the sum takes away.
    stretch = np.maximum(1 - (weights**2).sum(axis=0), 0.5) ** -0.5
    shares = center + stretch * (shares - center)
    return normalize((shares - weights * (shares.sum(axis=0) - 1)).clip(0), axis=0)
