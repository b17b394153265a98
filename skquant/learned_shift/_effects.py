"""Effects that groups share: a key's value, or nearness in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skquant._typing import Array
from skquant.learned_shift._keys import KeyIndex, Places

MIN_PERIODS = 4


@dataclass(frozen=True)
class Effect:
    """A Gaussian process of unit variance over groups, carried by its values at some anchors.

    Groups are alike if they agree on ``key`` and, as ``exp(-gap / memory)``, in time. A bounded
    number of anchors keeps the cost linear; what they miss is left to each group's own effect.
    """

    key: int | None
    memory: float | None
    levels: Array
    times: Array

    def _likeness(self, levels: Array, times: Array) -> Array:
        likeness = np.equal.outer(levels, self.levels).astype(float)
        if self.memory is None:
            return likeness
        gaps = np.abs(np.subtract.outer(times, self.times))
        return likeness * np.nan_to_num(np.exp(-gaps / self.memory))

    @cached_property
    def _whitening(self) -> Array:
        own = self._likeness(self.levels, self.times) + 1e-9 * np.eye(len(self.levels))
        return np.linalg.inv(np.linalg.cholesky(own)).T

    def columns(self, places: Places) -> Array:
        """Loadings (groups, anchors) on independent standard normal coefficients."""
        levels = np.zeros(len(places.times)) if self.key is None else places.levels[self.key]
        return self._likeness(levels, places.times) @ self._whitening


def candidate_effects(
    index: KeyIndex, labeled: Places, n_labels: Array, n_anchors: int
) -> list[list[Effect]]:
    """Sets of effects for the labels to choose between: without time order, then with it."""
    crossed = []
    for key, levels in enumerate(labeled.levels):
        totals, n_groups = np.bincount(levels, n_labels), np.bincount(levels)
        common = np.argsort(-totals, kind="stable")[: min(n_anchors, np.count_nonzero(n_groups))]
        if len(index.kinds) > 1 and len(common) > 1:
            crossed.append(Effect(key, None, common, np.zeros(len(common))))
    periods = np.unique(labeled.times)
    if index.time_key is None or len(periods) < MIN_PERIODS:
        return [crossed]
    others = [effect for effect in crossed if effect.key != index.time_key]
    times = _spaced(periods, n_anchors)
    candidates, step = [crossed], float(np.median(np.diff(times)))
    for memory in np.geomspace(1.5 * step, max(np.ptp(times), 6 * step), 3):
        trends = [Effect(None, memory, np.zeros(len(times)), times)]
        for effect in others:
            if 3 * len(effect.levels) <= n_anchors:
                own = _spaced(periods, n_anchors // len(effect.levels))
                anchors = effect.levels.repeat(len(own)), np.tile(own, len(effect.levels))
                trends.append(Effect(effect.key, memory, *anchors))
        candidates.append(others + trends)
    return candidates


def _spaced(periods: Array, most: int) -> Array:
    return periods[np.linspace(0, len(periods) - 1, min(most, len(periods))).round().astype(int)]
