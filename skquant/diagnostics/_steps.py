"""Abrupt, lasting steps in a series of histograms, against its own drift and noise."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import f as f_distribution

from skquant._typing import Array

# However many items there are, a share is trusted only to this relative error.
_TOLERANCE = 0.005
# A move this many times the median one is a step or a spike, and not part of the usual noise.
_OUTLIER = 4.0
# Windows of 1, 2, 4, ... periods a side. A limit keeps the cost linear in the number of periods.
_N_WIDTHS = 8


@dataclass(frozen=True)
class Step:
    """A change between the periods ``at - 1`` and ``at``."""

    at: int
    p_value: float  # allowing for the search over periods and widths
    before: Array  # (n_bands,): the shares just before
    size: Array  # (n_bands,)
    covariance: Array  # (n_bands, n_bands)


def find_steps(shares: Array, sizes: Array, n_tested: int, alpha: float) -> list[Step]:
    """The significant steps, or else the largest, judged by the first ``n_tested`` bands.

    ``shares`` is (n_periods, n_bands), and ``sizes`` holds each period's number of items.
    """
    n_periods = len(shares)
    pooled = (sizes @ shares + 0.5) / sizes.sum()
    drift, typical, freedom = _usual_moves(shares[:, :n_tested], sizes, pooled[:n_tested])
    widths = [2**k for k in range(_N_WIDTHS) if 2**k <= max(8, n_periods / 6)]
    fits = [_Windows(shares, sizes, typical, width) for width in widths]
    logs = np.array([fit.log_p_values(drift, freedom) for fit in fits])
    best, logs = logs.argmin(axis=0), logs.min(axis=0)
    p_values = np.minimum(np.exp(logs) * (n_periods - 1) * len(widths) / 2, 1)
    steps: list[Step] = []
    distances = np.full(n_periods - 1, np.inf)  # from each gap to the nearest lasting step
    for gap in logs.argsort().tolist():
        if steps and p_values[gap] >= alpha:
            break
        fit = fits[best[gap]]
        # A window that holds a step found already shows that step's echo.
        if distances[gap] < max(fit.width, 2):
            continue
        covariance = np.diag(fit.noise[gap])
        covariance[:n_tested, :n_tested] += fit.walk[gap] * drift[gap]
        at, size = gap + 1, fit.steps[gap]
        direction = np.linalg.solve(covariance[:n_tested, :n_tested], size[:n_tested])
        # After a spike, most periods on the two sides would be alike.
        heights, reach = shares[:, :n_tested] @ direction, max(fit.width, 3)
        kept = np.median(heights[at : at + reach]) - np.median(heights[max(at - reach, 0) : at])
        lasts = kept >= size[:n_tested] @ direction / 2
        earlier = slice(max(at - fit.width, 0), at)
        before = np.average(shares[earlier], axis=0, weights=sizes[earlier])
        steps.append(Step(at, p_values[gap] if lasts else 1.0, before, size, covariance))
        if lasts:
            distances = np.minimum(distances, np.abs(np.arange(n_periods - 1) - gap))
    return steps


class _Windows:
    """At each gap between periods, a step fitted with a line over ``width`` periods a side."""

    def __init__(self, shares: Array, sizes: Array, typical: float, width: int) -> None:
        self.width = width

        def windows(values: Array) -> Array:
            padding = [(width - 1, width - 1)] + [(0, 0)] * (values.ndim - 1)
            return sliding_window_view(np.pad(values, padding), 2 * width, axis=0)

        weights, time = windows(1 / (1 / sizes + typical)), np.arange(2 * width) - width + 0.5
        sides = np.array([time < 0, time > 0])
        means = weights[:, None] * sides / (weights @ sides.T)[..., None]
        centered = time - (means @ time) @ sides
        spread = (weights * centered**2).sum(axis=1, keepdims=True)
        contrast = means[:, 1] - means[:, 0]
        if width > 1:
            contrast -= (contrast @ time)[:, None] * weights * centered / spread
        self.steps = np.einsum("gw,gbw->gb", contrast, windows(shares))
        variances = contrast**2 * windows(1 / sizes)
        counts = windows(sizes)
        local = np.einsum("gw,gbw->gb", counts, windows(shares)) + 0.5
        local /= counts.sum(axis=1, keepdims=True)
        sampling = variances.sum(axis=1, keepdims=True)
        # In a small period one item in a rare band is no surprise.
        largest = (np.abs(contrast) * windows(1 / sizes)).max(axis=1, keepdims=True)
        self.noise = local * (sampling + _TOLERANCE**2 * local) + largest * np.abs(self.steps) / 3
        # The step's variance if the shares take a random walk with moves of unit variance.
        self.walk = (contrast.cumsum(axis=1) ** 2).sum(axis=1)

    def log_p_values(self, drift: Array, freedom: float) -> Array:
        n_bands = drift.shape[1]
        steps, noise = self.steps[:, :n_bands], self.noise[:, :n_bands]
        covariance = self.walk[:, None, None] * drift + noise[..., None] * np.eye(n_bands)
        distance = (steps * np.linalg.solve(covariance, steps[..., None])[..., 0]).sum(axis=1)
        # The more of the variance is drift, which is estimated, the heavier the tail.
        estimated = 1 - distance / np.maximum((steps**2 / noise).sum(axis=1), 1e-300)
        freedom = freedom / np.maximum(estimated, 0.3) ** 2
        rank = max(n_bands - 1, 1)
        tail = f_distribution.sf(distance / rank, rank, freedom)
        return np.log(tail + 1e-300) - 1e-9 * distance


def _usual_moves(shares: Array, sizes: Array, pooled: Array) -> tuple[Array, float, float]:
    """The covariance of the moves between periods beyond sampling noise, without each gap's own.

    Also the typical such variance of a standardized share, and the degrees of freedom.
    """
    n_bands, root = len(pooled), np.sqrt(pooled)
    moves, sampling = np.diff(shares, axis=0) / root, 1 / sizes[1:] + 1 / sizes[:-1]
    counts = shares * sizes[:, None]
    local = (counts[1:] + counts[:-1]) / (sizes[1:] + sizes[:-1])[:, None] / pooled
    lengths = (moves**2).sum(axis=1) / max(n_bands - 1, 1)
    typical = max(float(np.median(lengths - sampling)), 0)
    weights = 1 / (sampling + np.median(sampling) + typical)
    weights *= lengths <= _OUTLIER**2 * (sampling + typical)
    by_chance = (sampling[:, None] * local)[..., None] * np.eye(n_bands)
    excess = moves[:, :, None] * moves[:, None] - by_chance
    excess *= weights[:, None, None]
    others = np.maximum(weights.sum() - weights, 1e-300)
    values, vectors = np.linalg.eigh((excess.sum(axis=0) - excess) / others[:, None, None])
    freedom = max(weights.sum() ** 2 / (weights @ weights) - 1, 1)
    chance = (weights @ sampling / weights.sum()) * np.sqrt(n_bands / freedom)
    values = np.maximum(values - chance, 0)
    # Few periods cannot show every direction in which the shares move.
    values += values.mean(axis=1, keepdims=True) * min(n_bands / freedom / 2, 1) ** 2
    drift = (vectors * values[:, None]) @ vectors.transpose(0, 2, 1)
    return drift * np.outer(root, root), typical, freedom
