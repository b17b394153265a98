"""Models of the class densities. Each maps scores to (n, n_classes), up to a factor per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, polygamma, softmax

from skquant._calibrated import Calibrated
from skquant._scores.scale import as_columns
from skquant._solvers import minimize_newton
from skquant._typing import Array
from skquant.calibration._base import Curve
from skquant.joint import normalize

_KERNEL_NODES = 2048


@dataclass
class CalibratedDensities:
    """Bayes' rule backwards: a class's density is proportional to its curve over its share."""

    curve: Curve
    base_shares: Array

    def __call__(self, scores: Array) -> Array:
        rows = as_columns(self.curve(scores))
        return rows * (1 / self.base_shares).astype(rows.dtype)


class BetaDensities:
    """A beta distribution for each class; with more than two classes, a Dirichlet."""

    def __init__(self, calibrated: Calibrated) -> None:
        self.scale = calibrated.scale
        scores, mass = calibrated.class_points()
        # A sentinel is a point mass beside each distribution.
        is_outlying = self.scale.is_outlying(scores)
        self.outlying = (is_outlying @ normalize(mass, axis=0)).clip(1e-9, 1 - 1e-9)
        mass = mass * np.where(is_outlying, 1e-9, 1)[:, None]
        means = normalize(mass, axis=0).T @ self._logs(scores)
        # A little blur keeps the shapes finite when a class has only one score.
        blur = 1e-4 * max(calibrated.window.width, 0.01) ** 2
        self.shapes = np.array([_fit_dirichlet(row - blur) for row in means])

    def _logs(self, scores: Array) -> Array:
        is_bounded = scores.ndim == 2 or self.scale.is_probability
        unit = self.scale.unit(scores) if is_bounded else self.scale.squash(scores)
        return np.log(normalize(np.maximum(as_columns(unit), 1e-6)))

    def __call__(self, scores: Array) -> Array:
        constants = np.array([_log_beta(row) for row in self.shapes])
        constants -= np.log1p(-self.outlying)
        densities = softmax(self._logs(scores) @ self.shapes.T - constants, axis=1)
        densities[self.scale.is_outlying(scores)] = normalize(self.outlying)
        return densities


def _log_beta(shapes: Array) -> float:
    return float(betaln(shapes.cumsum()[:-1], shapes[1:]).sum())


def _fit_dirichlet(mean_logs: Array) -> Array:
    def evaluate(shapes: Array) -> tuple[float, Array, Array]:
        if shapes.min() <= 0:
            return np.inf, shapes, shapes
        gradient = digamma(shapes) - digamma(shapes.sum()) - mean_logs
        hessian = np.diag(polygamma(1, shapes)) - polygamma(1, shapes.sum())
        return _log_beta(shapes) - float(shapes @ mean_logs), gradient, hessian

    centers = np.exp(mean_logs)
    start = 0.5 + centers * (len(centers) - 1) / (2 * (1 - centers.sum()))
    # The value's rounding error grows with the shapes.
    return minimize_newton(evaluate, start, 1e-12 * start.sum())[0]


class KernelDensities:
    """Gaussian kernel densities on the rows of probabilities, as in KDEy."""

    def __init__(self, calibrated: Calibrated, bandwidth: float) -> None:
        self.window, self.bandwidth = calibrated.window, bandwidth
        scores, mass = calibrated.class_points(labeled=calibrated.n_classes > 2)
        self.points, self.mass = self.window(scores), normalize(mass, axis=0)
        self.table: Any = None
        if calibrated.n_classes == 2:
            self.table = np.array([self._smooth(column) for column in self.mass.T])

    def _smooth(self, mass: Array) -> Array:
        position = self.points * _KERNEL_NODES
        node = np.minimum(position.astype(np.intp), _KERNEL_NODES - 1)
        binned = np.bincount(node, mass * (node + 1 - position), _KERNEL_NODES + 1)
        binned += np.bincount(node + 1, mass * (position - node), _KERNEL_NODES + 1)
        # Two columns that sum to 1 are sqrt(2) times as far apart as either one.
        offsets = np.linspace(-1, 1, 2 * _KERNEL_NODES + 1) / self.bandwidth
        return np.convolve(binned, np.exp(-np.minimum(offsets**2, 200)), mode="valid")

    def __call__(self, scores: Array, leave_out: bool = False) -> Array:
        """``leave_out`` is for the labeled rows themselves, which must not see their own kernel."""
        unit = self.window(scores)
        if self.table is not None:
            nodes = np.linspace(0, 1, _KERNEL_NODES + 1)
            return normalize(np.array([np.interp(unit, nodes, row) for row in self.table]).T)
        step, offsets = max(1, 2**18 // len(self.points)), (self.points**2).sum(axis=1) / 2
        rows = []
        for first in range(0, len(unit), step):
            closeness = (unit[first : first + step] @ self.points.T - offsets) / self.bandwidth**2
            if leave_out:
                np.fill_diagonal(closeness[:, first:], -np.inf)
            closeness -= closeness.max(axis=1, keepdims=True)
            rows.append(np.exp(closeness.clip(-200), out=closeness) @ self.mass)
        return normalize(np.concatenate(rows))
