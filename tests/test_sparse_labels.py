"""Labeled samples that lack a class, or come as a table of counts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta

import skquant as sq

MATCHING = [sq.MixtureModel, sq.MedianSweep, sq.AdjustedCount, sq.ProbabilisticAdjustedCount]
TECHNIQUES = [sq.MaximumLikelihood(), sq.MaximumLikelihood("kde"), *(make() for make in MATCHING)]
NAMES = np.array(["ant", "bee", "cat", "dog"])


@pytest.fixture(scope="module")
def sample(draw):
    """The last of four classes is in the base, but has no label."""
    base, labels = draw(10_000, [0.5, 0.3, 0.198, 0.002], 0, 2.5)
    rows = np.flatnonzero(labels < 3)[:400]
    return base[rows], labels[rows], base


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.LearnedShift])
def test_the_base_share_of_a_class_without_labels_has_a_bound(make, sample):
    result = make().fit(*sample).base_interval(random_state=0)
    assert_allclose(result.prevalence, [0.5, 0.3, 0.198, 0.002], atol=0.04)
    assert result.low[3] < 0.002 < result.high[3] < 0.02


@pytest.mark.parametrize("technique", TECHNIQUES, ids=str)
@pytest.mark.parametrize("has_base", [False, True])
@pytest.mark.parametrize("share", [0.002, 0.15])
def test_stable_densities_with_a_class_without_labels(technique, has_base, share, sample, draw):
    shares = np.array([0.2, 0.3, 0.5 - share, share])
    q = technique.fit(*sample[: 2 + has_base])
    result = q.predict_interval(draw(5000, shares, 1, 2.5)[0], random_state=0, simultaneous=True)
    assert np.all((result.low <= shares) & (shares <= result.high))
    assert result.high[3] < 0.2 + 5 * share


def test_a_curve_fitted_by_column_knows_nothing_of_that_class(sample):
    with pytest.raises(sq.NotIdentifiableError, match="no item of class 3"):
        sq.MaximumLikelihood(calibration="isotonic").fit(*sample)


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 0, 1, 2], [0, 3, 1, 2]])
@pytest.mark.parametrize("first", [0, 1])
def test_numbered_classes_keep_their_columns(order, first, sample):
    scores, labels = sample[0][:, order], np.argsort(order)[sample[1]] + first
    q = sq.CalibratedCount().fit(scores, labels)
    assert q.classes_.tolist() == [*range(first, first + 4)]
    assert q.base_prevalence_.argmin() == order.index(3)


@pytest.mark.parametrize(
    "declare",
    [
        lambda words: pd.Categorical(words, NAMES[::-1]),
        lambda words: pd.Series(pd.Categorical(words, NAMES)),
        lambda words: pl.Series(words, dtype=pl.Enum(NAMES)),
    ],
)
def test_declared_categories_name_the_class(declare, sample):
    scores, labels, base = sample
    q = sq.CalibratedCount().fit(scores, declare(NAMES[labels]), base)
    assert q.classes_.tolist() == NAMES.tolist()
    assert_allclose(q.base_prevalence_, sq.CalibratedCount().fit(*sample).base_prevalence_)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("calibration", ["auto", "temperature", "isotonic"])
def test_labels_of_one_declared_category(n_classes, calibration, draw):
    scores, _ = draw(60, np.eye(n_classes)[1], 0, 3)
    labels = pd.Categorical(["bee"] * 60, NAMES[:n_classes])
    result = sq.CalibratedCount(calibration).fit(scores, labels).base_interval(random_state=0)
    # The mid-p bound for 60 of 60 is that of an exact interval with twice the tail.
    assert 0.85 < result.low[1] < beta.ppf(0.05, 60, 1) + 0.015
    assert n_classes > 2 or result.low[1] > beta.ppf(0.025, 60, 1) - 0.015


@pytest.mark.parametrize("make", [sq.AdjustedCount, sq.CalibratedCount, sq.LearnedShift])
def test_a_table_of_counts_is_its_rows(make):
    scores, labels, counts = [1, 0, 1, 0, 0.5], ["y", "y", "n", "n", "n"], [90, 10, 5, 95, 0]
    weights, target = [1, 1, 3, 3, 3], np.arange(1000) < 200
    counted = make().fit(sq.ScoreCounts(scores, counts), labels, sample_weight=weights)
    scores, labels, weights = (np.repeat(each, counts) for each in (scores, labels, weights))
    listed = make().fit(scores, labels, sample_weight=weights)
    found, expected = (q.predict_interval(target, random_state=0) for q in (counted, listed))
    assert_allclose([found.low, found.high], [expected.low, expected.high])
    assert found.n_labels == 200


def test_counts_by_group():
    table = sq.ScoreCounts([1, 0, 1, 0] * 3, [45, 5, 5, 45, 10, 5, 5, 80, 80, 5, 5, 10])
    sites = np.repeat(["a", "b", "c"], 4)
    q = sq.LearnedShift().fit(table, [1, 1, 0, 0] * 3, sample_groups=sites)
    found = sq.estimate_by_group(q, table, sites, n_resamples=0).prevalence[:, 1]
    assert_allclose(found, [0.5, 0.15, 0.85], atol=0.03)


@pytest.mark.parametrize(
    ("counts", "message"),
    [([1.5, 2], "fractional"), ([1, -2], "negative"), ([1], "length 1"), ([1e9, 1], "limit")],
)
def test_bad_counts_are_refused(counts, message):
    with pytest.raises(ValueError, match=message):
        sq.CalibratedCount().fit(sq.ScoreCounts([0, 1], counts), [0, 1])


def test_verdicts_with_several_classes_that_have_no_label():
    """Those classes look the same, so the likelihood is flat between them."""
    cells = np.arange(4, 16).repeat([1, 1, 0, 0, 28, 25, 22, 35, 81, 65, 76, 74])
    labels = np.array([2, 2, 3, 3, 2, 3, 3, 2])
    keys = {"sample_groups": [0, 1, 1, 0, 0, 3, 2, 2], "base_groups": cells % 4}
    q = sq.LearnedShift().fit(np.eye(5)[labels], labels, np.eye(5)[cells // 4], **keys)
    assert_allclose(q.base_prevalence_, np.bincount(cells // 4, minlength=5) / 408, atol=0.15)
