"""What one pass over a target keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from skquant._scores.parts import Part
from skquant._scores.stream import Stream, check_sizes
from skquant._typing import Array


@dataclass
class Target:
    """One pass over a target: each group's size and estimate."""

    keys: list[Any] | None
    sizes: Array  # (n_groups, 3): items, total weight, total squared weight
    prevalence: Array
    summary: Any = None  # whatever else the technique's intervals need
    totals: Sequence[Array] = ()  # of the statistics that the caller asked for

    @property
    def effective_sizes(self) -> Array:
        return self.sizes[:, 1] ** 2 / self.sizes[:, 2]


def summarize(stream: Stream, *statistics: Any) -> tuple[list[Any] | None, Array, list[Any]]:
    """The groups' keys and sizes, and each statistic's totals."""
    keys, (sizes, *totals) = stream.total(Part.sizes, *statistics)
    check_sizes(sizes, stream.name, keys)
    return keys, sizes, totals
