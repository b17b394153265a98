"""The first paper's percentile bootstrap, which repeats the whole fit on resampled data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import delayed

from skquant._calibrated import Calibrated
from skquant._scores.stream import ScoreCounts
from skquant._typing import Array
from skquant.exceptions import NotIdentifiableError
from skquant.intervals._bootstrap import run_calls
from skquant.intervals._bounds import Replicates, Request

_BATCH_SIZE = 25
# Takes the rows of the labeled sample and a target (None for the base); gives the shares.
Refit = Callable[[Array, ScoreCounts | None], Array]


def percentile_bootstrap(
    refit: Refit,
    calibrated: Calibrated,
    target: tuple[Array, Array, float] | None,
    request: Request,
    entropy: int,
    n_jobs: int | None,
) -> Array:
    """Replicates (n_classes, n_resamples). ``target`` is its scores, weights and size."""
    design = calibrated.design
    units = np.arange(calibrated.n_labels) if design.clusters is None else design.clusters
    strata = np.zeros(units.max() + 1, dtype=np.intp)
    strata[units] = 0 if design.strata is None else design.strata
    calls = [
        delayed(_batch)(refit, units, strata, target, [entropy, first], size)
        for first in range(0, request.n_resamples, _BATCH_SIZE)
        if (size := min(_BATCH_SIZE, request.n_resamples - first))
    ]
    batches = run_calls(calls, n_jobs, request.n_resamples <= 100, "processes")
    return np.concatenate(batches).T


def _batch(refit: Refit, units: Array, strata: Array, target: Any, seed: Any, size: int) -> Array:
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    shares: list[Array] = []
    for _ in range(20 * size):
        drawn = np.concatenate([rng.choice(each, len(each)) for each in members])
        rows = np.arange(len(units)).repeat(np.bincount(drawn, minlength=len(strata))[units])
        resampled = None
        if target is not None:
            scores, weights, n_items = target
            resampled = ScoreCounts(
                scores, rng.multinomial(round(n_items), weights / weights.sum())
            )
        try:
            shares.append(refit(rows, resampled))
        except NotIdentifiableError:
            continue  # this resample lost a class; like the sample itself, one must have them all
        if len(shares) == size:
            return np.array(shares)
    raise NotIdentifiableError(
        "Most resamples of the labels lack a class. Label more items, or use method='auto'."
    )


def as_replicates(values: Array) -> Replicates:
    return Replicates({"population": values[None]})
