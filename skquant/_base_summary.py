"""What one pass over the base keeps."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse, vstack

from skquant._scores.features import Features
from skquant._scores.grid import Grid
from skquant._scores.parts import Part, Statistic
from skquant._scores.stream import Stream, check_sizes
from skquant._typing import Array
from skquant.calibration._base import Curve


@dataclass(frozen=True)
class Base:
    """The base's totals. ``read_cells`` and ``read_rows`` take the features of the last three."""

    sizes: Array  # items, total weight, total squared weight
    strata_weights: Array
    strata_counts: Array
    features: Features | None
    totals: Array  # the features' exact means; with more than two classes, by class
    cells: tuple[Array, Array] | None  # with two classes: the grid's scores and weights
    unreached: Array  # the part of ``strata_weights`` that no label is near
    band_weights: Array
    guessed_weights: Array  # the curve's totals over the items that no label is near

    @classmethod
    def read_cells(
        cls,
        stream: Stream,
        grid: Grid,
        features: Features | None,
        strata: Features,
        *more: Features,
    ) -> Self:
        """For two classes."""
        exact = Part.sizes if features is None else features.total
        counting = partial(_with_and_without_exposure, grid.count)
        sizes, totals, counts = stream.total(Part.sizes, exact, counting).values
        check_sizes(sizes, stream.name)
        scores, counts = grid.compact(counts)
        weights, _ = both = counts.toarray()
        by_weight, by_item = both @ strata.matrix(scores)
        cells, means = (scores[weights > 0], weights[weights > 0]), totals[0] / sizes[0, 1]
        sums = (weights @ each.matrix(scores) for each in more)
        return cls(sizes[0], by_weight, by_item, features, means, cells, *sums)

    @classmethod
    def read_rows(
        cls,
        stream: Stream,
        curve: Curve,
        features: Features | None,
        strata: Features,
        *more: Features,
    ) -> Self:
        """For three classes or more."""
        sizes, totals, (by_weight, by_item), *sums = stream.total(
            Part.sizes,
            partial(_total_by_class, curve, features),
            partial(_with_and_without_exposure, strata.total),
            *(each.total for each in more),
        ).values
        check_sizes(sizes, stream.name)
        means = totals[0] / sizes[0, 1]
        return cls(sizes[0], by_weight, by_item, features, means, None, *(each[0] for each in sums))

    @property
    def effective_size(self) -> float:
        return float(self.sizes[1] ** 2 / self.sizes[2])

    @property
    def band_shares(self) -> Array:
        return self.band_weights / self.sizes[1]

    @property
    def guessed(self) -> Array:
        """By class: the part of its share that lies at scores no label is near."""
        return self.guessed_weights / self.sizes[1]


def _total_by_class(curve: Curve, features: Features | None, part: Part) -> Array:
    totals: Any = 0
    for block in part.blocks():
        mass = curve(block.scores)
        mass = mass if block.weights is None else mass * block.weights[:, None]
        totals += mass.sum(axis=0) if features is None else features.by_class(block.scores, mass)
    return totals.reshape(1, -1)


def _with_and_without_exposure(statistic: Statistic, part: Part) -> Any:
    weighted = statistic(part)
    plain = weighted if part.exposure is None else statistic(replace(part, exposure=None))
    return vstack([weighted, plain], format="csr") if issparse(plain) else np.r_[weighted, plain]
