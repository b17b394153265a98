"""How far each group's scores lie from every mixture of the class densities.

Drift that no mixture explains can be seen. Drift that looks like a change of shares cannot, and
is taken to be of the same order.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc, ndtri

from skquant._calibrated import Calibrated
from skquant._scores.parts import Statistic, with_squares
from skquant._typing import Array
from skquant.joint import normalize

# The allowance starts at a p-value of 0.1 and is whole at 0.005. Starting at 0.2 would widen
# intervals by a tenth where the assumption holds.
_EVIDENCE = (1.28, 2.58)
# Scores that moved for another reason may say less of the shares than stable densities take them
# to: as much as a stable curve does, or nothing. Real groups lie up to a quarter past those two.
_OVERSHOOT = 1.25
# With a misfit d and a distance D between the classes, a share moves that way by at most 4d / D,
# and any way with a standard deviation of d / 3D. So a slight misfit costs little.
_REACH, _SPREAD = 4.0, 1 / 3


def count_in_bands(calibrated: Calibrated) -> Statistic:
    """The statistic of a target that :meth:`BandMixtures.misfit` takes."""
    return partial(with_squares, calibrated.smooth_total(calibrated.bands))


@dataclass(frozen=True)
class Misfit:
    """Each group's misfit, and the errors in its shares that could go with it."""

    distances: Array  # (n_groups,): chi-square distances, shrunken as far as chance explains them
    moves: Array  # (n_groups, n_classes, 2): toward a stable curve's shares, and toward the base's
    root: Array  # (n_classes, n_classes): takes normal numbers to errors, for a distance of 1

    def scaled(self, degrees: Array, spread: float) -> Self:
        """Each group's allowance to some degree, and the errors in any direction by ``spread``."""
        return type(self)(
            degrees * self.distances, degrees[:, None, None] * self.moves, spread * self.root
        )

    def draw(self, group: int, uniform: Array, normal: Array) -> Array:
        """Changes (n_classes, n_draws) to a group's shares."""
        anywhere = _SPREAD * self.distances[group] * self.root @ normal
        lengths, ways = np.modf(2 * uniform)
        return anywhere + self.moves[group][:, ways.astype(np.intp)] * lengths


