"""An abrupt change of the classifier in a time series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import chi2

from skquant._typing import Array
from skquant._validation import check_between
from skquant._wrappers import unwrap
from skquant.diagnostics._bands import Bands
from skquant.diagnostics._deviance import mixture_deviance
from skquant.diagnostics._results import Test, format_key, format_p, natural_order, renaming
from skquant.diagnostics._steps import Step, find_steps
from skquant.intervals._bounds import Request

MIN_PERIODS, MAX_PERIODS = 6, 20_000
# The class densities may have drifted since the base. A step and the level before it may miss
# every mixture by these relative amounts, and a step by a small part of the level besides.
_STEP_ERROR, _LEVEL_ERROR, _NEGLIGIBLE = 0.1, 0.25, 0.015


@dataclass(frozen=True, eq=False, repr=False)
class ClassifierChange(Test):
    """The result of :func:`detect_classifier_change`.

    Attributes
    ----------
    passed : bool
        True if no change was found.
    p_value, alpha : float
    period : key or None
        The first period after the plainest change.
    changes : list
        The first period after each change, in time order.
    n_periods : int
    """

    period: Any
    changes: list[Any]
    n_periods: int

    def _lines(self) -> list[str]:
        if self.n_periods < MIN_PERIODS:
            return [f"Too few periods to look for a change of classifier: it takes {MIN_PERIODS}."]
        p_value = format_p(self.p_value)
        if self.passed:
            return [f"No sign of a change of classifier in {self.n_periods:,} periods ({p_value})."]
        return [
            f"The classifier seems to have changed at {' and '.join(map(format_key, self.changes))}"
            f" ({p_value}): the scores jump in a way that no change of prevalence explains. A "
            "sudden change in the kind of items would look the same. Score the labeled items and "
            "the base again, or label new items, and fit again for the periods from then on."
        ]


def detect_classifier_change(
    q: Any, target_scores: Any, periods: Any, *, sample_weight: Any = None, alpha: float = 0.05
) -> ClassifierChange:
    """Find periods in which the scores jump in a way that no change of prevalence explains.

    A jump must stand out from the series' own drift and noise, and last. It must also differ
    from every change of the class shares, allowing for the error of the calibration.

    Parameters
    ----------
    q : fitted technique, pipeline or search
    target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection
    periods : array-like of shape (n_items,)
        Each item's period: dates, numbers, or text such as "2024-05" or "week 9". It takes 6
        periods, and a few dozen are better. The limit is 20,000.
    sample_weight : array-like of shape (n_items,), optional
        Exposure, such as views.
    alpha : float, default=0.05
        The chance of a false alarm that is accepted, over the whole series.

    Examples
    --------
    >>> import numpy as np, skquant as sq
    >>> scores, labels = sq.datasets.make_intrinsic(30_000, random_state=0)
    >>> q = sq.CalibratedCount().fit(scores[:1000], labels[:1000], scores)
    >>> weeks = np.arange(30_000) // 1000
    >>> detect_classifier_change(q, np.where(weeks < 20, scores, scores**2), weeks).period
    20
    """
    alpha = check_between(alpha, "alpha", 0, 1)
    if periods is None:
        raise ValueError("periods is None. Pass each item's period.")
    technique, items = unwrap(q, target_scores)
    Request().check_size(1, technique._calibrated.n_classes)
    bands = Bands(technique._calibrated, max_bands=8)
    with renaming(groups="periods"):
        keys, shares, sizes, _ = bands.count(technique._open(items, sample_weight, periods))
    if isinstance(keys[0], tuple):
        raise ValueError("periods has several columns. Pass one, and test each series on its own.")
    if len(keys) > MAX_PERIODS:
        raise ValueError(
            f"periods has {len(keys):,} distinct values, over the limit of {MAX_PERIODS:,}. "
            "Round them to days or weeks."
        )
    if len(keys) < MIN_PERIODS:
        return ClassifierChange(1.0, alpha, None, [], len(keys))
    order = sorted(range(len(keys)), key=lambda at: natural_order(keys[at]))
    keys, shares, sizes = [keys[at] for at in order], shares[order], sizes[order]
    used = shares.sum(axis=0) > 0
    n_tested = int(used[: bands.n_ordered].sum())
    steps = find_steps(shares[:, used], sizes.min(axis=1), n_tested, alpha)
    n_jumps = max(sum(step.p_value < alpha for step in steps), 1)
    p_values = [
        max(step.p_value, n_jumps * _p_of_prevalence_change(bands, used, step))
        if step.p_value < 1
        else 1.0
        for step in steps
    ]
    found = [step.at for step, p_value in zip(steps, p_values, strict=True) if p_value < alpha]
    period = keys[found[0]] if found else None
    changes = [keys[at] for at in sorted(found)]
    return ClassifierChange(float(min(*p_values, 1)), alpha, period, changes, len(keys))


def _p_of_prevalence_change(bands: Bands, used: Array, step: Step) -> float:
    """Test that the scores after the step are a mixture too, given those before it."""
    sizes, labels = bands.base_sizes[used], bands.label_counts[used]
    base = bands.base_shares[used] + 0.1 / sizes
    base_noise = np.minimum(1 / (base * sizes), 0.1)
    slack = step.size**2 * (_STEP_ERROR**2 + base_noise) + (_NEGLIGIBLE * step.before) ** 2
    precision = np.linalg.inv(step.covariance + np.diag(slack))
    spread = (step.before + base / 5) ** 2 * (_LEVEL_ERROR**2 + base_noise)
    spread += step.covariance.diagonal()

    def before(ratios: Array) -> tuple[float, Array]:
        errors = base * ratios[:, 0] - step.before
        return errors @ (errors / spread), (2 * base * errors / spread)[:, None]

    def both(ratios: Array) -> tuple[float, Array]:
        value, slopes = before(ratios)
        errors = base * (ratios[:, 1] - ratios[:, 0]) - step.size
        pulls = precision @ errors
        return value + errors @ pulls, slopes * [1, 0] + np.outer(2 * base * pulls, [-1, 1])

    ratios = np.column_stack([step.before, step.before + step.size]) / base[:, None]
    deviance, freedom = np.subtract(
        mixture_deviance(labels, ratios, both), mixture_deviance(labels, ratios[:, :1], before)
    )
    return float(chi2.sf(deviance, max(freedom, 1)))
