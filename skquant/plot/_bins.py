"""The bins of a histogram of scores, and the axis that suits them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from skquant._typing import Array
from skquant._validation import check_integer
from skquant.diagnostics._bands import MAX_RATINGS

_DECADES = 10.0 ** np.arange(-6, 0)
_ODDS_TICKS = np.r_[_DECADES, 0.5, 1 - _DECADES[::-1]]
_MAX_TICKS = 6


@dataclass(frozen=True)
class Bins:
    """Bins between ``edges``. The two at the ends also take whatever lies beyond."""

    edges: Array
    ratings: Array | None = None  # if each has a bin of its own
    is_log_odds: bool = False

    def total(self, scores: Array, mass: Array) -> Array:
        places = self.edges[1:-1].searchsorted(scores, side="right")
        return np.bincount(places, mass, len(self.edges) - 1)

    def set_axis(self, ax: Any, label: str) -> None:
        ticks, digits = self.ratings, 4
        if self.is_log_odds:
            ax.set_xscale("logit")
            ax.set_xticks([], minor=True)
            ticks = _ODDS_TICKS[(self.edges[0] <= _ODDS_TICKS) & (self.edges[-1] >= _ODDS_TICKS)]
            label, digits = f"{label} (log-odds scale)", 6
        if ticks is not None and len(ticks):
            ticks = ticks[:: -(-len(ticks) // _MAX_TICKS)]
            names = [
                np.format_float_positional(x, digits, fractional=False, trim="-") for x in ticks
            ]
            ax.set_xticks(ticks, names)
        ax.set(xlabel=label, xlim=self.edges[[0, -1]])


def choose_bins(series: list[tuple[Array, Array]], n_bins: int) -> Bins:
    """For several sets of weighted scores: a bin for each rating, or evenly spaced bins."""
    n_bins = check_integer(n_bins, "n_bins", 2, 10_000)
    scores, weights = map(np.concatenate, zip(*series, strict=True))
    values = np.unique(scores)
    if len(values) == 1:
        return Bins(values + np.array([-0.5, 0.5]), values)
    if len(values) <= min(MAX_RATINGS, n_bins):
        padded = np.pad(values, 1, "reflect", reflect_type="odd")
        return Bins((padded[1:] + padded[:-1]) / 2, values)
    # The end bins take the few far outliers.
    ends = np.quantile(scores, [1e-3, 1 - 1e-3], weights=weights, method="inverted_cdf")
    even = Bins(np.histogram_bin_edges(ends, n_bins))
    if values[0] < 0 or values[-1] > 1:
        return even
    if np.ptp(values) > 0.5:
        even = Bins(np.linspace(0, 1, n_bins + 1))
    # A confident classifier puts most scores in an end bin, which log odds spread out.
    reach = logit(ends.clip(_ODDS_TICKS[0], _ODDS_TICKS[-1]))
    by_odds = Bins(expit(np.histogram_bin_edges(reach, n_bins)), is_log_odds=True)
    crowded, spread = (each.total(scores, weights) / weights.sum() for each in (even, by_odds))
    is_piled = crowded[0] + crowded[-1] > max(0.5, 4 / n_bins)
    return by_odds if is_piled and spread.max() < 0.7 * crowded.max() else even
