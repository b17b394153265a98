"""Whether a target can be a mixture of the base's class densities."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import xlogy
from scipy.stats import chi2

from skquant._calibrated import Calibrated
from skquant._scores.bands import top_score
from skquant._scores.features import Probabilities
from skquant._scores.scale import Scale
from skquant._scores.stream import Stream
from skquant._typing import Array
from skquant._validation import check_between
from skquant._wrappers import unwrap
from skquant.diagnostics._bands import Bands
from skquant.diagnostics._deviance import mixture_deviance
from skquant.diagnostics._results import Test, format_p
from skquant.intervals._bounds import Request
from skquant.intervals._results import format_share

# However many items there are, a band's share is trusted only to this relative error.
_TOLERANCE = 0.02
_MUCH_OUTSIDE = 0.05


@dataclass(frozen=True, eq=False, repr=False)
class FitCheck(Test):
    """The result of :func:`check_fit`.

    Attributes
    ----------
    passed : bool
    p_value, alpha : float
    outside_share : float
        The share of the target below the lowest labeled score or above the highest. With more
        than two classes this is of the top score.
    is_testable : bool
        False for yes-or-no scores, where almost any target is a mixture.
    """

    outside_share: float
    is_testable: bool

    def _lines(self) -> list[str]:
        p_value = format_p(self.p_value)
        if not self.passed:
            verdict = (
                "Fit check FAILED: no mixture of the base's class densities gives the target's "
                f"scores ({p_value}). The classifier or the kind of items has changed, so do not "
                "trust estimates that assume stable class densities. Label some of the target."
            )
        elif self.is_testable:
            verdict = (
                "Fit check passed: the target's scores could be a mixture of the base's class "
                f"densities ({p_value}). Only labels from the target can confirm that they are."
            )
        else:
            verdict = "Fit check passed, but with so few distinct scores almost any target would."
        outside = f"{format_share(self.outside_share)} of the target lies outside the labeled range"
        is_much = self.outside_share > _MUCH_OUTSIDE
        return [verdict, outside + (", where the curve is a guess." if is_much else ".")]


def check_fit(
    q: Any, target_scores: Any, *, sample_weight: Any = None, alpha: float = 0.05
) -> FitCheck:
    """Test, without target labels, whether the target is a mixture of the base's class densities.

    The test allows for the sampling error of the labels, the base and the target. It uses the
    labels themselves, so it does not depend on the technique or its calibrator.

    Parameters
    ----------
    q : fitted technique, pipeline or search
    target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection
    sample_weight : array-like of shape (n_items,), optional
        Exposure, such as views.
    alpha : float, default=0.05
        The chance of a false alarm that is accepted.

    Examples
    --------
    >>> import skquant as sq
    >>> data = sq.datasets.make_scenario("intrinsic-strong", random_state=0)
    >>> q = sq.MaximumLikelihood().fit(data.base_scores[:1000], data.base_labels[:1000])
    >>> check_fit(q, data.target_scores).passed, check_fit(q, data.target_scores / 2).passed
    (True, False)
    """
    alpha = check_between(alpha, "alpha", 0, 1)
    technique, items = unwrap(q, target_scores)
    return fit_of_stream(technique._calibrated, technique._open(items, sample_weight), alpha)


def fit_of_stream(calibrated: Calibrated, stream: Stream, alpha: float) -> FitCheck:
    Request().check_size(1, calibrated.n_classes)
    bands, labeled = Bands(calibrated), top_score(calibrated.scale, calibrated.scores)
    outside = Probabilities(partial(_is_outside, calibrated.scale, labeled.min(), labeled.max()), 2)
    _, (shares,), (sizes,), (beyond,) = bands.count(stream, outside.total)
    used = shares + bands.base_shares > 0
    target, base = (shares * sizes)[used, None], (bands.base_shares * bands.base_sizes)[used, None]
    odds = (sizes / bands.base_sizes)[used, None]
    ratios = (target + 0.5) / (base + 0.5) / odds
    discount = 1 + _TOLERANCE**2 * (target + base) * odds / (1 + odds) ** 2
    deviance = partial(_binomial_deviance, target / discount, base / discount, odds)
    least, freedom = mixture_deviance(bands.label_counts[used], ratios, deviance)
    p_value = float(chi2.sf(least, max(freedom, 1)))
    is_testable = bool(used.sum() > calibrated.n_classes + (calibrated.n_classes > 2))
    return FitCheck(p_value, alpha, float(beyond[0, 1]), is_testable)


def _binomial_deviance(
    target: Array, base: Array, odds: Array, ratios: Array
) -> tuple[float, Array]:
    """Of how each band's items divide between the target and the base."""
    both, odds = target + base, odds * ratios
    value = xlogy(target, target / (both * odds)) + xlogy(base, base / both) + both * np.log1p(odds)
    return 2 * value.sum(), 2 * (both * odds / (1 + odds) - target) / ratios


def _is_outside(scale: Scale, low: float, high: float, scores: Array) -> Array:
    position = top_score(scale, scores)
    # The margin keeps a rating inside after rounding to float32.
    return (position < low - 2e-7 * abs(low)) | (position > high + 2e-7 * abs(high))
