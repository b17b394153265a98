"""Convex solvers: unconstrained, on [0, 1], and on the simplex. The last two take batches."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import nnls

from skquant._typing import Array

_MAX_STEPS = 200
_ROUNDING = 1e-6  # in a mean loss computed in single precision
_NOT_CONVERGED = "The solver did not converge. Please report this, with the data if you can."


def minimize_newton(
    evaluate: Callable[[Array], tuple[float, Array, Array]], start: Array, tolerance: float = 1e-9
) -> tuple[Array, Array]:
    """Minimize a function that gives its value, gradient and Hessian.

    Returns the minimizer, and the Hessian just before the last, negligible step.
    """
    point = start
    value, gradient, hessian = evaluate(point)
    for _ in range(_MAX_STEPS):
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < tolerance * (1 + abs(value)):
            return point - step, hessian
        step *= min(1, max(20, np.abs(point).max()) / np.abs(step).max())
        while (trial := evaluate(point - step))[0] > value - 1e-4 * (gradient @ step):
            step /= 2
            if np.abs(step).max() < 1e-12:
                return point, hessian
        point = point - step
        value, gradient, hessian = trial
    raise RuntimeError(_NOT_CONVERGED)


def minimize_share(derivatives: Callable[[Array], tuple[Array, Array]], start: Array) -> Array:
    """Minimize a batch of convex functions on [0, 1], given their slopes and curvatures."""
    edge = 1e-12  # the losses may be infinite at 0 and 1
    low, high = np.zeros(len(start)), np.ones(len(start))
    share = start.clip(1e-3, 1 - 1e-3)
    for _ in range(_MAX_STEPS):
        slope, curvature = derivatives(share)
        np.copyto(low, share, where=slope < 0)
        np.copyto(high, share, where=slope > 0)
        # Newton's step on share * (1 - share) * slope has no poles at the ends to slow it.
        rest = 1 - share
        variance = share * rest
        bend = curvature + slope * (rest - share) / variance
        is_mild = (bend > curvature / 2) & (bend <= 2 * curvature)
        step = slope / np.maximum(np.where(is_mild, bend, curvature), 1e-300)
        trial, tolerance = (share - step).clip(edge, 1 - edge), 1e-5 * variance
        is_inside = ((trial > low) & (trial < high)) | (np.abs(step) <= tolerance)
        # Next to a pole the step is tiny however far the minimum is.
        is_inside &= variance > 2 * edge
        if not is_inside.all():
            trial = np.where(is_inside, trial, ((low + high) / 2).clip(edge, 1 - edge))
        is_done = np.abs(trial - share) <= tolerance
        share = trial
        if is_done.all():
            return np.where(share <= 10 * edge, 0, np.where(share >= 1 - 10 * edge, 1, share))
    raise RuntimeError(_NOT_CONVERGED)


def minimize_quadratic(hessian: Array, linear: Array) -> Array:
    """Minimize ``x @ hessian @ x / 2 - linear @ x`` on the simplex, for each row of ``linear``.

    ``hessian`` is (n_classes, n_classes), or one such matrix for each row.
    """
    n_classes = linear.shape[1]
    if n_classes == 2:  # on a segment, clipping the free minimum is exact
        across = hessian[..., 0, 0] - hessian[..., 0, 1]
        curvature = across + hessian[..., 1, 1] - hessian[..., 0, 1]
        share = ((linear[:, 1] - linear[:, 0] + across) / (curvature + 1e-100)).clip(0, 1)
        return np.array([1 - share, share]).T
    size = np.einsum("...ii->...i", hessian)
    size = np.maximum(size, 1e-12 * size.max(axis=-1, keepdims=True)) + 1e-100
    hessian = hessian + 1e-11 * size[..., None] * np.eye(n_classes)
    sides = np.stack([linear, np.ones_like(linear)], axis=-1)
    free, unit = np.moveaxis(np.linalg.solve(hessian, sides), -1, 0)
    shares = free + unit * ((1 - free.sum(axis=1)) / unit.sum(axis=1))[:, None]
    for row in np.flatnonzero((shares < 0).any(axis=1)):
        root = np.linalg.cholesky(hessian if hessian.ndim == 2 else hessian[row]).T
        # On the simplex the residual is a linear map of x alone, and the shortest point in a
        # convex hull is a non-negative least-squares solution, rescaled.
        corners = root - (root @ shares[row])[:, None]
        corners /= np.sqrt(np.sort((corners**2).sum(axis=0))[n_classes // 2])
        system = np.vstack([corners, np.ones(n_classes)])
        shares[row] = nnls(system, np.eye(n_classes + 1)[-1], maxiter=30 * n_classes)[0]
    return shares / shares.sum(axis=1, keepdims=True)


def newton_on_simplex(shares: Array, gradient: Array, hessian: Array) -> Array:
    """Where one of Newton's steps leads from each row of ``shares``."""
    return minimize_quadratic(hessian, np.einsum("gij,gj->gi", hessian, shares) - gradient)


def minimize_on_simplex(
    evaluate: Callable[[Array], tuple[Array, Array, Array]], start: Array
) -> Array:
    """Minimize a batch of convex functions that give values, gradients and Hessians."""
    shares = start.copy()
    value, gradient, hessian = evaluate(shares)
    result, is_open, length = shares.copy(), np.ones(len(shares), bool), np.ones(len(shares))
    for _ in range(_MAX_STEPS):
        result[is_open] = newton_on_simplex(shares[is_open], gradient[is_open], hessian[is_open])
        step = result - shares
        # The last step leaves an error under step**2 / share. But a share that is still
        # multiplying is next to a pole, not at the minimum.
        is_small = (np.abs(step) <= 1e-6 + 1e-3 * np.sqrt(shares)) & (step <= 0.1 * shares + 1e-14)
        is_open &= ~is_small.all(axis=1) & (length > 1e-8)
        if not is_open.any():
            return result
        # Stopping short of the boundary keeps logarithms finite; the last step lands on it.
        reach = np.where((result < 0.02 * shares).any(axis=1), 0.98, 1) * length
        trial = shares + (is_open * reach)[:, None] * step
        new_value, new_gradient, new_hessian = evaluate(trial)
        is_better = is_open & (new_value <= value + _ROUNDING)
        length = np.where(is_better, 1, length / 3)
        shares[is_better], value[is_better] = trial[is_better], new_value[is_better]
        gradient[is_better], hessian[is_better] = new_gradient[is_better], new_hessian[is_better]
    # Between classes that look the same, rounding drives steps that gain nothing.
    if np.abs(np.vecdot(gradient, result - shares)[is_open]).max() < _ROUNDING:
        return result
    raise RuntimeError(_NOT_CONVERGED)


def project_to_simplex(points: Array) -> Array:
    """The nearest shares to each row."""
    ordered = -np.sort(-points, axis=1)
    cuts = (ordered.cumsum(axis=1) - 1) / np.arange(1, points.shape[1] + 1)
    shares = points - cuts.max(axis=1, keepdims=True)
    # Rounding in the sum must not lift a share off the boundary.
    return np.where(shares > 1e-13, shares, 0)
