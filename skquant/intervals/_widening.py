"""Widening replicates for what the data cannot support: unlabeled scores, and misfit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skquant._calibrated import Calibrated
from skquant._target import Target
from skquant._typing import Array
from skquant.intervals._bootstrap import seed_groups
from skquant.intervals._bounds import Replicates
from skquant.intervals._misfit import Misfit
from skquant.joint import normalize

# A random sample of n leaves out a share of 2 / n by chance, which the bootstrap allows for.
_CHANCE_LABELS = 2.0


@dataclass(frozen=True)
class Unsupported:
    """Items at scores that no label is near. They may all be of any one class."""

    guessed: Array  # (n_groups, n_classes): the part of each estimate that is these items

    @classmethod
    def of(cls, guessed: Array, n_units: int) -> Self:
        """From the curve's totals over those items, and the number of labels or clusters."""
        beyond_chance = guessed.sum(axis=1, keepdims=True) * n_units / _CHANCE_LABELS - 1
        return cls(guessed * beyond_chance.clip(0, 1))

    @property
    def shares(self) -> Array:
        return self.guessed.sum(axis=1).clip(max=1)

    def within(self, prevalence: Array, curve_means: Array) -> Self:
        """Rescale the classes' odds, as an estimate other than the curve's mean does."""
        if not self.guessed.any():
            return self
        table = np.stack([self.guessed, (curve_means - self.guessed).clip(0)], axis=1) + 1e-12
        totals = table.sum(axis=2, keepdims=True)
        for _ in range(10):
            table = normalize(normalize(table, axis=1) * (prevalence[:, None] + 1e-9)) * totals
        return type(self)(table[:, 0] * (self.shares > 0)[:, None])

    def draw(self, group: int, uniform: Array) -> Array:
        """Changes (n_classes, n_draws) to a group's shares."""
        guessed = self.guessed[group]
        chances = (normalize(guessed) + 1 / len(guessed)) / 2
        picked = chances.cumsum()[:-1].searchsorted(uniform)
        return guessed.sum() * (picked == np.arange(len(guessed))[:, None]) - guessed[:, None]


@dataclass(frozen=True)
class Widening:
    """Both allowances, for each group of a target."""

    unsupported: Unsupported
    misfit: Misfit | None = None

    @classmethod
    def of_base(cls, calibrated: Calibrated) -> Self:
        base = calibrated.base
        guessed = np.zeros(calibrated.n_classes) if base is None else base.guessed
        return cls(Unsupported.of(guessed[None], calibrated.support.n_units))

    def apply(self, drawn: Replicates, target: Target, entropy: int) -> Replicates:
        """Add each group's allowances to its replicates."""
        unsupported = self.unsupported.shares
        misfit = np.zeros(len(unsupported)) if self.misfit is None else self.misfit.distances
        drawn = replace(drawn, misfit=misfit, unsupported_share=unsupported)
        (groups,) = (misfit + unsupported).nonzero()
        if not len(groups):
            return drawn
        by_scope = {scope: each.copy() for scope, each in drawn.by_scope.items()}
        unbounded = {s: each.copy() for s, each in (drawn.unbounded or by_scope).items()}
        shape, seeds = drawn.shape[1:], seed_groups(target.prevalence, target.sizes)
        shared = _random_numbers(np.random.default_rng([entropy, 3]), shape)
        for group in groups.tolist():
            # Groups may be off alike or each in its own way, so half of the draws are shared.
            numbers = _random_numbers(np.random.default_rng([entropy, 4, *seeds[group]]), shape)
            numbers[:, ::2] = shared[:, ::2]
            change = self.unsupported.draw(group, numbers[0])
            if self.misfit is not None:
                change += self.misfit.draw(group, shared[1], numbers[2:])
            for scope, each in by_scope.items():
                possible = normalize((each[group] + change).clip(0), axis=0)
                each[group] = (possible * each[group].sum(axis=0)).clip(max=1)
                unbounded[scope][group] += change
        guessed = self.unsupported.guessed
        reach = np.array([-guessed, unsupported[:, None] - guessed])
        return replace(drawn, by_scope=by_scope, unbounded=unbounded, unwidened=drawn, reach=reach)


def _random_numbers(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Two rows of uniform numbers, and one of normal numbers for each class."""
    return np.vstack([rng.random((2, shape[1])), rng.standard_normal(shape)])