@dataclass(frozen=True)
class BandMixtures:
    """The base's share in each band of the scores, and the labels' mix of classes there."""

    shape: tuple[int, int]  # channels, and bands in each; the arrays list all of these bands
    shares: Array  # (n_bands,)
    mix: Array  # (n_bands, n_classes)
    label_steps: Array  # (n_bands,): the share that one independent label stands for
    base_steps: Array  # the same for one item of the base

    @classmethod
    def of(cls, calibrated: Calibrated) -> Self:
        members = calibrated.bands.matrix(calibrated.counted_scores).T
        weights, base, shape = calibrated.weights, calibrated.base, calibrated.bands.shape
        labeled, squares = members @ weights, members @ weights**2 * calibrated.cluster_effect
        mix = normalize(members @ (calibrated.hits * weights[:, None]))
        mix[labeled == 0] = 1 / calibrated.n_classes
        worth = np.maximum(labeled**2 / np.maximum(squares, 1e-300), 1)
        if base is None:
            steps = np.where(labeled > 0, labeled / worth, squares.sum() / shape[0])
            return cls(shape, labeled, mix, labeled / worth, steps)
        steps = np.full(len(mix), 1 / base.effective_size)
        return cls(shape, base.band_shares, mix, base.band_shares / worth, steps)

    def _variances(self, factors: Array, observed: Array, item_steps: Array) -> tuple[Array, Array]:
        """Each band's residual if the classes grow by ``factors``, and its variance by chance."""
        growth = factors @ self.mix.T
        expected = self.shares * growth
        residuals = observed - expected
        variances = self.shares * self.label_steps * (factors**2 @ self.mix.T - growth**2)
        variances += expected * (growth * self.base_steps + item_steps)
        # Bernstein's term allows for a kind of item that the samples happen to lack.
        most, least = factors.max(axis=1, keepdims=True), factors.min(axis=1, keepdims=True)
        up = self.label_steps * (most - growth) + self.base_steps * most + item_steps
        down = self.label_steps * (growth - least)
        variances += np.abs(residuals) * np.where(residuals > 0, up, down) / 2
        return residuals, np.maximum(variances, 1e-3 * item_steps**2)

    def _fit(self, observed: Array, item_steps: Array) -> tuple[Array, Array]:
        """The residuals of the nearest mixtures, and the normal scores of their chi-squares."""
        mass = self.mix * self.shares[:, None]
        variances = (observed + self.shares) * (item_steps + self.label_steps) + item_steps**2
        for _ in range(3):  # the variances depend on the fit
            roots = variances**-0.5
            systems = ((mass * r[:, None], o * r) for r, o in zip(roots, observed, strict=True))
            factors = np.array([nnls(a, b, maxiter=30 * len(b))[0] for a, b in systems])
            residuals, variances = self._variances(factors, observed, item_steps)
        n_channels = self.shape[0]
        n_used = self._by_channel(observed + self.shares > 0)
        # Among many classes, a channel's bands set mainly the share of its own class.
        n_fitted = (factors > 0).sum(axis=1, keepdims=True) if n_channels == 1 else 1
        chi_squares = self._by_channel(residuals**2 / variances)
        p_values = chdtrc(np.maximum(n_used - n_fitted, 1), chi_squares).min(axis=1)
        return residuals, -ndtri(np.minimum(n_channels * p_values, 1))

    def _by_channel(self, values: Array) -> Array:
        return values.reshape(len(values), *self.shape).sum(axis=2)

    @cached_property
    def _root(self) -> Array:
        """The change of shares that moves an even mixture by a distance of 1, in each direction."""
        densities = normalize(self.mix * self.shares[:, None], axis=0) * self.shape[0]
        even = densities.mean(axis=1, keepdims=True)
        contrasts = (densities - even) / np.sqrt(np.maximum(even, 1e-300))
        values, vectors = np.linalg.eigh(contrasts.T @ contrasts)
        # The floor keeps errors finite for classes that the bands do not tell apart.
        root = (vectors / np.sqrt(np.maximum(values, 0.01))) @ vectors.T
        return root - root.mean(axis=0)

    def curve_means(self, totals: Array) -> Array:
        """Each group's shares under a stable curve, from :func:`count_in_bands`."""
        mix = self.mix
        if self.shape[0] > 1:  # each class's share is read from its own column
            mix = mix * np.eye(self.shape[0]).repeat(self.shape[1], axis=0)
        return normalize(totals[:, : len(mix)] @ mix)

    def misfit(self, totals: Array, sizes: Array, prevalence: Array) -> Misfit:
        """From :func:`count_in_bands`, and the groups' sizes and estimates."""
        mass, squares = np.hsplit(totals, 2)
        weights, observed = sizes[:, 1:2], mass / sizes[:, 1:2]
        item_steps = (
            np.maximum(squares / np.maximum(mass, 1e-300), sizes[:, 2:] / weights) / weights
        )
        residuals, evidence = self._fit(observed, item_steps)
        midpoints = np.maximum(observed - residuals / 2, 1e-300)
        distances = np.sqrt(self._by_channel(residuals**2 / midpoints).max(axis=1))
        degrees = np.interp(evidence, _EVIDENCE, (0, 1))
        # A class that far outgrows its part of an even mixture moves more for the same distance.
        growth = np.sqrt(np.maximum(prevalence * len(self._root) / 2, 1))
        reach = _REACH * growth * np.outer(distances, np.linalg.norm(self._root, axis=1))
        others = np.broadcast_arrays(self.curve_means(totals), normalize(self.shares @ self.mix))
        moves = _OVERSHOOT * (np.stack(others, axis=2) - prevalence[..., None])
        parts = reach[..., None] / np.maximum(np.abs(moves), 1e-12)
        moves *= parts.min(axis=1, keepdims=True).clip(max=1)
        return Misfit(degrees * distances, degrees[:, None, None] * moves, self._root)
