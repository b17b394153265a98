"""False alarms and power over seeded repeats: a small version of benchmarks/diagnostics.py."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

import skquant as sq
from skquant import diagnostics

RUNS = 60
# More alarms than this have a chance under 1% at a true rate of 5%.
MOST_ALARMS = binom.isf(0.01, RUNS, 0.05)


def items(rng, n_items, share):
    """Two independent classifiers' scores, and the labels."""
    scores, labels = sq.datasets.make_intrinsic(n_items, share, positive=(5, 3), random_state=rng)
    return scores, rng.normal(4 * labels), labels


def fit(rng, scores, labels, method, n_labels=400):
    rows = sq.select_calibration_sample(scores, n_labels, method=method, random_state=rng).indices
    return sq.MaximumLikelihood().fit(scores[rows], labels[rows], scores), rows


@pytest.mark.parametrize(("method", "n_target"), [("random", 600), ("equal", 30_000)])
def test_few_false_alarms_and_few_misses_under_label_shift(method, n_target):
    rng, alarms, misses = np.random.default_rng(0), [], []
    periods = np.arange(n_target) * 12 // n_target
    for _ in range(RUNS):
        base, other_base, labels = items(rng, 5000, 0.2)
        target, other, truth = items(rng, n_target, 0.6)
        q, rows = fit(rng, base, labels, method)
        options = {"n_resamples": 200, "random_state": rng}
        second = diagnostics.check_second_sample(q, target[:300], truth[:300], target, **options)
        two = diagnostics.check_two_classifiers(
            q, target, other_base[rows], other, other_base, **options
        )
        change = diagnostics.detect_classifier_change(q, target, periods)
        alarms.append(
            [not r.passed for r in (diagnostics.check_fit(q, target), second, two, change)]
        )
        halved = diagnostics.check_fit(q, target / 2)
        misses.append([halved.passed, "curve" in second.plausible, "curve" in two.plausible])
    assert np.sum(alarms, axis=0).max() <= MOST_ALARMS
    assert np.mean(misses, axis=0).max() <= 0.1


def test_the_papers_extrinsic_weak_case_fails_the_fit_check_but_keeps_its_curve():
    rng, caught, alarms = np.random.default_rng(1), 0, 0
    for _ in range(RUNS):
        data = sq.datasets.make_scenario("extrinsic-weak", n_target=5000, random_state=rng)
        q, _ = fit(rng, data.base_scores, data.base_labels, "equal", 1000)
        caught += not diagnostics.check_fit(q, data.target_scores).passed
        sample = data.target_scores[:400], data.target_labels[:400]
        second = diagnostics.check_second_sample(q, *sample, n_resamples=20, random_state=rng)
        alarms += "curve" not in second.plausible
    assert caught >= 0.9 * RUNS
    assert alarms <= MOST_ALARMS


def test_uneven_exposure_raises_few_false_alarms():
    rng, alarms = np.random.default_rng(2), []
    for _ in range(RUNS):
        (base, _, labels), (target, _, _) = items(rng, 5000, 0.2), items(rng, 5000, 0.5)
        q, views = fit(rng, base, labels, "auto")[0], rng.lognormal(0, 2, 5000)
        change = diagnostics.detect_classifier_change(
            q, target, np.arange(5000) // 250, sample_weight=views
        )
        alarms.append(
            [not diagnostics.check_fit(q, target, sample_weight=views).passed, not change.passed]
        )
    assert np.sum(alarms, axis=0).max() <= MOST_ALARMS


def test_many_classes_sampled_by_class_and_score_raise_few_false_alarms():
    rng, alarms, misses = np.random.default_rng(3), 0, 0

    def sample(shares, separation=(1.0, 2.5, 4.0)):
        """The classes differ in how sure the classifier is, so their strata differ in size."""
        labels = rng.choice(3, 10_000, p=shares)
        scores = softmax(rng.normal(np.eye(3)[labels] * separation), axis=1)
        rows = sq.select_calibration_sample(scores, 1500, method="equal", random_state=rng).indices
        return scores[rows], labels[rows], scores

    for _ in range(RUNS // 3):
        q = sq.MaximumLikelihood().fit(*sample([0.6, 0.3, 0.1]))
        shifted, changed = sample([0.1, 0.3, 0.6]), sample([0.1, 0.3, 0.6], separation=2.5)
        alarms += not diagnostics.check_second_sample(q, *shifted, n_resamples=20).passed
        misses += diagnostics.check_second_sample(q, *changed, n_resamples=20).passed
    assert alarms <= binom.isf(0.01, RUNS // 3, 0.05)
    assert misses == 0
