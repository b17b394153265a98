"""From each class's share against the rest to shares that add up to 1."""

import numpy as np

from skquant._typing import Array
from skquant.joint import normalize


def reconcile(shares: Array, variances: Array, least: Array) -> Array:
    """Move most the ``shares`` (classes, groups) that are least certain, none below ``least``."""
    if len(shares) == 1:
        return _with_first(shares)
    moved = shares - normalize(variances + 1e-300, axis=0) * (shares.sum(axis=0) - 1)
    room = np.maximum(moved - least, (shares - least) / 2)
    return least + normalize(room + 1e-300, axis=0) * (1 - least.sum(axis=0)).clip(0)


def reconcile_draws(shares: Array) -> Array:
    """The same for independent draws (classes, groups, draws), keeping each class's spread."""
    if len(shares) == 1:
        return _with_first(shares)
    center = shares.mean(axis=2, keepdims=True)
    weights = normalize(shares.var(axis=2, keepdims=True) + 1e-300, axis=0)
    # Each class's own model has the right variance already, so give back what the sum takes away.
    stretch = np.maximum(1 - (weights**2).sum(axis=0), 0.5) ** -0.5
    shares = center + stretch * (shares - center)
    return normalize((shares - weights * (shares.sum(axis=0) - 1)).clip(0), axis=0)


def _with_first(second: Array) -> Array:
    return np.concatenate([1 - second, second]).clip(0, 1)
