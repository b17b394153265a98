"""The robustness check of Wu and Resnick (2024): do two classifiers give the same share?"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skquant._typing import Array, Seed
from skquant._validation import check_between, check_same_index, draw_entropy
from skquant._wrappers import unwrap
from skquant.diagnostics._compare import AssumptionComparison
from skquant.diagnostics._results import (
    ASSUMPTIONS,
    TestOfBoth,
    combine,
    format_p,
    renaming,
    two_sided,
)
from skquant.diagnostics._siblings import estimate_both, own_p_value, score_once, siblings, twice
from skquant.intervals._bounds import Request
from skquant.techniques import CalibratedCount

# The replicates reweight the labels but refit neither curve. Once the error that the classifiers
# share has canceled, what that leaves out is a visible part of the rest.
_REFITTING = 1.1


@dataclass(frozen=True, eq=False, repr=False)
class TwoClassifierCheck(TestOfBoth):
    """The result of :func:`check_two_classifiers`.

    Attributes
    ----------
    first, second : AssumptionComparison
        Each classifier's estimates.
    gaps : dict
        For "curve" and "densities": the mean absolute difference between the two estimates.
    p_values : dict
        For each assumption: the p-value of the classifiers' agreement.
    plausible : tuple of str
        The assumptions under which they agree.
    passed, p_value
        For the technique's own assumption, or the better one if it makes neither.
    """

    first: AssumptionComparison
    second: AssumptionComparison
    gaps: dict[str, float]

    def _lines(self) -> list[str]:
        verdict = {
            0: "The two classifiers disagree under both assumptions. Label some of the target.",
            2: "The check cannot choose: under neither assumption do the two classifiers differ "
            "by more than chance.",
        }.get(len(self.plausible))
        lines = [
            verdict
            or f"The check favors the assumption of {'a ' * ('curve' in self.plausible)}"
            f"{ASSUMPTIONS[self.plausible[0]]}: only under it could the two classifiers agree."
        ]
        for name, gap in self.gaps.items():
            found = f"they differ by {100 * gap:.1f} points ({format_p(self.p_values[name])})"
            found = "a classifier does not tell the classes apart" if np.isnan(gap) else found
            lines.append(f"{ASSUMPTIONS[name].capitalize()}: {found}.")
        return lines


def check_two_classifiers(
    q: Any,
    target_scores: Any,
    other_scores: Any,
    other_target_scores: Any,
    other_base_scores: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    base_weight: Any = None,
    alpha: float = 0.05,
    n_resamples: int = 1000,
    random_state: Seed = None,
) -> TwoClassifierCheck:
    """See under which assumption a second classifier gives the same shares as the first.

    The second classifier is calibrated on ``q``'s labels. They were chosen by the first one's
    scores, so they are given the weights that ``q`` found for them.

    Parameters
    ----------
    q : fitted technique, pipeline or search
    target_scores : array-like, iterator of chunks, ScoreCounts or Dask collection
    other_scores : array-like of shape (n_labels,) or (n_labels, n_classes)
        The second classifier's scores for the labeled items, in the order that ``fit`` saw.
    other_target_scores, other_base_scores
        Its scores for the same target and, to narrow the intervals, for the same base.
    groups : optional
        As in ``estimate_by_group``. The classifiers must then agree in every group.
    sample_weight, base_weight : array-like, optional
        The exposure of the target's items and of the base's.
    alpha : float, default=0.05
    n_resamples, random_state
        As in ``predict_interval``.

    Examples
    --------
    >>> import numpy as np, skquant as sq
    >>> rng = np.random.default_rng(1)
    >>> labels, truth = rng.random(2000) < 0.2, rng.random(20_000) < 0.6
    >>> strong, weak = ([rng.normal(gap * y) for y in (labels, truth)] for gap in (3, 1))
    >>> q = sq.MaximumLikelihood().fit(strong[0], labels)
    >>> check_two_classifiers(q, strong[1], *weak, random_state=0).plausible
    ('densities',)
    """
    alpha = check_between(alpha, "alpha", 0, 1)
    Request(n_resamples=n_resamples)
    check_same_index(target_scores=target_scores, groups=groups, sample_weight=sample_weight)
    technique, items = unwrap(q, target_scores)
    calibrated = technique._calibrated
    if len(other_scores) != calibrated.n_labels:
        raise ValueError(
            f"other_scores has length {len(other_scores)}, but q has {calibrated.n_labels} "
            "labels. Pass the second classifier's scores for the labeled items."
        )
    base = calibrated.base
    has_exposure = base is not None and base.sizes[0] != base.sizes[1]
    if has_exposure and other_base_scores is not None and base_weight is None:
        raise ValueError("q was fitted with base_weight. Pass the same base_weight here.")
    # One seed reweights the labels alike for both, so the error that they share cancels.
    estimate = partial(
        estimate_both,
        scope="batch",
        n_resamples=n_resamples,
        random_state=draw_entropy(random_state),
    )
    (keys, other_keys), (weights, other_weights) = twice(groups), twice(sample_weight)
    with renaming(**{name: f"other_{name}" for name in ("scores", "base_scores", "target_scores")}):
        other = CalibratedCount().fit(
            *(other_scores, technique.classes_[calibrated.labels.codes], other_base_scores),
            sample_weight=calibrated.weights
            if base_weight is None
            else calibrated.selection_weights,
            base_weight=base_weight,
            exposure=None if base_weight is None else calibrated.design.exposure,
            clusters=calibrated.design.clusters,
        )
        second = estimate(siblings(other), other_target_scores, other_keys, other_weights)
    first = estimate(*score_once(technique, items), keys, weights)
    if not np.array_equal(first["curve"].n_items, second["curve"].n_items):
        raise ValueError(
            "target_scores and other_target_scores differ in their numbers of items. Score the "
            "same items with both classifiers."
        )
    p_values, gaps = dict.fromkeys(ASSUMPTIONS, 1.0), dict.fromkeys(ASSUMPTIONS, np.nan)
    for name in ASSUMPTIONS:
        if first[name] is not None and second[name] is not None:
            gaps[name] = float(np.abs(first[name].prevalence - second[name].prevalence).mean())
            ours, theirs = (each[name]._unwidened().replicates for each in (first, second))
            p_values[name] = _p_of_no_difference(ours - theirs)
    both = AssumptionComparison(**first), AssumptionComparison(**second)
    return TwoClassifierCheck(own_p_value(technique, p_values), alpha, p_values, *both, gaps)


def _p_of_no_difference(replicates: Array) -> float:
    """From the spread on the side toward zero, as a normal tail that reaches past the draws."""
    if replicates.shape[-1] == 2:
        replicates = replicates[..., 1]
    low, middle, high = np.quantile(replicates, [0.025, 0.5, 0.975], axis=0)
    spread = np.where(middle > 0, middle - low, high - middle) * _REFITTING / 1.96
    return combine(two_sided(middle / np.maximum(spread, 1e-6)))
