"""The chosen items and their weights."""

from dataclasses import dataclass, field

import numpy as np

from skquant._typing import Array
from skquant.sampling._design import Design


@dataclass(frozen=True, eq=False)
class CalibrationSample:
    """The items to label, and how they were chosen.

    Attributes
    ----------
    indices : ndarray of shape (n,)
        Positions in the base data: wave after wave, in random order within each.
    sample_weight : ndarray of shape (n,)
        Inverse of each item's chance of being picked. Pass it to ``fit``.
    strata : ndarray of shape (n,)
        The stratum of each item. Occupied strata are numbered from 0, by group, then
        exposure, then score.
    wave : ndarray of shape (n,)
        The wave, from 1, in which each item was picked.
    """

    indices: Array
    sample_weight: Array
    strata: Array
    wave: Array
    _design: Design = field(repr=False)

    @property
    def new_indices(self) -> Array:
        """Positions of the latest wave's items, which are the last of ``indices``."""
        return self.indices[self.wave == self.wave[-1]]

    def __len__(self) -> int:
        return len(self.indices)


def draw_wave(
    design: Design,
    rate: Array,
    n: int,
    rng: np.random.Generator,
    earlier: CalibrationSample | None = None,
) -> CalibrationSample:
    """Add ``n`` items to the ``earlier`` ones, and weight them all."""
    nothing = np.zeros(0, dtype=int)
    taken, wave = (nothing, nothing) if earlier is None else (earlier.indices, earlier.wave)
    picked, design = design.draw(rate, n, taken, rng)
    indices = np.concatenate([taken, picked])
    strata = design.strata.of_item[indices].astype(int)
    wave = np.concatenate([wave, np.full(n, wave.max(initial=0) + 1)])
    return CalibrationSample(indices, 1 / design.chance[strata], strata, wave, design)
