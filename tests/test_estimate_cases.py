"""Awkward samples and targets, on every technique that each applies to."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest

import skquant as sq

PUBLIC = [getattr(sq, name) for name in sq.__all__ if name != "BaseQuantifier"]
TECHNIQUES = [c for c in PUBLIC if isinstance(c, type) and issubclass(c, sq.BaseQuantifier)]
DENSITY = [c for c in TECHNIQUES if c.assumption == sq.MaximumLikelihood.assumption]
CURVE = [sq.CalibratedCount, sq.LearnedShift]
PRECISE = {"n_resamples": 5000, "random_state": 0}
NOISE = np.random.default_rng(0).random(20_000)


def bounds(result):
    return np.array([result.low[..., 1], result.high[..., 1]])


def width(result):
    return np.ptp(bounds(result), axis=0)


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_an_inverted_classifier_gives_the_upright_ones_share(technique, draw):
    (scores, labels), (target, _) = draw(1000, [0.7, 0.3], 0), draw(2000, [0.4, 0.6], 1)
    upright = technique().fit(scores, labels).predict_prevalence(target)
    inverted = technique().fit(1 - scores, labels).predict_prevalence(1 - target)
    assert_allclose(inverted, upright, atol=0.005)


@pytest.mark.parametrize("technique", DENSITY)
def test_a_raw_solution_outside_the_simplex(technique):
    confusion = np.array([[6, 2, 2], [2, 6, 2], [2, 2, 6]])
    scores = np.eye(3)[np.tile(np.arange(3), 3).repeat(100 * confusion.ravel())]
    target = np.eye(3).repeat(np.round(100 * confusion @ [0.7, 0.5, -0.2]).astype(int), axis=0)
    result = technique().fit(scores, np.arange(3).repeat(1000)).predict_interval(target, **PRECISE)
    first = np.linspace(0.5, 0.7, 2001)
    mixed, seen = np.c_[first, 1 - first, 0 * first] @ confusion / 10, target.mean(axis=0)
    loss = ((mixed - seen) ** 2).sum(axis=1)
    if technique is sq.MaximumLikelihood:
        loss = -np.log(mixed) @ seen
    elif technique is sq.MixtureModel:  # each column's Hellinger distance
        loss = np.hypot(mixed**0.5 - seen**0.5, (1 - mixed) ** 0.5 - (1 - seen) ** 0.5).sum(axis=1)
    found, clipped = np.interp([result.prevalence[0], 0.7 / 1.2], first, loss - loss.min())
    assert found < 0.01 * clipped
    assert result.at_boundary.tolist() == [False, False, True]


@pytest.mark.parametrize("technique", CURVE + DENSITY)
def test_five_labels_give_a_very_wide_interval(technique):
    q = technique().fit([0, 1, 1, 1, 0], [0, 1, 0, 1, 0])
    low, high = bounds(q.predict_interval([1, 1, 1, 1, 0, 0, 0], random_state=0))
    assert 0 <= low < high - 0.6
    assert high <= 1


@pytest.mark.parametrize("technique", CURVE)
def test_no_positives_in_fifty_labels(technique):
    low, high = bounds(technique().fit(NOISE[:50], [0] * 50, NOISE).base_interval(**PRECISE))
    assert low == 0
    assert 0.05 < high < 0.08


@pytest.mark.parametrize("technique", CURVE + DENSITY)
@pytest.mark.parametrize(("n_positive", "n_labels", "slack"), [(2, 199, 0.005), (78, 250, 0.01)])
def test_useless_scores_give_the_interval_of_the_labels(technique, n_positive, n_labels, slack):
    q = technique().fit(NOISE[:n_labels], np.arange(n_labels) < n_positive, NOISE)
    found = bounds(q.base_interval(**PRECISE))
    assert found[0] > 0
    assert_allclose(found, binomtest(n_positive, n_labels).proportion_ci(), atol=slack)


@pytest.mark.parametrize("technique", CURVE + DENSITY)
def test_every_base_item_labeled(technique, draw):
    scores, labels = draw(300, [0.7, 0.3], 0)
    q = technique().fit(scores, labels, scores[::-1])
    assert q.base_prevalence_[1] == pytest.approx(labels.mean())


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize("scope", ["population", None])
def test_more_confidence_is_wider_on_every_path(technique, scope, draw):
    (base, labels), (target, _) = draw(2000, [0.7, 0.3], 0), draw(1000, [0.5, 0.5], 1)
    q = technique().fit(base[:300], labels[:300], base)

    def widths(level):
        options = {"confidence_level": level, "scope": scope, "random_state": 0}
        groups = sq.estimate_by_group(q, target, np.arange(1000) % 2, **options)
        results = [q.base_interval(**options), groups, groups.difference(0, 1)]
        results += [q.predict_interval(target, simultaneous=s, **options) for s in (False, True)]
        return np.hstack([width(result) for result in results])

    assert (widths(0.99) > widths(0.8)).all()


@pytest.mark.parametrize("technique", CURVE + DENSITY)
def test_ten_copies_with_cluster_ids_are_worth_one(technique, draw):
    (scores, labels), (target, _) = draw(50, [0.5, 0.5], 0), draw(2000, [0.4, 0.6], 1)
    once = technique().fit(scores, labels)
    copied = technique().fit(scores.repeat(10), labels.repeat(10), clusters=scores.repeat(10))
    for interval in (
        lambda q: q.base_interval(**PRECISE),
        lambda q: q.predict_interval(target, **PRECISE),
    ):
        expected = interval(once)
        # Taking the copies for independent labels would move each bound by a third of the width.
        assert_allclose(bounds(interval(copied)), bounds(expected), atol=0.1 * width(expected))


@pytest.mark.parametrize("technique", [sq.CalibratedCount, *DENSITY])
def test_two_periods_share_their_calibration_error(technique, draw):
    q, (target, _) = technique().fit(*draw(300, [0.7, 0.3], 0)), draw(100_000, [0.7, 0.3], 1)
    result = sq.estimate_by_group(q, target, np.arange(100_000) % 2, random_state=0)
    assert 4 * width(result.difference(0, 1)) < np.hypot(*width(result))


@pytest.mark.parametrize("technique", CURVE + DENSITY)
def test_four_distinct_scores_with_strata_whose_labels_agree(technique):
    base = np.repeat([0, 0.35, 0.65, 1], [3000, 40, 900, 60])
    labels = NOISE[:4000] < base
    picked = sq.select_calibration_sample(base, 600, random_state=0).indices
    q = technique().fit(base[picked], labels[picked], base)
    for result in (q.base_interval(**PRECISE), q.predict_interval(base, **PRECISE)):
        assert result.low[1] < labels.mean() < result.high[1]
        assert result.prevalence[1] == pytest.approx(labels.mean(), abs=0.02)
