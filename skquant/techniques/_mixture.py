"""The mixture model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skquant._calibrated import Calibrated
from skquant._scores.features import EdgeBins, Features
from skquant._typing import Array
from skquant._validation import check_integer, check_option
from skquant.joint import normalize
from skquant.techniques import _distances
from skquant.techniques._matching import DensityQuantifier

_MINIMIZERS: dict[str, Callable[[Array, Array], Array]] = {
    "hellinger": _distances.hellinger,
    "topsoe": _distances.topsoe,
    "least_squares": _distances.least_squares,
    "earth_movers": _distances.earth_movers,
    "energy": _distances.energy,
}
_CUMULATIVE = ("earth_movers", "energy")


class MixtureModel(DensityQuantifier):
    """The mixture of the class histograms that lies nearest the target's histogram.

    Assumes stable class densities (Forman, 2005; González-Castro et al., 2013). With more than
    two classes, each score column has a histogram and the distances are averaged.

    Parameters
    ----------
    distance : {"hellinger", "topsoe", "least_squares", "earth_movers", "energy"}, \
default="hellinger"
    n_bins : int or sequence of int, optional
        By default 10. The earth mover's and energy distances compare distribution functions, so
        fine bins cost them nothing: they get 1,000, or 100 a column with more than two classes.
        Several values give the median of their estimates, as HDy does.
    calibration, source, pos_label
        As in :class:`CalibratedCount`.

    Examples
    --------
    >>> q = MixtureModel().fit([0.1] * 8 + [0.9] * 8, [0] * 7 + [1, 0] + [1] * 7)
    >>> q.predict_prevalence([0.1] * 5 + [0.9] * 11).round(3)
    array([0.25, 0.75])
    """

    def __init__(
        self,
        distance: str = "hellinger",
        *,
        n_bins: Any = None,
        calibration: Any = "auto",
        source: Any = None,
        pos_label: Any = None,
    ):
        self.distance = distance
        self.n_bins = n_bins
        self.calibration = calibration
        self.source = source
        self.pos_label = pos_label

    def _features(self, calibrated: Calibrated) -> Features:
        n_bins, self._merges = self.n_bins, None
        is_cumulative = check_option(self.distance, "distance", _MINIMIZERS) in _CUMULATIVE
        if n_bins is None:
            n_bins = (1000 if calibrated.n_classes == 2 else 100) if is_cumulative else 10
        if not np.iterable(n_bins):
            return calibrated.equal_bins(check_integer(n_bins, "n_bins", 2, 10_000))
        each = [np.arange(n) / n for n in (check_integer(n, "n_bins", 2, 10_000) for n in n_bins)]
        starts = np.unique(np.concatenate(each))
        self._merges = [starts.searchsorted(own) for own in each]
        return EdgeBins(calibrated.scale, calibrated.window.edges(starts[1:]))

    def _solve(self, means: Array, observed: Array) -> Array:
        minimize = _MINIMIZERS[self.distance]
        if self._merges is None:
            return minimize(means, observed)
        estimates = [
            minimize(np.add.reduceat(means, at, axis=1), np.add.reduceat(observed, at, axis=2))
            for at in self._merges
        ]
        return normalize(np.median(estimates, axis=0))

    def _weigh(self, means: Array, shares: Array) -> Array:
        if self.distance in _CUMULATIVE:
            return means.cumsum(axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1]
        return means if self.distance == "least_squares" else super()._weigh(means, shares)
