"""Finding the labeled items' exposure in the base, when ``fit`` is given only the base's."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._design import effective_size
from skquant._scores.parts import Part
from skquant._scores.stream import ScoreCounts, open_stream
from skquant._typing import Array
from skquant.exceptions import PrevalenceWarning

_EVIDENCE = 2.5  # standard errors
_HASH_BITS = 18


def with_found_exposure(calibrated: Calibrated, base: Any, base_weight: Any) -> Calibrated:
    """Give each labeled item the mean exposure of the base items that have its very scores.

    Uneven weights cost precision, so they are used only if they even out the given ones, or if
    exposure tells something about the class that the scores do not.
    """
    if base_weight is None or calibrated.design.exposure is not None:
        return calibrated
    reader, items = calibrated.reader, base.scores if isinstance(base, ScoreCounts) else base
    if reader.source is not None or isinstance(items, Iterator):  # it can be read only once
        message = (
            "fit has base_weight but no exposure, so items with equal scores are taken to have the "
            "same chance of each class whatever their exposure. Pass the labeled items' exposure."
        )
        warnings.warn(message, PrevalenceWarning, stacklevel=3)
        return calibrated
    marks, codes = np.unique(_marks(calibrated.scores), return_inverse=True)
    stream = open_stream(reader, base, base_weight, None, "base_scores", "base_weight")
    matches, moments = stream.total(partial(_match, marks), _root_moments).values
    (counts, totals), weights = matches.reshape(2, -1)[:, codes], calibrated.given_weights
    if not counts.all() or not totals @ weights:
        return calibrated
    exposure = totals / counts
    # A sample that already leans toward exposure must not count it twice.
    by_item, by_exposure = moments[0, [1, 3]] / moments[0, [0, 2]]
    if (weights @ np.sqrt(exposure)) ** 2 >= by_item * by_exposure * (1 - 1e-9):
        return calibrated
    is_evener = effective_size(weights * exposure) > effective_size(weights)
    if not is_evener and _relation(calibrated, exposure**0.25) < _EVIDENCE:
        return calibrated
    sample = calibrated.scores, calibrated.labels, replace(calibrated.design, exposure=exposure)
    return Calibrated(reader, *sample, calibrated.unfitted_calibrator)


def _marks(scores: Array) -> Any:
    """One number for each item, equal where the scores are."""
    columns = enumerate(np.atleast_2d(scores.T), start=1)
    return sum(column * np.log(k + 1) for k, column in columns)


def _hash(marks: Array) -> Array:
    return (marks.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> (64 - _HASH_BITS)


def _match(marks: Array, part: Part) -> Array:
    """The number, then the exposure, of the items at each of the sorted ``marks``."""
    own = np.concatenate([_marks(block.scores) for block in part.blocks()])
    # A table of hashes spares most items the slow search.
    is_possible = np.zeros(2**_HASH_BITS, dtype=bool)
    is_possible[_hash(marks)] = True
    rows = np.flatnonzero(is_possible[_hash(own)])
    rows = rows[np.isin(own[rows], marks)]
    columns = (each if each is None else each[rows] for each in (part.counts, part.weights))
    at = marks.searchsorted(own[rows])
    return np.concatenate([np.bincount(at, each, len(marks)) for each in columns])[None]


def _root_moments(part: Part) -> Array:
    """The sums of the exposure's powers 0, 1/2, 1 and 3/2."""
    roots, counts = np.sqrt(np.asarray(part.exposure)), 1.0 if part.counts is None else part.counts
    return np.array([[(counts * roots**power).sum() for power in range(4)]])


def _relation(calibrated: Calibrated, values: Array) -> float:
    """How far ``values`` go with the curve's residuals, in standard errors."""
    fitted, weights = calibrated.fitted, calibrated.given_weights
    variances = weights[:, None] * fitted * (1 - fitted)
    centered = values[:, None] - values @ variances / (variances.sum(axis=0) + 1e-300)
    effects = weights[:, None] * centered * (calibrated.hits - fitted)
    spread = np.sqrt(weights @ (variances * centered**2))
    return float((np.abs(effects.sum(axis=0)) / (spread + 1e-300)).max())
