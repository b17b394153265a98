"""The first choice of items to label, made from the scores alone."""

from numbers import Real
from typing import Any

import numpy as np

from skquant._scores.parts import encode_groups
from skquant._typing import Array, Seed
from skquant._validation import (
    as_scores,
    check_finite,
    check_integer,
    check_option,
    check_rng,
    check_same_index,
    check_weights,
)
from skquant.sampling._design import Design
from skquant.sampling._rates import RATES
from skquant.sampling._sample import CalibrationSample, draw_wave
from skquant.sampling._strata import (
    MAX_STRATA,
    affordable_bands,
    band_scores,
    count_predicted_classes,
    cross,
)


def select_calibration_sample(
    base_scores: Any,
    n: int,
    *,
    method: str = "auto",
    n_strata: int | None = None,
    groups: Any = None,
    group_balance: float = 0.5,
    exposure: Any = None,
    random_state: Seed = None,
) -> CalibrationSample:
    """Choose ``n`` distinct items to label. Every item has a known, positive chance.

    Parameters
    ----------
    base_scores : array-like of shape (n_items,) or (n_items, n_classes)
        Probabilities, margins, ratings or verdicts.
    n : int
        The number of labels.
    method : {"auto", "random", "equal", "neyman"}, default="auto"
        ``"auto"`` leans toward uncertain and unusual scores, but allows for the scores being
        wrong. ``"random"`` ignores the scores. ``"equal"`` takes the same number from each
        tenth of the score range, or from each predicted class if there are more than two.
        ``"neyman"`` is optimal for calibrated probabilities, and can be far worse than random
        for others.
    n_strata : int, optional
        The most score bands to use, for each predicted class if there are more than two.
    groups : array-like of shape (n_items,), optional
        Groups, such as platforms or weeks, to spread the labels over.
    group_balance : float, default=0.5
        The part of the budget that is split equally between groups. The rest goes where it
        helps the overall share most.
    exposure : array-like of shape (n_items,), optional
        Weights such as views. Items are picked about in proportion to them.
    random_state : int, Generator or RandomState, optional
        Seed of the draw.

    Returns
    -------
    CalibrationSample
        With ``groups`` or ``exposure``, its ``sample_weight`` must be passed to ``fit``.

    Examples
    --------
    >>> scores = np.repeat([0.05, 0.55, 0.95], [5, 500, 500])
    >>> picked = select_calibration_sample(scores, 305, method="equal", random_state=0)
    >>> np.bincount(picked.strata)
    array([  5, 150, 150])
    >>> round(picked.sample_weight.sum())
    1005
    """
    n = check_integer(n, "n", 1)
    scores, group, exposure = check_base(base_scores, groups, exposure)
    check_budget(n, len(scores), "items in base_scores")
    design, rate = make_design(scores, n, method, n_strata, group, group_balance, exposure)
    return draw_wave(design, rate, n, check_rng(random_state))


def check_budget(n: int, n_available: int, what: str) -> None:
    """Refuse a budget above the number of items."""
    if n > n_available:
        raise ValueError(
            f"n is {n:,}, but there are only {n_available:,} {what}. Ask for no more than that."
        )


def check_base(
    base_scores: Any, groups: Any, exposure: Any
) -> tuple[Array, Array | None, Array | None]:
    """Return the scores in their own precision, group codes from 0, and exposure."""
    check_same_index(base_scores=base_scores, groups=groups, exposure=exposure)
    scores = as_scores(base_scores, "base_scores")
    if len(scores) == 0:
        raise ValueError("base_scores is empty. Pass at least one item.")
    check_finite(scores, "base_scores")
    if groups is not None:
        groups = encode_groups(groups, len(scores))[1]
    if exposure is not None:
        exposure = check_weights(exposure, len(scores), "exposure")
        if not exposure.any():
            raise ValueError("exposure is zero for every item. Pass weights such as views.")
    return scores, groups, exposure


def make_design(
    scores: Array,
    n: int,
    method: str,
    n_strata: int | None,
    group: Array | None,
    group_balance: float,
    exposure: Array | None,
) -> tuple[Design, Array]:
    """Return the strata, and each one's sampling rate up to a common factor."""
    check_option(method, "method", RATES)
    if not isinstance(group_balance, Real) or not 0 <= group_balance <= 1:
        raise ValueError(f"group_balance must be a number from 0 to 1, got {group_balance!r}.")
    if n_strata is None and method == "auto":
        n_strata = affordable_bands(scores, n)
    elif n_strata is None:
        n_strata = 1 if method == "equal" and count_predicted_classes(scores) > 1 else 10
    n_strata = check_integer(n_strata, "n_strata", 1, MAX_STRATA)
    if method == "random":
        bands = band_scores(np.zeros(len(scores)), 1, adaptive=False)
    else:
        bands = band_scores(scores, n_strata, adaptive=method == "auto")
    strata = cross(bands, group, exposure)
    untouched = np.zeros(len(strata.size))
    design = Design(strata, float(group_balance), untouched, untouched > 0)
    return design, RATES[method](bands, strata)
