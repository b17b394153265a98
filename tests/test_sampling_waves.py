"""Later waves, and the planner."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit, softmax

from skquant import CalibratedCount
from skquant.sampling import extend_calibration_sample as extend
from skquant.sampling import plan_sample_size as plan
from skquant.sampling import select_calibration_sample as select

RNG = np.random.default_rng(0)
SCORES = RNG.uniform(size=20_000)
# Miscalibrated: labels are certain below 0.7, and a coin toss above it.
LABELS = (SCORES > 0.7) & (RNG.uniform(size=20_000) < 0.5)
ROWS = softmax(3 * RNG.normal(size=(20_000, 4)), axis=1)
CLASSES = (ROWS.cumsum(axis=1) < RNG.uniform(size=(20_000, 1))).sum(axis=1)
VIEWS = RNG.lognormal(size=20_000)


def two_waves(scores, labels, n_first, n_second, seed=0, **options):
    first = select(scores, n_first, random_state=seed, **options)
    return first, extend(first, labels[first.indices], scores, n_second, random_state=seed)


@pytest.mark.parametrize("method", ["auto", "random", "equal", "neyman"])
def test_second_wave_keeps_the_first_and_goes_where_labels_vary(method):
    first, both = two_waves(SCORES, LABELS, 300, 600, method=method)
    assert_array_equal(both.indices, np.r_[first.indices, both.new_indices])
    assert len(set(both.indices)) == 900
    assert_array_equal(both.wave, np.repeat([1, 2], [300, 600]))
    assert np.mean(SCORES[both.new_indices] > 0.7) > 0.55
    assert both.sample_weight.sum() == pytest.approx(len(SCORES))
    assert both.sample_weight @ SCORES[both.indices] == pytest.approx(SCORES.sum(), rel=0.01)


@pytest.mark.parametrize("scores", [1 - SCORES, 1e8 * logit(SCORES)], ids=["inverted", "margins"])
def test_second_wave_needs_no_probabilities_or_class_names(scores):
    _, both = two_waves(scores, np.where(LABELS, "abusive", "fine"), 300, 600)
    assert np.mean(SCORES[both.new_indices] > 0.7) > 0.5


def test_second_wave_with_many_classes_goes_where_predictions_are_wrong():
    predicted = ROWS.argmax(axis=1)
    labels = np.where((predicted == 2) & (ROWS.max(axis=1) < 0.6) & (SCORES < 0.5), 0, predicted)
    _, both = two_waves(ROWS, labels, 600, 900)
    unsure = ROWS.max(axis=1) < 0.6
    assert unsure[both.new_indices].mean() > 2 * unsure.mean()


def test_labels_that_all_agree_leave_every_stratum_in_play():
    _, both = two_waves(SCORES, np.zeros(len(SCORES)), 200, 400)
    sizes = np.bincount(both.strata, both.sample_weight)
    assert sizes.sum() == pytest.approx(len(SCORES))
    assert np.all(np.bincount(both.strata) >= np.floor(0.7 * sizes * 600 / len(SCORES)))


def test_second_wave_keeps_the_balance_between_groups():
    groups = np.repeat([0, 1], [19_000, 1000])
    _, both = two_waves(SCORES, LABELS, 200, 400, groups=groups, group_balance=1)
    assert_allclose(np.bincount(groups[both.indices]), 300, atol=1)


@pytest.mark.parametrize("n_groups", [1, 300, 2000], ids=["one", "many", "one for each item"])
def test_combined_weights_give_the_true_total(n_groups):
    scores, labels, groups = SCORES[:2000], LABELS[:2000], np.arange(2000) % n_groups
    totals = []
    for seed in range(150):
        _, both = two_waves(scores, labels, 100, 200, seed, groups=groups)
        totals.append(both.sample_weight @ labels[both.indices])
    assert abs(np.mean(totals) - labels.sum()) < 3 * np.std(totals) / 150**0.5


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 40), min_size=2, max_size=4), st.integers(1, 30), st.booleans())
def test_waves_can_use_up_the_base(sizes, n_groups, has_views):
    n_items = sum(sizes)
    scores, views = SCORES[:n_items], VIEWS[:n_items] if has_views else None
    groups = np.arange(n_items) % n_groups
    sample = select(scores, sizes[0], groups=groups, exposure=views, random_state=0)
    for n in sizes[1:]:
        sample = extend(sample, LABELS[sample.indices], scores, n, random_state=0)
        assert len(sample.new_indices) == n
    assert sorted(sample.indices) == list(range(n_items))
    assert_allclose(sample.sample_weight, 1)


def test_second_wave_refuses_bad_input():
    scores, labels = pd.Series(SCORES[:100]), pd.Series(LABELS[:100])
    first = select(scores, 30, random_state=0)
    known = labels.iloc[first.indices]
    for arguments, message in [
        ((known, scores, 71), "only 70 unlabeled items"),
        ((known[:20], scores, 5), "labels has length 20"),
        ((known, scores[:99], 5), "base_scores has length 99"),
        ((known.sort_index(), scores, 5), "same index in different orders"),
    ]:
        with pytest.raises(ValueError, match=message):
            extend(first, *arguments)
    with pytest.raises(TypeError, match="result of select_calibration_sample"):
        extend(first.indices, known, scores, 5)


@pytest.mark.parametrize(("level", "z"), [(0.95, 1.96), (0.8, 1.2816)])
def test_plan_matches_the_survey_formula_with_a_finite_base(level, z):
    unlimited = (z / 0.03) ** 2
    planned = plan(np.full(5000, 0.5), 0.03, confidence_level=level, scope="batch")
    assert planned.n == pytest.approx(unlimited / (1 + unlimited / 5000), rel=0.01)
    assert planned.n_at_most == planned.n
    assert f"{planned.n:,} labels" in str(planned)


@pytest.mark.parametrize("scope", [None, "batch"])
@pytest.mark.parametrize(
    ("scores", "labels", "has_pilot", "views"),
    [
        (SCORES, LABELS, True, None),
        (1e8 * logit(SCORES), LABELS, True, None),
        (SCORES, LABELS, True, VIEWS),
        (SCORES, np.random.default_rng(1).uniform(size=20_000) < SCORES, False, None),
        (ROWS, CLASSES, True, None),
    ],
    ids=["pilot", "margins", "views", "no pilot", "four classes"],
)
def test_planned_labels_give_the_wanted_width(scores, labels, has_pilot, views, scope):
    first = select(scores, 400, random_state=0).indices
    pilot = {"pilot_scores": scores[first], "pilot_labels": labels[first]} if has_pilot else {}
    n = plan(scores, 0.05, scope=scope, exposure=views, **pilot).n
    widths = []
    for seed in range(5):
        picked = select(scores, n, exposure=views, random_state=seed)
        rows = picked.indices
        weights = {} if views is None else {"base_weight": views, "exposure": views[rows]}
        quantifier = CalibratedCount().fit(
            scores[rows], labels[rows], scores, sample_weight=picked.sample_weight, **weights
        )
        interval = quantifier.base_interval(scope=scope, random_state=seed)
        widths.append(np.max(interval.high - interval.low))
    assert np.mean(widths) == pytest.approx(0.05, rel=0.15)


def test_pilot_without_positives_still_asks_for_labels():
    # With no positives in n labels, the upper bound is about 3 / n.
    planned = plan(SCORES, 0.01, pilot_scores=SCORES[:100], pilot_labels=["fine"] * 100)
    assert 300 < planned.n < 2000 < planned.n_at_most


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 5}, "width must be a number between 0 and 1"),
        ({"width": 0.001}, "labeling all 20,000 items would give 0.01"),
        ({"scope": "all"}, "scope must be one of"),
        ({"pilot_labels": [0, 1]}, "Pass both"),
        ({"pilot_scores": [0.1, np.nan], "pilot_labels": [0, 1]}, "pilot_scores has 1 NaN"),
        ({"pilot_scores": [0.1, 0.2], "pilot_labels": [0]}, "pilot_labels has length 1"),
        ({"pilot_scores": ROWS[:9], "pilot_labels": CLASSES[:9]}, "base_scores has 1 score col"),
    ],
)
def test_planner_refuses_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        plan(**{"base_scores": SCORES, "width": 0.05} | arguments)
