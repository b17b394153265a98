"""How unlike the labeled groups another group's scores are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import nnls

from skquant._typing import Array
from skquant.joint import normalize

_MOST_GROUPS = 64  # the largest; each is fitted from all the others
_LEAST_DISTANCE = 0.1  # groups that are all alike do not make a slight difference a new kind


@dataclass(frozen=True)
class KnownShapes:
    """The histograms of the classes and of the labeled groups, which the model has learned from."""

    histograms: Array  # (n_shapes, n_bands)
    usual: float  # how far nine in ten labeled groups lie, at most, from all mixtures of the others

    @classmethod
    def of(cls, classes: Array, groups: Array, sizes: Array) -> Self:
        """From totals by band (n, n_bands), and the groups' effective sizes times the channels."""
        largest = sizes.argsort()[-_MOST_GROUPS:]
        histograms = normalize(np.vstack([groups[largest], classes]))
        distances = [
            _distance(np.delete(histograms, at, axis=0), histograms[at], size)
            for at, size in enumerate(sizes[largest])
        ]
        return cls(histograms, max(np.quantile(distances, 0.9), _LEAST_DISTANCE))

    def novelty(self, totals: Array, sizes: Array) -> Array:
        """0 for a group no stranger than the labeled ones, and 1 if it is half again as far."""
        pairs = zip(normalize(totals), sizes, strict=True)
        distances = np.array([_distance(self.histograms, *each) for each in pairs])
        return np.interp(distances / self.usual, (1, 1.5), (0, 1))


def _distance(shapes: Array, histogram: Array, size: float) -> float:
    """The chi-square distance to the nearest mixture of ``shapes``, less its sampling noise."""
    roots = np.maximum((histogram + shapes.mean(axis=0)) / 2, 1e-12) ** -0.5
    norm = nnls((shapes * roots).T, histogram * roots, maxiter=30 * len(shapes))[1]
    return float(np.sqrt(max(norm**2 - len(histogram) / size, 0)))
