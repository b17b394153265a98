"""Magnifying scores that lie in a narrow band."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skquant._scores.scale import Scale
from skquant._typing import Array


@dataclass(frozen=True)
class Window:
    """The part of the unit scale that bins and kernels cover, with a start for each column."""

    scale: Scale
    start: Any = 0.0
    width: float = 1.0

    @classmethod
    def around(cls, scale: Scale, labeled: Array) -> "Window":
        """The labeled range, if no column spans half of the unit scale; otherwise all of it."""
        columns = np.ascontiguousarray(scale.unit(labeled).T)
        start = columns.min(axis=-1)
        width = float((columns.max(axis=-1) - start).max())
        return cls(scale, start, width) if 0 < width < 0.5 else cls(scale)

    def __call__(self, scores: Array) -> Array:
        """Where each score lies in the window, from 0 to 1."""
        unit = self.scale.unit(scores)
        return unit if self.width == 1 else ((unit - self.start) / self.width).clip(0, 1)

    def edges(self, places: Array) -> Array:
        """These ``places`` in the window on the unit scale, as (channels, places)."""
        return np.full((self.scale.n_channels, 1), np.c_[self.start]) + self.width * places


def find_stretch(rows: Array, least: float) -> float:
    """The factor that brings the spread within rows up to ``least``, unless it is mere rounding."""
    spread = np.sqrt(rows.var(axis=1).mean())
    return float(least / spread) if 1e-7 < spread < least else 1.0
