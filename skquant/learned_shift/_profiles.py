"""Each group's scores, reduced to a histogram of the curve's log odds for each class.

Arrays here and in the rest of the package are (classes, groups, ...). Each class is modeled
against the rest, so with two classes only the second one is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from skquant._calibrated import Calibrated
from skquant._scores.parts import Statistic
from skquant._scores.scale import as_columns
from skquant._scores.stream import Stream
from skquant._typing import Array
from skquant.intervals._misfit import count_in_bands
from skquant.joint import normalize
from skquant.techniques._evidence import CellEvidence
from skquant.techniques._row_evidence import RowEvidence

NODES = 2.5 * np.sinh(np.linspace(-2.5, 2.5, 65))
_CHANCES = expit(NODES)
_OFFSETS = np.linspace(-16, 16, 129)
_SHIFTED = expit(NODES[:, None] + _OFFSETS)


def modeled(columns: Array) -> Array:
    """From (n, n_classes) to (modeled classes, n)."""
    return columns.T[1:] if columns.shape[1] == 2 else columns.T


def on_nodes(chances: Array) -> csr_array:
    """Split each of ``chances`` (classes, n) between two nodes, so that its mean is kept."""
    n_classes, n_items = chances.shape
    place = np.interp(chances.T, _CHANCES, np.arange(len(NODES)))
    lower = np.minimum(place.astype(np.intp), len(NODES) - 2)
    parts = np.stack([1 - (place - lower), place - lower], axis=-1)
    columns = (lower + len(NODES) * np.arange(n_classes))[..., None] + [0, 1]
    entries = (parts.ravel(), columns.ravel(), 2 * n_classes * np.arange(n_items + 1))
    return csr_array(entries, shape=(n_items, n_classes * len(NODES)))


def by_group(weights: Array, groups: Array, n_groups: int) -> csr_array:
    """The matrix that adds up weighted items by group."""
    return csr_array((weights, (groups, np.arange(len(groups)))), (n_groups, len(groups)))


def by_class(totals: Array) -> Array:
    """From totals of :func:`on_nodes` to (classes, groups, nodes)."""
    return np.ascontiguousarray(totals.reshape(len(totals), -1, len(NODES)).transpose(1, 0, 2))


@dataclass(frozen=True)
class Histograms:
    """The groups' shares as a function of an offset to the curve's log odds."""

    mass: Array  # (classes, groups, nodes), with a sum of 1 over the nodes

    @cached_property
    def _log_odds(self) -> Array:
        return np.log(self.mass @ _SHIFTED) - np.log(self.mass @ (1 - _SHIFTED))

    @cached_property
    def _log_spreads(self) -> Array:
        return np.log(self.mass @ (_SHIFTED * (1 - _SHIFTED)))

    def share(self, offsets: Array) -> Array:
        return expit(_look_up(self._log_odds, offsets))

    def spread(self, offsets: Array) -> Array:
        """The mean variance of an item's label, which is also the slope of :meth:`share`."""
        return np.exp(_look_up(self._log_spreads, offsets))

    def offset(self, shares: Array) -> Array:
        """The inverse of :meth:`share`."""
        wanted = logit(shares.clip(1e-15, 1 - 1e-15))[..., None]
        upper = (self._log_odds < wanted).sum(axis=2, keepdims=True).clip(1, len(_OFFSETS) - 1)
        low, high = (np.take_along_axis(self._log_odds, at, 2) for at in (upper - 1, upper))
        place = upper - 1 + ((wanted - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
        return np.interp(place[..., 0], np.arange(len(_OFFSETS)), _OFFSETS)

    def unexplained(self, offsets: Array) -> Array:
        """The part of the labels' variance that the scores leave."""
        share = self.share(offsets)
        return np.minimum(self.spread(offsets) / (share * (1 - share)), 1 - 1e-4)

    def influence(self, offsets: Array) -> Array:
        """How much of a change in the share comes from each node."""
        chances = expit(NODES + offsets[..., None])
        return normalize(self.mass * chances * (1 - chances))


def _look_up(table: Array, offsets: Array) -> Array:
    """Interpolate at ``offsets`` of shape (classes, groups) or (classes, groups, draws)."""
    place = (offsets.reshape(*table.shape[:2], -1) - _OFFSETS[0]) / (_OFFSETS[1] - _OFFSETS[0])
    place = place.clip(0, len(_OFFSETS) - 1 - 1e-9)
    lower = place.astype(np.intp)
    place -= lower
    lower += len(_OFFSETS) * np.arange(table[..., 0].size).reshape(*table.shape[:2], 1)
    low, high = table.take(lower), table.take(lower + 1)
    return (low + place * (high - low)).reshape(offsets.shape)


@dataclass(frozen=True)
class Profiles(Histograms):
    """All that the model needs of some groups' scores."""

    keys: list[Any] | None
    sizes: Array  # (groups, 3): items, total weight, total squared weight
    likeliest: Array  # the maximum-likelihood shares
    totals: Sequence[Array]  # of the reader's statistics, each (groups, ...)

    @property
    def effective_sizes(self) -> Array:
        return self.sizes[:, 1] ** 2 / self.sizes[:, 2]

    def take(self, groups: Array) -> Self:
        return replace(
            self,
            mass=self.mass[:, groups],
            keys=None if self.keys is None else [self.keys[g] for g in groups],
            sizes=self.sizes[groups],
            likeliest=self.likeliest[:, groups],
            totals=[each[groups] for each in self.totals],
        )


@dataclass(frozen=True)
class ProfileReader:
    """The pooled calibration curve, kept off 0 and 1 so that an offset can move it."""

    curve: Any
    grid: Any
    floor: Array
    base_shares: Array
    statistics: Sequence[Statistic]  # what widening needs: the guessed shares, and the bands

    @classmethod
    def of(cls, calibrated: Calibrated) -> Self:
        is_hard = ((calibrated.fitted == 0) & (calibrated.hits == 0)).any(axis=0)
        floor = np.where(~calibrated.is_labeled | is_hard, 0.5 / (calibrated.n_labels + 1), 1e-6)
        grid = calibrated.grid if calibrated.n_classes == 2 else None
        shares = calibrated.joint.prevalence * (1 - floor.sum()) + floor
        statistics = calibrated.smooth_total(calibrated.guesses), count_in_bands(calibrated)
        return cls(calibrated.curve, grid, floor, shares, statistics)

    def chances(self, scores: Array) -> Array:
        return as_columns(self.curve(scores)) * (1 - self.floor.sum()) + self.floor

    def _densities(self, scores: Array) -> Array:
        return self.chances(scores) / self.base_shares

    def read(self, stream: Stream, for_interval: bool = False) -> Profiles:
        read = self._read_rows if self.grid is None else self._read_cells
        evidence, totals = read(stream, self.statistics if for_interval else ())
        likeliest = modeled(evidence.maximize(np.full(len(self.floor), 1 / len(self.floor))))
        mass = normalize(by_class(totals))
        return Profiles(mass, evidence.keys, evidence.sizes, likeliest, evidence.totals)

    def _read_rows(self, stream: Stream, statistics: Sequence[Statistic]) -> tuple[Any, Array]:
        evidence = RowEvidence(stream, self._densities, *statistics)
        return evidence, evidence.rows.total(partial(_row_totals, self.base_shares)).values[0]

    def _read_cells(self, stream: Stream, statistics: Sequence[Statistic]) -> tuple[Any, Array]:
        evidence = CellEvidence(stream, self._densities, self.grid, *statistics)
        chances = evidence.densities * self.base_shares
        return evidence, (evidence.counts @ on_nodes(modeled(chances))).toarray()


def _row_totals(base_shares: Array, rows: Any) -> Array:
    n_groups, step = len(rows.sizes), 2**19 // len(base_shares)
    groups = np.arange(n_groups).repeat(np.diff(rows.ends))
    weights = np.ones(len(groups)) if rows.weights is None else rows.weights
    totals = np.zeros((n_groups, len(base_shares) * len(NODES)))
    for first in range(0, len(groups), step):
        span = slice(first, first + step)
        low, high = groups[span][[0, -1]]
        members = by_group(weights[span], groups[span] - low, high - low + 1)
        nodes = on_nodes(normalize(rows.densities(span) * base_shares[:, None], axis=0))
        totals[low : high + 1] += (members @ nodes).toarray()
    return totals
