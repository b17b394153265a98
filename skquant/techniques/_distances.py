"""Distances between a target's histogram and a mixture of the classes', and their minimizers.

Each minimizer takes the class histograms ``means`` (channels, bins, n_classes) and the targets'
``observed`` (n_groups, channels, bins), and returns shares (n_groups, n_classes).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.special import xlogy

from skquant._solvers import (
    minimize_on_simplex,
    minimize_quadratic,
    minimize_share,
    project_to_simplex,
)
from skquant._typing import Array
from skquant.joint import normalize

# A smooth distance, bin by bin: its value, slope and curvature in the mixture's mass.
Terms = Callable[[Array, Array], tuple[Array, Array, Array]]


def _hellinger_terms(mixed: Array, observed: Array) -> tuple[Array, Array, Array]:
    root = np.sqrt(observed / mixed)
    return mixed * (1 - root) ** 2, 1 - root, root / (2 * mixed)


def _topsoe_terms(mixed: Array, observed: Array) -> tuple[Array, Array, Array]:
    both = mixed + observed
    slope = np.log(2 * mixed / both)
    return mixed * slope + xlogy(observed, 2 * observed / both), slope, observed / (mixed * both)


def _likelihood_terms(mixed: Array, observed: Array) -> tuple[Array, Array, Array]:
    ratio = observed / mixed
    return mixed - observed * np.log(mixed), 1 - ratio, ratio / mixed


def _minimize_smooth(
    terms: Terms, means: Array, observed: Array, weights: Any = 1.0, start: Any = 0
) -> Array:
    n_groups, n_classes = len(observed), means.shape[-1]
    means, observed = means.reshape(-1, n_classes) + 1e-15, observed.reshape(n_groups, -1)
    if n_classes == 2:
        first, gap = means[:, 0], means[:, 1] - means[:, 0]

        def derivatives(share: Array) -> tuple[Array, Array]:
            _, slope, curvature = terms(first + share[:, None] * gap, observed)
            return slope @ gap, curvature @ gap**2

        share = minimize_share(derivatives, (observed - first) @ gap / (gap @ gap or 1))
        return np.array([1 - share, share]).T

    def evaluate(shares: Array) -> tuple[Array, Array, Array]:
        value, slope, curvature = (weights * each for each in terms(shares @ means.T, observed))
        hessians = np.array([(means.T * row) @ means for row in curvature])
        return value.sum(axis=1), slope @ means, hessians + 1e-9 * np.eye(n_classes)

    return minimize_on_simplex(evaluate, normalize(start + np.full((n_groups, n_classes), 1e-5)))


topsoe = partial(_minimize_smooth, _topsoe_terms)
likelihood = partial(_minimize_smooth, _likelihood_terms)


def hellinger(means: Array, observed: Array) -> Array:
    """The mean over channels of the Hellinger distance, by reweighting its square."""
    shares = _minimize_smooth(_hellinger_terms, means, observed)
    is_open = np.full(len(shares), len(means) > 1)
    for _ in range(50):
        if not is_open.any():
            break
        before, wanted = shares[is_open], observed[is_open]
        weights = (1 / _channel_distances(means, wanted, before)).repeat(means.shape[1], axis=1)
        step = _minimize_smooth(_hellinger_terms, means, wanted, weights, before) - before
        # Where the distance is nearly flat, reweighting creeps, so longer steps are tried too.
        trials = np.array([project_to_simplex(before + 3**k * step) for k in range(6)])
        distances = [_channel_distances(means, wanted, each).sum(axis=1) for each in trials]
        shares[is_open] = trials[np.argmin(distances, axis=0), np.arange(len(step))]
        is_open[is_open] = np.abs(shares[is_open] - before).max(axis=1) > 1e-4
    return shares


def _channel_distances(means: Array, observed: Array, shares: Array) -> Array:
    mixed = np.moveaxis(means @ shares.T, -1, 0) + 1e-15
    return np.sqrt(_hellinger_terms(mixed, observed)[0].sum(axis=2) + 1e-8)


def least_squares(means: Array, observed: Array) -> Array:
    means = means.reshape(-1, means.shape[-1])
    # Differences from one class keep a weak signal precise. The constant is flat on the simplex.
    gaps, wanted = means - means[:, :1], observed.reshape(len(observed), -1) - means[:, 0]
    hessian = gaps.T @ gaps
    return minimize_quadratic(hessian + hessian.max(), wanted @ gaps)


def energy(means: Array, observed: Array) -> Array:
    """On a line, the energy distance is the squared distance between distribution functions."""
    return least_squares(means.cumsum(axis=1), observed.cumsum(axis=2))


def earth_movers(means: Array, observed: Array) -> Array:
    """On a line, the earth mover's distance is the area between distribution functions."""
    n_classes = means.shape[-1]
    below = means.cumsum(axis=1).reshape(-1, n_classes)
    observed = observed.cumsum(axis=2).reshape(len(observed), -1)
    if n_classes > 2:
        return np.array([_least_absolute(below, row) for row in observed])
    # With two classes the minimum is a weighted median of each edge's adjusted count.
    gap = below[:, 1] - below[:, 0]
    useful = np.abs(gap) > 1e-12
    counts = (observed - below[:, 0])[:, useful] / gap[useful]
    order = counts.argsort(axis=1)
    weight = np.abs(gap[useful])[order].cumsum(axis=1)
    rows, middle = np.arange(len(counts)), (weight >= weight[:, -1:] / 2).argmax(axis=1)
    share = counts[rows, order[rows, middle]].clip(0, 1)
    return np.array([1 - share, share]).T


def _least_absolute(matrix: Array, wanted: Array) -> Array:
    """Solves the dual program, which has one constraint per class; its prices are the shares."""
    result = linprog(
        -np.append(wanted, 1),
        A_ub=np.column_stack([matrix.T, np.ones(matrix.shape[1])]),
        b_ub=np.zeros(matrix.shape[1]),
        bounds=[(-1, 1)] * len(wanted) + [(None, None)],
    )
    if not result.success:
        raise RuntimeError(f"The earth mover's solver failed: {result.message}")
    shares = np.abs(result.ineqlin.marginals)
    return shares / shares.sum()
