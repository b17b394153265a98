"""The posterior of a linear Gaussian model of offsets, with its effects' sizes integrated out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv, ndtr, ndtri, softmax

from skquant._design import effective_size
from skquant._typing import Array
from skquant.learned_shift._hypotheses import Terms

_N_POINTS = 48
_HALF_TO_UNIT = (np.pi / 2) ** 0.5  # gives a half-normal a mean of 1


class Evidence(NamedTuple):
    """Each group's labels, as the log likelihood ``pull * x - precision * x**2 / 2``."""

    precision: Array
    pull: Array


class Loadings(NamedTuple):
    """Offsets without their own noise, as a mean plus loadings on standard normal variables."""

    mean: Array
    own: Array
    common: Array

    @property
    def variance(self) -> Array:
        return np.einsum("cgp,cgp->cg", self.own, self.own) + (self.common**2).sum(axis=2)

    def draw(self, own: Array, common: Array) -> Array:
        return self.mean[..., None] + self.own @ own + self.common @ common


def _factor(terms: Terms, evidence: Evidence, sizes: Array) -> tuple[Array, Array, Array]:
    """The log evidence for each row of ``sizes``, and Cholesky factors by class and in common.

    The responses are a last column of the design, so one factorization also solves for them.
    """
    n_own, n_last = terms.own.shape[2], terms.common.shape[2] + 1
    response = evidence.pull / evidence.precision - terms.mean
    design = np.concatenate([terms.own, terms.common, response[..., None]], axis=2)
    inflation = 1 + evidence.precision * terms.variance(sizes)
    scaled = design * np.sqrt(evidence.precision / inflation)[..., None]
    gram = scaled.swapaxes(2, 3) @ scaled
    scale = np.hstack([sizes[:, terms.own_size], np.ones((len(sizes), n_last))])
    gram *= scale[:, None, :, None] * scale[:, None, None, :]
    by_class = np.linalg.cholesky(gram + np.eye(n_own + n_last))
    rest = by_class[..., n_own:, n_own:]
    left = (rest @ rest.swapaxes(2, 3) - np.eye(n_last)).sum(axis=1)
    common = np.linalg.cholesky(left + np.eye(n_last))
    own_pivots, pivots = np.einsum("scii->sci", by_class), np.einsum("sii->si", common)
    log_evidence = -(np.log(inflation).sum(axis=(1, 2)) + pivots[:, -1] ** 2) / 2
    log_evidence -= np.log(own_pivots[..., :n_own]).sum(axis=(1, 2))
    return log_evidence - np.log(pivots[:, :-1]).sum(axis=1), by_class, common


@dataclass(frozen=True)
class Coefficients:
    """The Gaussian posterior of the coefficients, given the effects' sizes."""

    sizes: Array
    own_root: Array  # (classes, n_own, n_own)
    coupling: Array  # (classes, n_own, n_common + 1)
    common_mean: Array
    common_root: Array

    @classmethod
    def fit(cls, terms: Terms, evidence: Evidence, sizes: Array) -> "Coefficients":
        _, (by_class,), (common,) = _factor(terms, evidence, sizes[None])
        n_own = terms.own.shape[2]
        own_root = np.linalg.inv(by_class[:, :n_own, :n_own]).swapaxes(1, 2)
        common_root = np.linalg.inv(common[:-1, :-1]).T
        return cls(
            sizes,
            own_root * sizes[terms.own_size, None],
            by_class[:, n_own:, :n_own].swapaxes(1, 2).copy(),
            common_root @ common[-1, :-1],
            common_root,
        )

    def loadings(self, terms: Terms) -> Loadings:
        own = terms.own @ self.own_root
        coupled = own @ self.coupling
        common = terms.common - coupled[..., :-1]
        mean = terms.mean + coupled[..., -1] + common @ self.common_mean
        return Loadings(mean, own, common @ self.common_root)


class SizeSampler:
    """Adaptive importance sampling of the effects' sizes, whose priors have the given means.

    The first size, that of a group's own effect, has a gamma prior of shape 2: other hypotheses
    stand for a size of zero, and few groups would pull it there too easily. The others are
    half-normal. The points are a fixed lattice, so that a fit has no seed.
    """

    def __init__(self, typical_sizes: tuple[float, ...]) -> None:
        self.typical, n_sizes = np.array(typical_sizes), len(typical_sizes)
        self.center, self.root = np.zeros(n_sizes), np.eye(n_sizes)
        self.points = _normal_points(n_sizes) if n_sizes else np.zeros((1, 0))

    def step(self, terms: Terms, evidence: Evidence) -> tuple[Array, Array]:
        """Sizes and log weights, whose sum is the evidence; then move toward the posterior."""
        normal = self.center + self.points @ self.root.T
        upper = ndtr(-normal)
        own, others = gammainccinv(2, upper[:, :1]) / 2, -ndtri(upper[:, 1:] / 2) * _HALF_TO_UNIT
        sizes = np.hstack([np.ones((len(upper), 1)), self.typical * np.hstack([own, others])])
        n_batches = min(len(sizes), 1 + len(sizes) * terms.own.size // 2**19)
        batches = np.array_split(sizes, n_batches)
        weights = np.concatenate([_factor(terms, evidence, batch)[0] for batch in batches])
        weights += ((self.points**2).sum(axis=1) - (normal**2).sum(axis=1)) / 2
        weights += np.log(np.diag(self.root)).sum() - np.log(len(sizes))
        if len(self.typical):
            self._adapt(normal, weights)
        return sizes, weights

    def _adapt(self, normal: Array, log_weights: Array) -> None:
        # Flatten weights that rest on a few points, so that the next spread is not too small.
        while effective_size(weights := softmax(log_weights)) < _N_POINTS / 5:
            log_weights = 0.7 * log_weights
        self.center = (weights @ normal).clip(-4, 4)
        gaps = normal - self.center
        covariance = (gaps.T * weights) @ gaps
        covariance = 0.9 * covariance + 0.4 * np.diag(np.diag(covariance) + 1e-6)
        self.root = np.linalg.cholesky(covariance)


def _normal_points(n_dimensions: int) -> Array:
    """Evenly spread points, from a generalized golden ratio, with a normal's mean and variance."""
    ratio = 2.0
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / (n_dimensions + 1))
    steps = ratio ** -np.arange(1.0, n_dimensions + 1)
    half = ndtri((0.5 + np.outer(np.arange(1, _N_POINTS // 2 + 1), steps)) % 1)
    return np.vstack([half, -half]) / np.sqrt((half**2).mean(axis=0))


def thin(sizes: Array, log_weights: Array, most: int) -> tuple[Array, Array]:
    """At most ``most`` rows of ``sizes``, evenly spaced in weight, and their new weights."""
    order = sizes[:, :2].sum(axis=1).argsort()
    levels = (np.arange(most) + 0.5) / most
    picked = softmax(log_weights[order]).cumsum().searchsorted(levels)
    picked, counts = np.unique(picked, return_counts=True)
    return sizes[order[picked]], counts / most
