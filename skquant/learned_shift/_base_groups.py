"""Reading a base by group and as a whole, in one pass over the user's data."""

from dataclasses import replace

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.parts import Part
from skquant._scores.stream import Stream, check_sizes
from skquant._typing import Array


def replay(stream: Stream, calibrated: Calibrated) -> tuple[Stream, Stream, Array]:
    """Streams of the base with and without its groups, and the groups' exact sizes.

    Two-class scores are reduced to counts first, so that memory does not grow with the base.
    """
    if calibrated.n_classes > 2:
        grouped = stream.keep(_unchanged)
        keys, (sizes,) = grouped.total(Part.sizes)
    else:
        grid = calibrated.grid
        keys, (sizes, weights, counts) = stream.total(
            Part.sizes, grid.count, lambda part: grid.count(replace(part, exposure=None))
        )
        counts.sum_duplicates()
        counts.eliminate_zeros()
        groups = np.arange(len(sizes)).repeat(np.diff(counts.indptr))
        check_sizes(sizes, stream.name, keys)
        weights.sum_duplicates()
        exposure = weights[groups, counts.indices] / counts.data
        scores, counts = grid.compact(counts)
        scale = replace(calibrated.scale, n_columns=1)
        part = Part(scores[counts.indices], scale, stream.name, 0, counts.data, exposure)
        part.keys, part.groups = keys, None if keys is None else groups
        grouped = Stream([part], stream.name)
    return grouped, grouped.keep(_without_groups), sizes


def _unchanged(part: Part) -> Part:
    return part


def _without_groups(part: Part) -> Part:
    return replace(part, keys=None, groups=None)
