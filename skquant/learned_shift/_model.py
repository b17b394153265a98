"""The fitted model: from the groups' scores to their shares."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._typing import Array
from skquant.intervals._misfit import BandMixtures
from skquant.intervals._widening import Unsupported, Widening
from skquant.joint import normalize
from skquant.learned_shift._batches import Batches
from skquant.learned_shift._effects import candidate_effects
from skquant.learned_shift._hypotheses import Baseline, Shifts, make_hypotheses
from skquant.learned_shift._keys import KeyIndex
from skquant.learned_shift._labels import QUADRATURE, GroupLabels
from skquant.learned_shift._linear import Evidence
from skquant.learned_shift._novelty import KnownShapes
from skquant.learned_shift._posterior import Link, fit_posterior
from skquant.learned_shift._profiles import Histograms, ProfileReader, Profiles, modeled
from skquant.learned_shift._simplex import reconcile, reconcile_draws
from skquant.learned_shift._worth import label_worth

MIN_GROUPS = 3
MIN_LABELS = 5  # a group with fewer counts as that part of a group
_ENOUGH_LABELS = 20
_MAX_ANCHORS = 64
_VALUES_AT_ONCE = 2**19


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
        self.labeled = base.take(present)
        # A last entry serves the position -1 of an unknown key.
        self._position = np.full(len(base.sizes) + 1, -1)
        self._position[present] = np.arange(len(present))
        self._places = index.locate(self.labeled.keys, "base_groups")
        self.n_labels = np.bincount(groups, calibrated.given_weights > 0)
        self.is_learned = bool(self.n_labels.clip(0, MIN_LABELS).sum() >= MIN_GROUPS * MIN_LABELS)

        chances = modeled(reader.chances(calibrated.counted_scores))
        worth = label_worth(calibrated, groups)
        labels = GroupLabels(chances, modeled(calibrated.hits), groups, worth, self.labeled)
        whole = Histograms(normalize(base.sizes[:, 1] @ base.mass)[:, None])
        self.baseline = Baseline(whole, labels.curve_errors())
        self.shifts = Shifts.of(self.labeled, self._places, self.baseline)
        n_anchors = max(8, int(_MAX_ANCHORS / len(chances) ** 0.5))
        candidates = candidate_effects(index, self._places, self.n_labels, n_anchors)
        self.posterior, offsets = fit_posterior(make_hypotheses(candidates), self.shifts, labels)
        self._evidence = labels.evidence
        self._batches = Batches.split(calibrated, self.labeled, labels, offsets)
        self._mixtures, self._n_units = BandMixtures.of(calibrated), calibrated.support.n_units

    def widening(self, profiles: Profiles, shares: Array, position: float) -> Widening:
        """The allowance for unlabeled scores, and for the misfit of groups of a new kind.

        Stable densities amplify misfit, as far as the shares follow them: by ``position``.
        """
        guessed, by_band = profiles.totals
        unsupported = Unsupported.of(guessed / profiles.sizes[:, 1:2], self._n_units)
        novelty, (new,) = np.zeros(len(shares)), (~self.link(profiles)[1].is_same).nonzero()
        if len(new):
            novelty[new] = self._shapes.novelty(*self._counts(profiles.take(new)))
        return Widening(
            unsupported.within(shares, self._mixtures.curve_means(by_band)),
            self._mixtures.misfit(by_band, profiles.sizes, shares).scaled(novelty, position),
        )

    @cached_property
    def _shapes(self) -> KnownShapes:
        classes = self._mixtures.mix.T * self._mixtures.shares
        return KnownShapes.of(classes, *self._counts(self.labeled))

    def _counts(self, profiles: Profiles) -> tuple[Array, Array]:
        by_band = np.hsplit(profiles.totals[1], 2)[0]
        return by_band, profiles.effective_sizes * self._mixtures.shape[0]

    def link(self, profiles: Profiles) -> tuple[Shifts, Link, Batches]:
        """Match some groups to the labeled ones: by key, and then by their items' scores."""
        places = self.index.locate(profiles.keys, "groups")
        at, n_items = self._position[places.group], profiles.sizes[:, 0]
        twins, is_known = self.labeled.take(at), at >= 0
        gaps = np.abs(twins.mass - profiles.mass).sum(axis=2).max(axis=0)
        is_same = is_known & (np.abs(twins.sizes[:, 0] - n_items) < 0.5)
        is_same &= gaps < 1e-5 + 0.02 / n_items
        link = Link(
            Shifts.of(twins, self._places.take(at), self.baseline),
            Evidence(*(each[:, at] * is_known for each in self._evidence)),
            is_known,
            is_same,
        )
        shifts = Shifts.of(profiles, places, self.baseline)
        return shifts, link, self._batches.for_target(profiles, at, is_same)

    def speak_for_themselves(self, profiles: Profiles) -> Array:
        """Which groups have enough labels of their own items to need no assumption."""
        _, link, batches = self.link(profiles)
        n_labels = self.n_labels[self._position[self.index.locate(profiles.keys, "groups").group]]
        return link.is_same & ((n_labels >= _ENOUGH_LABELS) | (batches.open == 0))

    @staticmethod
    def chunks(profiles: Profiles, n_draws: int = 0) -> list[Array]:
        """Runs of groups that are few enough to work on at once."""
        n_classes, n_groups = profiles.likeliest.shape
        n_chunks = 1 + n_classes * n_groups * max(n_draws, 256) // _VALUES_AT_ONCE
        return np.array_split(np.arange(n_groups), min(n_chunks, n_groups))

    def estimate(self, profiles: Profiles) -> tuple[Array, Array, Array]:
        """Shares (groups, n_classes); each group's variance, and the variance of one label."""
        results = [self._estimate(profiles.take(chunk)) for chunk in self.chunks(profiles)]
        shares, variances, spreads = map(np.concatenate, zip(*results, strict=True))
        return shares, variances, spreads

    def _estimate(self, profiles: Profiles) -> tuple[Array, Array, Array]:
        shifts, link, batches = self.link(profiles)
        by_component = []
        for offsets in self.posterior.offsets(shifts, link):
            mean, variance, own = offsets.moments()
            # A mean over own effects keeps rare classes' totals unbiased, if their size is known.
            deviation = np.sqrt(own) * self.is_learned
            share = sum(w * batches.share(mean + x * deviation) for x, w in QUADRATURE)
            spread = batches.rest.spread(mean)
            by_component.append([share, variance * (spread * batches.open) ** 2, spread])
        figures = np.array(by_component)
        share = np.tensordot(self.posterior.weights, figures[:, 0], axes=1)
        figures[:, 1] += (figures[:, 0] - share) ** 2
        _, variance, spread = np.tensordot(self.posterior.wary_weights, figures, axes=1)
        shares = reconcile(share, variance, batches.known)
        return shares.T, variance.sum(axis=0), spread.sum(axis=0) * batches.open**2

    def draw(
        self, profiles: Profiles, scopes: Sequence[str], n_draws: int, entropy: int, seeds: Any
    ) -> Array:
        """Plausible shares (1 + scopes, groups, n_classes, draws); the first lack items' noise.

        Coefficients are drawn from ``entropy`` alone, so that they cancel between any two groups.
        """
        shifts, link, batches = self.link(profiles)
        shared_rng = np.random.default_rng([entropy, 0])
        rngs = [np.random.default_rng([entropy, 1, *seed]) for seed in seeds]
        shape = (len(profiles.mass), n_draws)
        uniform = np.stack([rng.random(shape) for rng in rngs], axis=1)
        offsets = np.stack([rng.standard_normal(shape) for rng in rngs], axis=1)
        levels = shared_rng.permutation(np.arange(n_draws) + shared_rng.random()) / n_draws
        picked = self.posterior.wary_weights.cumsum()[:-1].searchsorted(levels)
        for number, each in enumerate(self.posterior.offsets(shifts, link)):
            at = np.flatnonzero(picked == number)
            offsets[..., at] = each.draw(uniform[..., at], offsets[..., at], shared_rng)
        positions = np.array([c.hypothesis.position for c in self.posterior.components])[picked]
        shares = [profiles.share(offsets)]
        for scope in scopes:
            if scope == "batch":
                shares.append(batches.draw(offsets, rngs))
            else:
                shares.append(_populations(profiles, offsets, positions, rngs))
        return np.array([reconcile_draws(each) for each in shares], np.float32).swapaxes(1, 2)


def _populations(profiles: Profiles, offsets: Array, positions: Array, rngs: Any) -> Array:
    """Add the noise from seeing only a sample of the population's scores.

    Under a stable curve that is the scores' own variance. Stable densities amplify it.
    """
    share, unexplained = profiles.share(offsets), profiles.unexplained(offsets)
    size = profiles.effective_sizes[:, None] / (1 + (2 * positions - 1) * unexplained)
    size = np.maximum(size - 1, 1)
    first, second = share * size, np.maximum(1 - share, 1e-15) * size
    return np.stack([rng.beta(first[:, g], second[:, g]) for g, rng in enumerate(rngs)], axis=1)
