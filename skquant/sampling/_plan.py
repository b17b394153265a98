"""How many labels an interval of a wanted width needs."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from skquant._scores.scale import Scale, as_columns
from skquant._typing import Array
from skquant._validation import check_between
from skquant.calibration import AutoCalibrator
from skquant.intervals._bounds import Request
from skquant.sampling._design import draw_wave
from skquant.sampling._rates import doubted
from skquant.sampling._select import check_base, make_design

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
    nothing = np.zeros(0, dtype=int)
    drawn = draw_wave(design, rate, n_drawn, nothing, nothing, np.random.default_rng(0))
    seen = np.ones(n_drawn) if exposure is None else exposure[drawn.indices] / exposure.max()
    mass = seen * drawn.sample_weight / (seen @ drawn.sample_weight)
    influence = mass**2 / drawn.sample_weight

    def expected_width(n: int, curve: Array) -> float:
        chance = design.added_chance(rate, n, np.zeros(len(rate), dtype=int))[drawn.strata]
        share = mass @ curve
        variance = (influence * (1 / chance - 1)) @ (curve * (1 - curve))
        if scope != "batch":
            variance += influence @ (curve * (1 - curve) + (curve - share) ** 2)
        return float(_wilson_width(share, variance, z).max())

    def fewest_labels(curve: Array) -> int:
        budgets, width_of = range(1, len(scores)), partial(expected_width, curve=curve)
        return 1 + bisect_left(budgets, True, key=lambda n: width_of(n) <= width)

    if pilot_scores is None:
        curve, assumption = _curve_from_scores(Scale.learn(scores), scores[drawn.indices], mass)
    else:
        curve, assumption = _curve_from_pilot(pilot_scores, pilot_labels, scores[drawn.indices])
    n = fewest_labels(curve)
    reached = expected_width(n, curve)
    if reached > width:
        raise ValueError(
            f"width is {width}, but labeling all {n:,} items would give {reached:.3g}. Ask for a "
            "wider interval, add items, or pass scope='batch' for the share among these items."
        )
    return SampleSizePlan(n, max(n, fewest_labels(np.full((n_drawn, 1), 0.5))), reached, assumption)


def _curve_from_scores(scale: Scale, scores: Array, mass: Array) -> tuple[Array, str]:
    """Return each item's class probabilities as far as the scores alone tell them."""
    if not scale.is_probability:
        return np.full((len(scores), 1), 0.5), "if the scores say nothing and the share is a half"
    curve = as_columns(scale.read(scores, "base_scores"))
    return doubted(curve, mass @ curve), "if the scores are roughly calibrated"


def _curve_from_pilot(pilot_scores: Any, pilot_labels: Any, scores: Array) -> tuple[Array, str]:
    """Return each item's class probabilities under a curve fitted to the pilot."""
    curve = AutoCalibrator().fit(pilot_scores, pilot_labels).predict_proba(scores)
    n_pilot = len(pilot_labels)
    # One more label, shared by the classes: a pilot without positives proves no share of zero.
    curve = (n_pilot * curve + 1 / curve.shape[1]) / (n_pilot + 1)
    return curve, f"judging by {n_pilot:,} pilot labels"


def _wilson_width(share: Array, variance: Array, z: float) -> Array:
    """Return the width of Wilson's interval for the binomial sample of the same variance."""
    spread = z**2 * variance / np.maximum(share * (1 - share), 1e-300)
    return np.sqrt(4 * z**2 * variance + spread**2) / (1 + spread)
