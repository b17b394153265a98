"""Allocation of a budget to strata, and the draw, for the first wave and any later one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skquant._typing import Array
from skquant.sampling._strata import ScoreBands, Strata, number_codes


@dataclass(frozen=True)
class Design:
    """The strata, and the chances that their items have had so far."""

    strata: Strata
    group_balance: float
    chance: Array  # (n_strata,): probability that an item has been picked
    assured: Array  # (n_strata,): whether the stratum was certain to get a label

    def split(self, bands: ScoreBands) -> Self:
        """Split each stratum by ``bands``. Its items keep the chance that they have had."""
        old = self.strata
        code = old.of_item * np.intp(bands.n_bands) + bands.of_item
        occupied, of_item, size = number_codes(code)
        parent, band = np.divmod(occupied, bands.n_bands)
        return replace(
            self,
            strata=Strata(of_item, size, old.group[parent], band, old.exposure[parent]),
            chance=self.chance[parent],
            assured=self.assured[parent] & (size == old.size[parent]),
        )

    def draw(
        self, rate: Array, n: int, taken: Array, rng: np.random.Generator
    ) -> tuple[Array, Self]:
        """Pick ``n`` more items, bringing chances near a multiple of ``rate`` times exposure."""
        size = self.strata.size
        had = np.bincount(self.strata.of_item[taken], minlength=len(size))
        start, topped_up = self, np.zeros(len(size), dtype=int)
        if len(taken) and np.count_nonzero(~self.assured) <= n / 2:
            # A label for each stratum that has none makes every weight a plain N_h / n_h.
            topped_up[had == 0] = 1
            had += topped_up
            start = replace(self, chance=had / size, assured=had > 0)
        n -= int(topped_up.sum())
        # The plan counts on the expected numbers left; one common factor fits the actual ones.
        planned = start.added_chance(rate, n)
        added = _raise_chances(planned, 0, np.zeros(len(size)), size - had, np.array([n]))
        counts = _round_at_random(added * (size - had), rng)
        # Where a label was certain, condition on the count: it removes the noise of rounding.
        assured = start.assured | (added * size >= 1 - 1e-9) | np.all(had + counts == size)
        chance = np.where(assured, (had + counts) / size, start.chance + (1 - start.chance) * added)
        picked = _pick(self.strata, topped_up + counts, taken, rng)
        return picked, replace(self, chance=chance, assured=assured)

    def added_chance(self, rate: Array, n: int) -> Array:
        """Return, for each stratum, this wave's chance for an item not picked before."""
        size, group, exposure = self.strata.size, self.strata.group, self.strata.exposure
        had = size * self.chance
        # Items that nobody saw keep a small chance, so that shares of items can be estimated too.
        rate = rate * (exposure + 0.02 * np.average(exposure, weights=size))

        group_size, group_had = np.bincount(group, size), np.bincount(group, had)
        need = np.bincount(group, size * rate)
        share = self.group_balance / len(need) + (1 - self.group_balance) * need / need.sum()
        group_left = group_size - group_had
        budget = group_left * _raise_chances(
            share / group_size, 0, group_had / group_size, group_left, np.array([n])
        )

        # Two labels let a stratum show its variance, but may not cost more than half the budget.
        fewest = np.minimum(2, (budget + group_had) / (2 * np.bincount(group)))
        return _raise_chances(rate, fewest[group] / size, self.chance, size - had, budget, group)


def _raise_chances(
    rate: Array,
    floor: Array | float,
    chance: Array,
    left: Array,
    budget: Array,
    pool: Array | None = None,
) -> Array:
    """Spend each pool's budget on raising ``chance`` to a common multiple of ``rate``.

    Returns the chance to give the ``left`` items of each stratum. A stratum below its ``floor``
    is raised to that first, and a stratum that is used up passes its share to the others.
    """
    pool = np.zeros(len(rate), dtype=int) if pool is None else pool
    rate = np.maximum(rate / rate.max(), 1e-15)
    unpicked = np.maximum(1 - chance, 1e-300)

    def added(log_multiple: Array) -> Array:
        multiple = np.exp(log_multiple)[pool]
        # Under the least useful multiple, the floors shrink too, so that any budget can be met.
        wanted = np.maximum(multiple * rate, floor * np.minimum(multiple * 1e15, 1))
        return np.clip((np.minimum(wanted, 1) - chance) / unpicked, 0, 1)

    low, high = np.full(len(budget), -80.0), np.full(len(budget), 36.0)
    for _ in range(56):
        middle = (low + high) / 2
        enough = np.bincount(pool, added(middle) * left) >= budget
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return added(high)


def _round_at_random(expected: Array, rng: np.random.Generator) -> Array:
    """Round up or down without bias, keeping the sum of any run of strata within one."""
    whole = np.floor(expected + 1e-9)
    running = np.cumsum(np.maximum(expected - whole, 0))
    extra = np.diff(np.floor(running + rng.uniform(1e-6, 1 - 1e-6)), prepend=0)
    return (whole + extra).astype(int)


def _pick(strata: Strata, counts: Array, taken: Array, rng: np.random.Generator) -> Array:
    """Give each item a random ticket, and pick each stratum's lowest, in random order."""
    ticket = rng.random(len(strata.of_item))
    ticket[taken] = np.inf
    # Only tickets low enough to have a fair chance are sorted.
    cutoff = np.minimum((counts + 5 * np.sqrt(counts) + 5 * (counts > 0)) / strata.size, 1)
    while True:
        candidates = np.flatnonzero(ticket < cutoff[strata.of_item])
        stratum = strata.of_item[candidates]
        found = np.bincount(stratum, minlength=len(counts))
        short = (found < counts) & (cutoff < 1)
        if not short.any():
            break
        cutoff[short] = 1
    order = np.lexsort((ticket[candidates], stratum))
    rank = np.arange(len(order)) - np.repeat(np.cumsum(found) - found, found)
    return rng.permutation(candidates[order[rank < np.repeat(counts, found)]])
