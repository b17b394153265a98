"""What each group's own labels say about its offset.

A group's curve may also be steeper or flatter than the pooled one. That slope matters only for
reading the labels, above all those chosen by score: the offset is defined as the one that gives
the same share with the pooled slope.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, softmax

from skquant._typing import Array
from skquant.joint import normalize
from skquant.learned_shift._linear import Evidence
from skquant.learned_shift._profiles import NODES, Histograms, by_group
from skquant.learned_shift._worth import score_tilts

_SLOPE_SPREADS = np.geomspace(0.03, 0.6, 12)[:, None, None]
_STEPS = 3
# Gauss-Hermite points and weights for a standard normal.
QUADRATURE = ((-(3**0.5), 1 / 6), (0.0, 2 / 3), (3**0.5, 1 / 6))


@dataclass
class GroupLabels:
    """The labels of the labeled groups, and a Gaussian approximation to their likelihood."""

    chances: Array  # (classes, labels), under the pooled curve
    hits: Array
    groups: Array
    worth: Array
    histograms: Histograms

    def __post_init__(self) -> None:
        self.log_odds = logit(self.chances)
        shape = self.histograms.mass.shape[:2]
        self._members = by_group(self.worth, self.groups, shape[1])
        self._tilts = score_tilts(self.chances, self.groups, self.worth, self.histograms)
        self.slopes, self._levels = np.zeros(shape), np.zeros(shape)
        self.evidence = Evidence(np.zeros(shape), np.zeros(shape))

    def _total(self, values: Array) -> Array:
        return (self._members @ (values * self._tilts).T).T

    def node_chances(self, offsets: Array) -> Array:
        """Each group's own curve at the nodes, at the level that gives the offset's share."""
        wanted, mass = logit(self.histograms.share(offsets)), self.histograms.mass
        sloped = (1 + self.slopes[..., None]) * NODES
        for _ in range(20):
            chances = expit(sloped + (self._levels + offsets)[..., None])
            expected = mass * chances
            share = expected.sum(axis=2).clip(1e-14, 1 - 1e-14)
            slope = (expected * (1 - chances)).sum(axis=2) / (share * (1 - share))
            step = ((wanted - logit(share)) / np.maximum(slope, 1e-3)).clip(-2, 2)
            if np.abs(step).max() < 2e-3:
                break
            self._levels += step
        return chances

    def own_log_odds(self, offsets: Array) -> Array:
        """The same curves at the labels, once :meth:`node_chances` has set their levels."""
        levels = (self._levels + offsets)[:, self.groups]
        return levels + (1 + self.slopes)[:, self.groups] * self.log_odds

    def _expand(self, offsets: Array, variances: Array) -> tuple[Array, ...]:
        """The log likelihood in offset and slope, to second order, averaged over the offset."""
        chances = self.node_chances(offsets)
        spreads = self.histograms.mass * chances * (1 - chances) + 1e-300
        center = normalize(spreads) @ NODES
        gain = (self.histograms.spread(offsets) / spreads.sum(axis=2)).clip(0.2, 5)
        logits = self.own_log_odds(offsets)
        deviation = (gain * np.sqrt(np.minimum(variances, 3)))[:, self.groups]
        residuals, spread = self.hits.copy(), np.zeros_like(logits)
        for point, weight in QUADRATURE:
            chance = expit(logits + point * deviation)
            residuals -= weight * chance
            spread += weight * chance * (1 - chance)
        lever = self.log_odds - center[:, self.groups]
        first = gain**2 * self._total(spread) + 1e-6
        mixed, second = gain * self._total(spread * lever), self._total(spread * lever**2)
        pull = gain * self._total(residuals) + first * offsets + mixed * self.slopes
        slope_pull = self._total(residuals * lever) + mixed * offsets + second * self.slopes
        return first, mixed, second, pull, slope_pull

    def update(self, offsets: Array, variances: Array) -> Evidence:
        """Approximate the likelihood anew where the offsets' posterior now lies."""
        # What everything but a group's own labels says of it.
        outside = np.maximum(1 / variances - self.evidence.precision, 0.1)
        outside_pull = offsets * (outside + self.evidence.precision) - self.evidence.pull
        for _ in range(_STEPS):
            first, mixed, second, pull, slope_pull = self._expand(offsets, variances)
            slope_precision = second - mixed**2 / (first + outside)
            net_pull = slope_pull - mixed * (pull + outside_pull) / (first + outside)
            usual, variance = _slope_prior(slope_precision, net_pull)
            slopes = (net_pull + usual / variance) / (slope_precision + 1 / variance)
            self.slopes = (self.slopes + (slopes - self.slopes).clip(-0.5, 0.5)).clip(-2, 3)
            through_slope = mixed / (second + 1 / variance)
            self.evidence = Evidence(
                first - through_slope * mixed,
                pull - through_slope * (slope_pull + usual / variance),
            )
            variances = 1 / (outside + self.evidence.precision)
            step = (outside_pull + self.evidence.pull) * variances - offsets
            offsets = offsets + step.clip(-1.5, 1.5)
        return self.evidence

    def curve_errors(self) -> Array:
        """Independent errors of the pooled curve, as far as labels within groups leave them open.

        The result is (classes, nodes, errors). Comparisons between groups narrow them later.
        """
        errors = []
        for log_odds in self.log_odds:
            spread = expit(log_odds) * expit(-log_odds) + 1e-12
            center = np.average(log_odds, weights=spread)
            width = np.sqrt(np.average((log_odds - center) ** 2, weights=spread)) + 0.05
            labeled = _shapes((log_odds - center) / width)
            sums, sizes = self._members @ (labeled * spread[:, None]), self._members @ spread
            within = (labeled.T * (spread * self.worth)) @ labeled
            within -= (sums.T / np.maximum(sizes, 1e-300)) @ sums
            root = np.linalg.cholesky(within + np.eye(len(within)))
            errors.append(np.linalg.solve(root, _shapes((NODES - center) / width).T).T)
        return np.array(errors)


def _shapes(position: Array) -> Array:
    """A level, a slope and bends, each scaled by its prior standard deviation."""
    far, near = 3 * np.arcsinh(position / 3), np.pi * expit(1.5 * position)
    bends = [0.3 * np.cos(k * near) for k in (2, 3)]
    return np.column_stack([np.full(len(far), 1.5), far, 0.3 * np.hypot(far, 1) - 0.4, *bends])


def _slope_prior(precision: Array, pull: Array) -> tuple[float, float]:
    """The mean and variance of the groups' slopes, by empirical Bayes."""
    inflation = 1 + _SLOPE_SPREADS**2 * precision
    usual_precision = (precision / inflation).sum(axis=(1, 2)) + 0.3**-2
    usual_pull = (pull / inflation).sum(axis=(1, 2))
    evidence = ((_SLOPE_SPREADS * pull) ** 2 / inflation - np.log(inflation)).sum(axis=(1, 2))
    weights = softmax((evidence + usual_pull**2 / usual_precision - np.log(usual_precision)) / 2)
    variance = _SLOPE_SPREADS.ravel() ** 2 + 1 / usual_precision
    return weights @ (usual_pull / usual_precision), weights @ variance
