"""How far the labels must be bent for a change of class shares to explain a change of scores.

If each class k is multiplied by ``r[k]`` and keeps its density, then band b is multiplied by
``c[b] @ r``, where ``c[b]`` is the band's mix of classes. The labels measure ``c`` and the scores
measure ``c @ r``, so the likelihood ratio of the two allows for the error of both.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, lsq_linear, minimize
from scipy.special import xlogy
from scipy.stats import chi2

from skquant._typing import Array
from skquant.joint import normalize

# The scores' deviance at given multipliers of the bands, and its gradient.
ScoreDeviance = Callable[[Array], tuple[float, Array]]


def mixture_p_value(
    label_counts: Array, ratios: Array, deviance: ScoreDeviance, low: Array, high: Array
) -> float:
    """Test that the bands' ``ratios`` are ``c @ r`` for some ``r`` from ``low`` to ``high``."""
    n_bands, n_classes = label_counts.shape
    n_labels = label_counts.sum(axis=1, keepdims=True)
    # With small counts a deviance's mean exceeds its degrees of freedom, by up to this factor.
    counts = label_counts / (1.15 + 0.5 / np.maximum(n_labels, 1))
    saturated = xlogy(counts, normalize(counts)).sum()
    roots = np.sqrt(counts + 0.2 / n_classes)
    mix, reach = normalize(roots**2), np.sqrt(n_labels + 0.1)
    nearest = lsq_linear(mix * reach, ratios * reach[:, 0], (low, high), "bvls").x
    # Square roots of counts, and multipliers in these units, have errors of about equal size.
    units = (np.abs(nearest) + np.abs(ratios).mean() + 1e-9) / np.sqrt(counts.sum(axis=0) + 1)

    def objective(point: Array) -> tuple[float, Array]:
        factors, roots = point[:n_classes] * units, point[n_classes:].reshape(counts.shape)
        squares = roots**2 + 1e-12
        totals = squares.sum(axis=1, keepdims=True)
        mix = squares / totals
        value, slopes = deviance(mix @ factors)
        by_mix = slopes[:, None] * factors - 2 * counts / mix
        by_root = (by_mix - (by_mix * mix).sum(axis=1, keepdims=True)) * (2 * roots / totals)
        value += 2 * (saturated - np.vdot(counts, np.log(mix)))
        return value, np.append(slopes @ mix * units, by_root)

    free = np.full(counts.size, np.inf)
    bounds = Bounds(np.append(low / units, -free), np.append(high / units, free))
    start = np.append((0.9 * nearest + 0.1 * np.median(ratios)).clip(low, high) / units, roots)
    best = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
    )
    # A multiplier that is held at a limit was not free to fit.
    n_free = np.count_nonzero(((best.x > bounds.lb) & (best.x < bounds.ub))[:n_classes])
    return float(chi2.sf(best.fun, max(n_bands - n_free, 1)))
