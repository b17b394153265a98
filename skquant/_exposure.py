"""The labeled items' exposure: finding it in the base, and checking it against the base's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.parts import Part
from skquant._scores.stream import ScoreCounts, open_stream
from skquant._typing import Array

_HASH_BITS = 18
_PLAINLY = 4.0  # standard errors; a slighter lean is allowed for by Calibrated.design_weights


def with_found_exposure(calibrated: Calibrated, base: Any, base_weight: Any) -> Calibrated:
    """Give each labeled item the exposure of the base items that have its very scores.

    If those differ in exposure, nothing tells which of them was labeled, and that is refused.
    """
    given = calibrated.design.exposure
    if base_weight is None and given is not None and np.ptp(given):
        raise ValueError(
            "exposure with base_scores needs base_weight too, or the labels would count by "
            "exposure and the base by item. Pass the base items' exposure; or leave base_scores "
            "out, and pass sample_weight unless the sample is random."
        )
    if base_weight is None or given is not None:
        return calibrated
    reader, items = calibrated.reader, base.scores if isinstance(base, ScoreCounts) else base
    if reader.source is not None or isinstance(items, Iterator):
        raise _no_exposure("the base, which is read only once, cannot be searched for them")
    marks, codes = np.unique(_marks(calibrated.scores), return_inverse=True)
    stream = open_stream(reader, base, base_weight, None, "base_scores", "base_weight")
    sizes, matches = stream.total(Part.sizes, partial(_match, marks)).values
    if _are_alike(*sizes[0]):
        return calibrated
    counts, totals, squares = matches.reshape(3, -1)[:, codes]
    is_unknown = (counts == 0) | ~_are_alike(counts, totals, squares)
    if isinstance(base, ScoreCounts):
        is_unknown |= counts > 1  # their exposure is a mean
    if is_unknown.any() or not totals @ calibrated.given_weights:
        raise _no_exposure("their scores do not single them out in the base")
    design = replace(calibrated.design, exposure=totals / counts)
    sample = calibrated.scores, calibrated.labels, design
    return Calibrated(reader, *sample, calibrated.unfitted_calibrator)


def _no_exposure(cause: str) -> ValueError:
    return ValueError(
        "With base_weight, fit needs the labeled items' exposure too, since items with equal "
        f"scores may differ in both class and exposure; and {cause}. Pass exposure=, such as "
        "each labeled item's views."
    )


def _are_alike(count: Any, total: Any, squares: Any) -> Any:
    """Whether some values with these sums are all equal."""
    return count * squares <= total**2 * (1 + 1e-9)


def refuse_selection_by_exposure(calibrated: Calibrated) -> None:
    """Refuse labels that were plainly chosen for their exposure, which would then count twice."""
    base, design = calibrated.base, calibrated.design
    if base is None or design.exposure is None or design.selection is not None:
        return
    if _are_alike(*base.sizes):
        return
    # A mean root is at most the root of the mean, and one viral item cannot sway it.
    roots = np.sqrt(design.exposure * (base.sizes[0] / base.sizes[1]))
    weights = calibrated.selection_weights
    mean = weights @ roots
    # A few labels may understate the roots' variance, which is about a quarter of the exposure's.
    variance = max(
        weights @ (roots - mean) ** 2, min(base.sizes[0] / base.effective_size - 1, 1) / 4
    )
    if mean - 1 > _PLAINLY * np.sqrt(variance * (weights @ weights) * calibrated.cluster_effect):
        raise ValueError(
            "The labeled items have far more exposure than base items with their scores, so they "
            "were chosen for it. Pass each one's inverse chance of selection as sample_weight "
            "(1 / exposure, if the chances were in proportion to it), and give exposure and "
            "base_weight in the same unit."
        )


def _marks(scores: Array) -> Any:
    """One number for each item, equal where the scores are."""
    columns = enumerate(np.atleast_2d(scores.T), start=1)
    return sum(column * np.log(k + 1) for k, column in columns)


def _hash(marks: Array) -> Array:
    return (marks.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> (64 - _HASH_BITS)


def _match(marks: Array, part: Part) -> Array:
    """``Part.sizes`` of the items at each of the sorted ``marks``, as one row."""
    own = np.concatenate([_marks(block.scores) for block in part.blocks()])
    # A table of hashes spares most items the slow search.
    is_possible = np.zeros(2**_HASH_BITS, dtype=bool)
    is_possible[_hash(marks)] = True
    rows = np.flatnonzero(is_possible[_hash(own)])
    rows = rows[np.isin(own[rows], marks)]
    counts = 1.0 if part.counts is None else part.counts[rows]
    exposure, at = np.asarray(part.exposure)[rows], marks.searchsorted(own[rows])
    sums = [np.bincount(at, counts * exposure**power, len(marks)) for power in range(3)]
    return np.concatenate(sums)[None]
