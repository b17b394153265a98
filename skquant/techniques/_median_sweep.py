"""The median sweep."""

from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import EdgeBins, Features
from skquant._solvers import project_to_simplex
from skquant._typing import Array
from skquant._validation import check_between, check_integer
from skquant.techniques._matching import DensityQuantifier


class MedianSweep(DensityQuantifier):
    """The median of the adjusted counts at many thresholds (Forman, 2008).

    Assumes stable class densities. At each threshold the estimate is
    ``(flagged - fpr) / (tpr - fpr)``. With more than two classes each threshold is applied to
    every column, the resulting equations are solved together, and the medians are projected
    onto the simplex.

    Parameters
    ----------
    min_gap : float, optional
        Use only thresholds where ``|tpr - fpr|`` exceeds this: 0 gives MS and 0.25 gives MS2.
        By default, half of the largest gap. If no threshold passes, the default is used.
    thresholds : int or "labeled", default=100
        The number of equal steps, or for two classes every labeled score.
    calibration, source, pos_label
        As in :class:`CalibratedCount`.
    """

    def __init__(
        self,
        min_gap: float | None = None,
        *,
        thresholds: int | str = 100,
        calibration: Any = "auto",
        source: Any = None,
        pos_label: Any = None,
    ):
        self.min_gap = min_gap
        self.thresholds = thresholds
        self.calibration = calibration
        self.source = source
        self.pos_label = pos_label

    def _features(self, calibrated: Calibrated) -> Features:
        if self.min_gap not in (None, 0):
            check_between(self.min_gap, "min_gap", 0, 1)
        if self.thresholds == "labeled" and calibrated.n_classes == 2:
            edges = np.unique(calibrated.scale.linear(calibrated.scores))
            return EdgeBins(calibrated.scale, edges[None])
        return calibrated.equal_bins(check_integer(self.thresholds, "thresholds", 2, 10_000))

    def _equations(self, means: Array) -> tuple[Array, Array]:
        """The useful thresholds, and the rates below them (thresholds, channels, classes)."""
        below = means.cumsum(axis=1)[:, :-1].transpose(1, 0, 2)
        if len(means) == 1:
            gaps = np.abs(below[:, 0, 1] - below[:, 0, 0])
        else:
            centered = below - below.mean(axis=2, keepdims=True)
            gaps = np.linalg.svd(centered, compute_uv=False)[:, -2]
        widest, least = gaps.max(), np.inf if self.min_gap is None else self.min_gap + 1e-12
        (useful,) = (gaps > least if widest > least else gaps >= widest / 2).nonzero()
        return useful, below.take(useful, axis=0)

    def _sweep(self, means: Array, observed: Array) -> tuple[Array, Array]:
        """The useful thresholds, and the estimates at each (n_groups, thresholds, n_classes)."""
        useful, rates = self._equations(means)
        below = observed.cumsum(axis=2).take(useful, axis=2)
        if len(means) == 1:
            first, second = rates[:, 0, 0], rates[:, 0, 1]
            share = ((below[:, 0] - first) / (second - first)).clip(0, 1)
            return useful, np.array([1 - share, share]).transpose(1, 2, 0)
        middle = rates.mean(axis=2)
        inverse = np.linalg.pinv(rates - middle[..., None], 1e-10)
        return useful, 1 / len(means) + np.einsum("tkc,gct->gtk", inverse, below - middle.T)

    def _solve(self, means: Array, observed: Array) -> Array:
        estimates = self._sweep(means, observed)[1]
        estimates.sort(axis=1)
        n = estimates.shape[1]
        medians = (estimates[:, n // 2] + estimates[:, (n - 1) // 2]) / 2
        return medians if len(means) == 1 else project_to_simplex(medians)

    def _weigh(self, means: Array, shares: Array) -> Array:
        # A median moves like a mean in which each estimate counts by its precision's root.
        useful, rates = self._equations(means)
        mixed = (rates @ shares)[..., None]
        direction = rates - rates.mean(axis=2, keepdims=True)
        direction /= np.linalg.norm(direction, axis=(1, 2), keepdims=True) + 1e-300
        weights = np.zeros_like(means)
        weights[:, useful] = (direction / np.sqrt(mixed * (1 - mixed) + 1e-3)).transpose(1, 0, 2)
        return weights[:, ::-1].cumsum(axis=1)[:, ::-1]
