"""How far the labels must be bent for a change of class shares to explain a change of scores.

If each class k is multiplied by ``r[k]`` and keeps its density, then band b is multiplied by
``c[b] @ r``, where ``c[b]`` is the band's mix of classes. The labels measure ``c`` and the scores
measure ``c @ r``, so the likelihood ratio of the two allows for the error of both.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, minimize, nnls
from scipy.special import xlogy

from skquant._typing import Array
from skquant.joint import normalize

# The scores' deviance at given multipliers (n_bands, n_targets), and its gradient.
ScoreDeviance = Callable[[Array], tuple[float, Array]]


def mixture_deviance(
    label_counts: Array, ratios: Array, deviance: ScoreDeviance
) -> tuple[float, int]:
    """The least deviance of ``ratios == c @ r`` with ``r >= 0``, and its degrees of freedom.

    ``label_counts`` is (n_bands, n_classes), and ``ratios`` is (n_bands, n_targets).
    """
    n_labels = label_counts.sum(axis=1, keepdims=True)
    # With small counts a deviance's mean exceeds its degrees of freedom, by up to this factor.
    counts = label_counts / (1.15 + 0.5 / np.maximum(n_labels, 1))
    saturated = xlogy(counts, normalize(counts)).sum()
    roots, reach = np.sqrt(counts + 0.2 / counts.shape[1]), np.sqrt(n_labels + 0.1)
    system = normalize(roots**2) * reach
    starts = [nnls(system, each, maxiter=30 * len(system))[0] for each in (ratios * reach).T]
    nearest = 0.9 * np.column_stack(starts) + 0.1
    # Square roots of counts, and multipliers in these units, have errors of about equal size.
    units = (nearest + 0.5) / np.sqrt(counts.sum(axis=0) + 1)[:, None]

    def objective(point: Array) -> tuple[float, Array]:
        factors = point[: units.size].reshape(units.shape) * units
        roots = point[units.size :].reshape(counts.shape)
        squares = roots**2 + 1e-12
        totals = squares.sum(axis=1, keepdims=True)
        mix = squares / totals
        value, slopes = deviance(mix @ factors)
        by_mix = slopes @ factors.T - 2 * counts / mix
        by_root = (by_mix - (by_mix * mix).sum(axis=1, keepdims=True)) * (2 * roots / totals)
        value += 2 * (saturated - np.vdot(counts, np.log(mix)))
        return value, np.append(mix.T @ slopes * units, by_root)

    low = np.append(np.full(units.size, 1e-9), np.full(counts.size, -np.inf))
    best = minimize(
        *(objective, np.append(nearest / units, roots)),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(low),
        options={"ftol": 1e-7},
    )
    # A multiplier that is held at zero was not free to fit.
    return float(best.fun), ratios.size - int(np.sum((best.x > low)[: units.size]))
