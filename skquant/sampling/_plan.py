"""How many labels an interval of a wanted width needs."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from skquant._scores.labels import find_codes
from skquant._scores.scale import Scale, as_columns
from skquant._typing import Array
from skquant._validation import check_between, check_column, check_same_index, check_scores
from skquant.calibration import AutoCalibrator
from skquant.intervals._bounds import Request
from skquant.sampling._rates import doubted
from skquant.sampling._sample import draw_wave
from skquant.sampling._select import check_base, make_design
from skquant.sampling._strata import count_predicted_classes

# The variance of any budget is worked out on one large draw that stands for the base.
_N_STAND_INS = 20_000


@dataclass(frozen=True)
class SampleSizePlan:
    """The number of labels that a wanted width needs.

    Attributes
    ----------
    n : int
        The best guess, as a total: pilot labels from the base count toward it.
    n_at_most : int
        Enough whatever the labels turn out to be, or else the whole base.
    width : float
        The width, ``high - low``, expected with ``n`` labels.
    assumption : str
        What the guess rests on.
    """

    n: int
    n_at_most: int
    width: float
    assumption: str

    def __str__(self) -> str:
        return (
            f"About {self.n:,} labels give an interval {100 * self.width:.3g} points wide, "
            f"{self.assumption}. At worst, {self.n_at_most:,} are needed."
        )


def plan_sample_size(
    base_scores: Any,
    width: float,
    *,
    pilot_scores: Any = None,
    pilot_labels: Any = None,
    confidence_level: float = 0.95,
    scope: str | None = None,
    method: str = "auto",
    groups: Any = None,
    group_balance: float = 0.5,
    exposure: Any = None,
) -> SampleSizePlan:
    """Say how many labels give the base share an interval of the wanted width.

    Parameters
    ----------
    base_scores : array-like of shape (n_items,) or (n_items, n_classes)
        The scores of the items to choose from.
    width : float
        The wanted ``high - low``: 0.04 is plus or minus 2 points. With more than two classes,
        it applies to the widest of their intervals.
    pilot_scores, pilot_labels : array-like, optional
        Labeled items, chosen at random or by score. Without them, probabilities are taken to
        be roughly calibrated, and other scores to say nothing.
    confidence_level, scope
        As in ``base_interval``.
    method, groups, group_balance, exposure
        As in :func:`select_calibration_sample`.

    Returns
    -------
    SampleSizePlan

    Examples
    --------
    Constant scores leave the textbook survey: plus or minus 3 points needs about 1,070 labels.

    >>> round(plan_sample_size(np.full(1_000_000, 0.5), 0.06).n, -2)
    1100
    """
    width = check_between(width, "width", 0, 1)
    z = -ndtri(Request(confidence_level, scope=scope).tail)
    if (pilot_scores is None) != (pilot_labels is None):
        raise ValueError("Only one of pilot_scores and pilot_labels was given. Pass both.")
    scores, group, exposure = check_base(base_scores, groups, exposure)

    n_drawn = min(len(scores), _N_STAND_INS)
    design, rate = make_design(scores, n_drawn, method, None, group, group_balance, exposure)
    drawn = draw_wave(design, rate, n_drawn, np.random.default_rng(0))
    seen = np.ones(n_drawn) if exposure is None else exposure[drawn.indices] / exposure.max()
    mass = seen * drawn.sample_weight / (seen @ drawn.sample_weight)
    # Sums over these estimate sums over the base of each item's squared share of it.
    influence = mass**2 / drawn.sample_weight

    def expected_width(n: int, within: Array, between: Array) -> float:
        """The variance is of labels around the curve, and of the curve between items."""
        chance = design.added_chance(rate, n)[drawn.strata]
        # A base that is labeled whole leaves no doubt about its own share.
        unsampled = 1 - chance if scope == "batch" else 1
        leverage = influence * unsampled / chance
        per_label = unsampled * (mass / (drawn.sample_weight * chance)) ** 2
        one_label = leverage @ per_label / max(leverage.sum(), 1e-300)
        variance = _allow_for_surprises(leverage @ within, one_label)
        if scope != "batch":
            variance += between
        return min(float(2 * z * np.sqrt(variance.max())), 1.0)

    def fewest_labels(curve: Array) -> tuple[int, float]:
        parts = curve * (1 - curve), influence @ (curve - mass @ curve) ** 2
        budgets = range(1, len(scores))
        n = 1 + bisect_left(budgets, True, key=lambda n: expected_width(n, *parts) <= width)
        return n, expected_width(n, *parts)

    if pilot_scores is None:
        curve, assumption = _curve_from_scores(Scale.learn(scores), scores[drawn.indices], mass)
    else:
        curve, assumption = _curve_from_pilot(pilot_scores, pilot_labels, scores[drawn.indices])
    n, reached = fewest_labels(curve)
    if reached > width:
        raise ValueError(
            f"width is {width}, but labeling all {n:,} items would give {reached:.3g}. Ask for a "
            "wider interval, add items, or pass scope='batch' for the share among these items."
        )
    n_for_coin_tosses, _ = fewest_labels(np.full((n_drawn, 1), 0.5))
    return SampleSizePlan(n, max(n, n_for_coin_tosses), reached, assumption)


def _curve_from_scores(scale: Scale, scores: Array, mass: Array) -> tuple[Array, str]:
    """Return each item's class probabilities as far as the scores alone tell them."""
    if not scale.is_probability:
        return np.full((len(scores), 1), 0.5), "if the scores say nothing and the share is a half"
    curve = as_columns(scale.read(scores, "base_scores"))
    return doubted(curve, mass @ curve), "if the scores are roughly calibrated"


def _curve_from_pilot(pilot_scores: Any, pilot_labels: Any, scores: Array) -> tuple[Array, str]:
    """Return each item's class probabilities under a curve fitted to the pilot."""
    check_same_index(pilot_scores=pilot_scores, pilot_labels=pilot_labels)
    checked = check_scores(pilot_scores, "pilot_scores")
    n_pilot = len(checked)
    labels = check_column(pilot_labels, n_pilot, "pilot_labels")
    Scale.learn(checked).read(scores, "base_scores")
    if count_predicted_classes(checked) == 1:
        # Both classes have the same width, so neither needs a name, or even a label.
        labels = find_codes(labels)[1]
    curve = AutoCalibrator().fit(pilot_scores, labels).predict_proba(scores)
    # One more label, shared by the classes: a pilot without positives proves no share of zero.
    curve = (n_pilot * curve + 1 / curve.shape[1]) / (n_pilot + 1)
    return curve, f"judging by {n_pilot:,} pilot labels"


def _allow_for_surprises(variance: Array, one_label: float) -> Array:
    """Add what the real interval adds, given the variance of one label that defies its score."""
    if len(variance) > 2 and variance.any():
        # Each class's count of surprises is about Poisson, and the unluckiest sets the width.
        n_rivals = variance.sum() / variance.max()
        variance = variance + ndtri(0.5 ** (1 / n_rivals)) * np.sqrt(one_label * variance)
    # The bootstrap makes room for surprises that the sample happens to lack.
    return variance + 1.5 * one_label
