"""Several passes over data that the user may be able to give only once."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from skquant._calibrated import Calibrated
from skquant._scores.grid import N_CELLS, Grid
from skquant._scores.parts import Part
from skquant._scores.stream import Stream, check_sizes
from skquant._typing import Array


def replay(stream: Stream, calibrated: Calibrated) -> tuple[Stream, Array]:
    """A stream that can be read again, and the groups' sizes.

    Two-class scores are reduced to counts, so that memory does not grow with their number. The
    new stream then lacks the spread of exposure within a cell, which only the sizes keep.
    """
    if calibrated.n_classes > 2:
        kept = stream.keep(replace)
        return kept, kept.total(Part.sizes).values[0]
    grid = calibrated.grid
    keys, (sizes, counts, weights) = stream.total(
        Part.sizes, partial(_count_items, grid), partial(_count_exposure, grid)
    )
    check_sizes(sizes, stream.name, keys)
    weights.sum_duplicates()
    counts.sum_duplicates()
    counts.eliminate_zeros()
    groups = np.arange(len(sizes)).repeat(np.diff(counts.indptr))
    exposure = weights[groups, counts.indices] / counts.data if weights.nnz else None
    scores, counts = grid.compact(counts)
    rows = scores[counts.indices], counts.data, exposure
    return in_memory(calibrated, *rows, keys, groups, stream.name), sizes


def _count_items(grid: Grid, part: Part) -> csr_array:
    return grid.count(replace(part, exposure=None))


def _count_exposure(grid: Grid, part: Part) -> csr_array:
    return csr_array((part.n_groups, N_CELLS)) if part.exposure is None else grid.count(part)


def in_memory(
    calibrated: Calibrated,
    scores: Array,
    counts: Array | None,
    exposure: Array | None,
    keys: list[object] | None,
    groups: Array,
    name: str,
) -> Stream:
    """A stream of scores that have been read already."""
    scale = replace(calibrated.scale, n_columns=max(scores.shape[1:], default=1))
    codes = None if keys is None else groups
    return Stream([Part(scores, scale, name, 0, counts, exposure, keys, codes)], name)


def without_groups(part: Part) -> Part:
    return replace(part, keys=None, groups=None)
