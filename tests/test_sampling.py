"""The first wave: which items are picked, and with what weights."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

from skquant.sampling import select_calibration_sample as select

METHODS = ["auto", "random", "equal", "neyman"]
SKEWED = np.random.default_rng(0).beta(0.6, 4, 20_000)


@pytest.mark.parametrize("method", METHODS)
def test_tiny_stratum_does_not_shrink_the_sample(method):
    scores = np.repeat([0.05, 0.55, 0.95], [5, 500, 500])
    picked = select(scores, 300, method=method, random_state=0)
    assert len(picked) == len(set(picked.indices)) == 300
    assert picked.sample_weight.sum() == pytest.approx(1005)


@pytest.mark.parametrize("method", ["auto", "equal", "neyman"])
@pytest.mark.parametrize("values", [[0, 1 / 3, 2 / 3, 1], [0, 1], [0.02, 0.98], [0.4], [0.0]])
def test_each_of_a_few_distinct_scores_is_drawn_from(method, values):
    scores = np.repeat(values, [3000, 40, 900, 3][: len(values)])
    picked = select(scores, 100, method=method, random_state=0)
    assert set(scores[picked.indices]) == set(values)
    for value in values:
        weights = picked.sample_weight[scores[picked.indices] == value]
        assert_allclose(weights, np.sum(scores == value) / len(weights))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_takes_the_same_count_from_each_decile(dtype):
    hundredths = np.repeat(np.arange(101), 30)
    picked = select((hundredths / 100).astype(dtype), 200, method="equal", random_state=0)
    assert_array_equal(picked.strata, np.minimum(hundredths[picked.indices] // 10, 9))
    assert_array_equal(np.bincount(picked.strata), 20)


def test_equal_redistributes_what_small_deciles_cannot_take():
    scores = np.repeat([0.05, 0.25, 0.55, 0.95], [10, 80, 1000, 5000])
    picked = select(scores, 300, method="equal", random_state=0)
    assert_array_equal(np.bincount(picked.strata), [10, 80, 105, 105])


def test_neyman_matches_the_textbook_allocation():
    # Sizes times standard deviations are 6000 * 0.3 and 2000 * 0.5.
    picked = select(np.repeat([0.1, 0.5], [6000, 2000]), 280, method="neyman", random_state=0)
    assert_array_equal(np.bincount(picked.strata), [180, 100])


def test_neyman_labels_bands_whose_scores_are_certain():
    picked = select(np.repeat([0.0, 0.5, 1.0], 3000), 500, method="neyman", random_state=0)
    # The deviations are 0.0705, 0.5 and 0.0705.
    assert_array_equal(np.bincount(picked.strata), [55, 390, 55])


def test_random_gives_equal_weights():
    assert_allclose(select(SKEWED, 400, method="random", random_state=0).sample_weight, 50)


@pytest.mark.parametrize(
    "scores",
    [
        SKEWED,
        1 - SKEWED,
        expit(20 * logit(SKEWED)),
        SKEWED**8,
        SKEWED > 0.7,
        np.ceil(5 * SKEWED).astype(int),
        logit(SKEWED) * 1e8,
        np.r_[SKEWED[2:], -1e300, 1e300],
    ],
    ids=["plain", "inverted", "sharp", "rare", "verdicts", "ratings", "margins", "outliers"],
)
def test_default_leaves_no_item_far_below_its_random_chance(scores):
    picked = select(scores, 2000, random_state=0)
    assert picked.sample_weight.sum() == pytest.approx(len(scores))
    assert picked.sample_weight.max() < 1.5 * len(scores) / 2000


def test_default_finds_a_handful_of_flagged_items():
    scores = np.zeros(500_000)
    scores[[7, 70_001, 400_003]] = 1
    assert scores[select(scores, 200, random_state=0).indices].sum() == 3


def test_default_beats_a_random_sample_on_calibrated_scores():
    picked = select(SKEWED, 500, random_state=0)
    scores = SKEWED[picked.indices]
    variance = np.sum(picked.sample_weight**2 * scores * (1 - scores)) / len(SKEWED) ** 2
    assert variance < 0.9 * np.mean(SKEWED * (1 - SKEWED)) / 500


@pytest.mark.parametrize(
    "convert",
    [list, pd.Series, pl.Series, lambda s: s[:, None], lambda s: np.c_[1 - s, s]],
    ids=["list", "pandas", "polars", "column", "two columns"],
)
def test_containers_agree(convert):
    expected = select(SKEWED, 100, random_state=0).indices
    assert_array_equal(select(convert(SKEWED), 100, random_state=0).indices, expected)


def test_scale_of_margins_changes_nothing():
    margins = logit(SKEWED)
    expected = select(margins, 300, random_state=0).indices
    assert_array_equal(select(margins * 1e8, 300, random_state=0).indices, expected)
    assert_array_equal(select(np.c_[-margins, margins], 300, random_state=0).indices, expected)


def test_seed_decides_the_draw_and_the_order_hides_the_scores():
    first, again, other = (select(SKEWED, 500, random_state=seed) for seed in (1, 1, 2))
    assert_array_equal(first.indices, again.indices)
    assert len(np.intersect1d(first.indices, other.indices)) < 100
    assert abs(np.corrcoef(first.strata, np.arange(500))[0, 1]) < 0.15


@pytest.mark.parametrize("n_classes", [3, 10, 100])
@pytest.mark.parametrize("method", ["auto", "equal", "neyman"])
def test_every_predicted_class_is_drawn_from(n_classes, method):
    rng = np.random.default_rng(0)
    predicted = np.r_[np.zeros(5000, int), np.repeat(np.arange(n_classes), 20)]
    scores = 0.4 * rng.dirichlet(np.ones(n_classes), len(predicted))
    scores[np.arange(len(scores)), predicted] += 0.6
    picked = select(scores, 10 * n_classes, method=method, random_state=0)
    counts = np.bincount(predicted[picked.indices], minlength=n_classes)
    assert counts.min() >= (10 if method == "equal" else 1)


@pytest.mark.parametrize(
    ("balance", "expected"), [(1, [100, 100, 100]), (0.5, [170, 74, 56]), (0, [240, 48, 12])]
)
def test_group_balance_splits_the_budget(balance, expected):
    groups = np.repeat(["a", "b", "c"], [16_000, 3200, 800])
    picked = select(SKEWED, 300, method="random", groups=groups, group_balance=balance)
    assert_array_equal(np.unique(groups[picked.indices], return_counts=True)[1], expected)


def test_small_group_is_labeled_whole_and_passes_on_the_rest():
    groups = np.repeat([5, -1, 9], [10, 9995, 9995])
    picked = select(SKEWED, 310, groups=groups, group_balance=1, random_state=0)
    assert_array_equal(np.unique(groups[picked.indices], return_counts=True)[1], [150, 10, 150])


def test_weights_invert_the_chances_when_strata_outnumber_labels():
    rng = np.random.default_rng(0)
    scores, groups, views = rng.random(40), rng.integers(6, size=40), rng.pareto(1.5, 40)
    views[:4] = 0
    weights = np.zeros((1000, 40))
    for row in weights:
        picked = select(scores, 12, groups=groups, exposure=views, random_state=rng)
        row[picked.indices] = picked.sample_weight
    # An item's weight, counted as 0 when it is not picked, must average 1.
    assert weights.any(axis=0).all()
    assert np.all(np.abs(weights.mean(axis=0) - 1) <= 4 * weights.std(axis=0) / 1000**0.5 + 1e-9)


def test_heavy_tailed_exposure_is_sampled_nearly_at_the_optimum():
    views = np.random.default_rng(0).pareto(1.1, len(SKEWED))
    picked = select(SKEWED, 500, exposure=views, random_state=0)
    assert set(np.argsort(views)[-5:]) <= set(picked.indices)
    spread = views * np.sqrt(SKEWED * (1 - SKEWED))
    weight = picked.sample_weight
    variance = np.sum(weight * (weight - 1) * spread[picked.indices] ** 2)
    # The optimum with replacement, with chances in proportion to ``spread``.
    assert variance < spread.sum() ** 2 / 500


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.data())
def test_any_budget_gives_that_many_distinct_items(data):
    scores = data.draw(st.lists(st.floats(-1e30, 1e30) | st.floats(0, 1), min_size=1, max_size=60))
    size = {"min_size": len(scores), "max_size": len(scores)}
    n = data.draw(st.integers(1, len(scores)))
    picked = select(
        scores,
        n,
        method=data.draw(st.sampled_from(METHODS[:3])),
        groups=data.draw(st.none() | st.lists(st.integers(0, 20), **size)),
        group_balance=data.draw(st.sampled_from([0, 0.5, 1])),
        exposure=data.draw(st.none() | st.lists(st.floats(0, 1e12), **size).filter(any)),
        random_state=0,
    )
    assert len(picked) == len(set(picked.indices)) == n
    assert np.all((picked.sample_weight >= 1 - 1e-9) & np.isfinite(picked.sample_weight))
    if n == len(scores):
        assert_allclose(picked.sample_weight, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 4}, "n is 4, but there are only 3 items"),
        ({"n": 0}, "n must be a whole number"),
        ({"n": 0.5}, "n must be a whole number"),
        ({"base_scores": []}, "base_scores is empty"),
        ({"base_scores": [0.1, np.nan, 0.3]}, "base_scores has 1 NaN.*position 1"),
        ({"base_scores": [1, 2, 5], "method": "neyman"}, "needs base_scores that are probab"),
        ({"method": "best"}, "method must be one of"),
        ({"n_strata": 10_000}, "n_strata must be .* limit"),
        ({"groups": ["a", "b"]}, "groups has length 2"),
        ({"groups": ["a", None, "b"]}, "groups has 1 missing"),
        ({"group_balance": 2}, "group_balance must be"),
        ({"exposure": [1, -1, 1]}, "exposure has 1 negative"),
        ({"exposure": [0, 0, 0]}, "exposure is zero for every item"),
        (
            {"base_scores": pd.Series([0.1, 0.5, 0.9]), "groups": pd.Series([1, 1, 2])[::-1]},
            "same index in different orders",
        ),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(**{"base_scores": [0.1, 0.5, 0.9], "n": 2} | arguments)
