"""A smooth correction that lets a many-class curve approach any shape as labels grow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from skquant._items import match_shares
from skquant._scores.scale import Scale
from skquant._typing import Array
from skquant.calibration._confusion import EVIDENCE, ConfusionCurve, fit_correction
from skquant.calibration._softmax import SoftmaxCurve, softmax_in_place
from skquant.joint import normalize

_SIZES = np.geomspace(0.1, 10, 15)  # of the correction, in log odds
_FLOOR = 1e-4  # smaller probabilities are all alike to the kernel
# Limits that keep a fit to a few seconds. Work is labels x centers squared x classes.
_MOST_CENTERS, _MOST_LABELS, _MOST_WORK = 200, 50_000, 2e10


@dataclass(frozen=True)
class _Kernels:
    """Rational quadratic kernels around some labeled rows. Their tails mix all length scales."""

    scale: Scale
    shift: Array
    unit: Array
    centers: Array

    @classmethod
    def around(cls, scale: Scale, ordered: Array, n_centers: int) -> Self:
        places = _places(scale, ordered)
        # The scores and their logarithms each make up half of the distance.
        halves = places.var(axis=0).reshape(2, -1).sum(axis=1).repeat(ordered.shape[1])
        shift, unit = places.mean(axis=0), (2 * np.maximum(halves, 1e-14)) ** -0.5
        picked = ((np.arange(n_centers) + 0.5) * len(places) / n_centers).astype(np.intp)
        return cls(scale, shift, unit, (places[picked] - shift) * unit)

    def whitening(self) -> Array:
        """Turns the kernels into features whose coefficients are independent under the prior."""
        values, vectors = np.linalg.eigh(self._at(self.centers))
        is_kept = values > 1e-5 * values[-1]
        return vectors[:, is_kept] / np.sqrt(values[is_kept])

    def _at(self, places: Array) -> Array:
        centers = self.centers.astype(places.dtype)
        squares = places @ (-2 * centers.T)
        squares += 1 + (centers**2).sum(axis=1)
        squares += np.vecdot(places, places)[:, None]
        return np.reciprocal(squares, out=squares)

    def times(self, scores: Array, matrix: Array) -> Array:
        """Each row's kernels times ``matrix``, in runs short enough to stay in the cache."""
        shift, unit, matrix = (a.astype(scores.dtype) for a in (self.shift, self.unit, matrix))
        runs = np.array_split(scores, 1 + len(scores) * len(matrix) // 2**16)
        return np.vstack([self._at((_places(self.scale, r) - shift) * unit) @ matrix for r in runs])


def _places(scale: Scale, scores: Array) -> Array:
    unit = scale.unit(scores).astype(scores.dtype, copy=False)
    return np.hstack([unit, np.log(unit + _FLOOR)])


@dataclass(frozen=True)
class KernelCurve:
    """``softmax(factor * log odds of curve + g(scores))``, with a Gaussian process prior on ``g``.

    The process is represented at some labeled rows (Nyström's method), which grow in number with
    the labels. Its size is chosen by marginal likelihood.
    """

    curve: SoftmaxCurve | ConfusionCurve
    factor: float
    kernels: _Kernels
    matrix: Array
    biases: Array
    flexibility: float

    @classmethod
    def around(
        cls,
        curve: SoftmaxCurve | ConfusionCurve,
        scale: Scale,
        scores: Array,
        hits: Array,
        weights: Array,
    ) -> Self | None:
        """None if the labels show no shape that ``curve`` misses."""
        n_classes, n_centers = hits.shape[1], int(min(_MOST_CENTERS, 1.5 * weights.sum() ** 0.5))
        if n_centers < n_classes:
            return None
        # Sorting makes the centers, and any thinning, independent of the order of the rows.
        rows = np.lexsort([hits.argmax(axis=1), scores.max(axis=1), scores.argmax(axis=1)])
        rows = rows[weights[rows] > 0]
        stride = 1 + int(len(rows) / min(_MOST_LABELS, _MOST_WORK / (n_centers**2 * n_classes)))
        rows = rows[::stride]
        kernels = _Kernels.around(scale, scores[rows], n_centers)
        fitted = cls._fit(curve, kernels, scores[rows], hits[rows], weights[rows])
        if fitted is None or stride == 1:
            return fitted
        # The classes' totals rest on every label. Any row shows the tilt that matches them.
        chances = fitted(scores)
        matched = match_shares(chances, normalize(weights @ hits + 1e-3), weights)
        row = chances.min(axis=1).argmax()
        return replace(fitted, biases=np.log(matched[row] / np.maximum(chances[row], 1e-12)))

    @classmethod
    def _fit(
        cls,
        curve: SoftmaxCurve | ConfusionCurve,
        kernels: _Kernels,
        scores: Array,
        hits: Array,
        weights: Array,
    ) -> Self | None:
        whitening, logits, before = kernels.whitening(), curve.logits(scores), curve(scores)
        features = kernels.times(scores, whitening)
        # The prior is the same in every rotation, and in this one the solver needs few steps.
        spreads = weights * (1 - (before**2).sum(axis=1))
        rotation = np.linalg.eigh((features.T * spreads) @ features)[1]
        features, size = features @ rotation, 1.0
        laplace = _Laplace(
            features, np.zeros((len(rotation), hits.shape[1])), before, hits, weights
        )
        for _ in range(2):
            # Far from its fit the approximation flatters large sizes, so they grow by steps.
            gains = laplace.gains(_SIZES[: _SIZES.searchsorted(3 * size)])
            if gains.max() < EVIDENCE:
                return None
            size = _SIZES[gains.argmax()]
            factor, matrix = fit_correction(
                logits, features, hits, weights, size**-2, laplace.diagonal
            )
            after = softmax_in_place(factor * logits + features @ matrix)
            laplace = _Laplace(features, matrix, after, hits, weights)
        gain = weights @ np.log((after[hits] + 1e-12) / (before[hits] + 1e-12))
        if gain - (matrix**2).sum() / (2 * size**2) - laplace.occam(size) < EVIDENCE:
            return None
        matrix, biases = whitening @ rotation @ matrix, np.zeros(hits.shape[1])
        return cls(curve, factor, kernels, matrix, biases, laplace.parameters(size))

    def __call__(self, scores: Array) -> Array:
        logits = self.curve.logits(scores)
        logits *= self.factor
        logits += self.kernels.times(scores, self.matrix) + self.biases.astype(logits.dtype)
        return softmax_in_place(logits)


class _Laplace:
    """A normal approximation to the likelihood of each class's coefficients, around a fit."""

    def __init__(
        self, features: Array, matrix: Array, chances: Array, hits: Array, weights: Array
    ) -> None:
        self.free = 1 - 1 / hits.shape[1]  # adding the same to every class changes nothing
        roots = np.sqrt(weights[:, None] * chances * (1 - chances)).T
        information = np.array([(each := features * root[:, None]).T @ each for root in roots])
        self.diagonal = information.diagonal(axis1=1, axis2=2).T
        information = information / self.free
        gradient = (hits - chances).T * weights @ features
        at_zero = gradient + np.einsum("kij,jk->ki", information, matrix)
        values, vectors = np.linalg.eigh(information)
        self.information, self.gradient = values.clip(0), np.einsum("ki,kij->kj", at_zero, vectors)

    def occam(self, size: float) -> float:
        """The price of the coefficients, in log likelihood."""
        return self.free * float(np.log1p(self.information * size**2).sum()) / 2

    def gains(self, sizes: Array) -> Array:
        """The log Bayes factor of each prior size, against no correction."""
        fits = [(self.gradient**2 / (self.information + size**-2)).sum() / 2 for size in sizes]
        return np.array(fits) - [self.occam(size) for size in sizes]

    def parameters(self, size: float) -> float:
        """The effective number for each class."""
        return float((1 - 1 / (1 + self.information * size**2)).sum(axis=1).mean())
