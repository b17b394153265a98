"""Sentinels, outliers and heavy tails, none of which may set the scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import skquant as sq

TECHNIQUES = [
    sq.MaximumLikelihood(),
    sq.MaximumLikelihood("histogram"),
    sq.MaximumLikelihood("kde"),
    sq.MaximumLikelihood("beta"),
    sq.MaximumLikelihood(calibration="platt"),
    sq.MaximumLikelihood(calibration="bcts"),
    sq.AdjustedCount(),
    sq.ProbabilisticAdjustedCount(),
    sq.MixtureModel(),
    sq.MedianSweep(),
]
SHARES = {2: ([0.7, 0.3], [0.35, 0.65]), 3: ([0.5, 0.3, 0.2], [0.1, 0.3, 0.6])}


def marked(scores, every, value):
    scores = scores.copy()
    scores[::every] = value
    return scores


def coded(scores, *codes):
    return marked(scores, 40, np.resize(codes, len(scores) // 40))


def floored(scores):
    return np.where(scores < 0.02, -9999.0, np.log(scores))


KINDS = {
    "one huge margin": (2, lambda s: marked(logit(s), 10**6, 1e9)),
    "margins with -9999": (2, lambda s: marked(logit(s), 30, -9999)),
    "margins with the lowest float": (2, lambda s: marked(logit(s), 50, np.finfo(float).min)),
    "ratings with 99": (2, lambda s: marked(1 + (4 * s).round(), 30, 99)),
    "ratings with three codes": (2, lambda s: coded(1 + (4 * s).round(), 97, 98, 99)),
    "verdicts with two codes": (2, lambda s: coded(s.round(), 98, 99)),
    "probabilities with two codes": (2, lambda s: coded(s, -1, -2)),
    "probabilities with -1": (2, lambda s: marked(s, 30, -1)),
    "a narrow band with 0": (2, lambda s: marked(0.5 + logit(s) / 1000, 50, 0)),
    "two floored log probabilities": (2, lambda s: floored(np.c_[1 - s, s])),
    "three floored log probabilities": (3, floored),
    "one huge row": (3, lambda s: marked(np.log(s), 10**6, [1e9, 0, 0])),
    "narrow rows with a verdict": (3, lambda s: marked(1 / 3 + (s - 1 / 3) / 100, 200, [1, 0, 0])),
}


def estimate(technique, n_classes, change, draw):
    before, after = SHARES[n_classes]
    (scores, labels), (target, _) = draw(4000, before, 0), draw(8000, after, 1)
    return technique.fit(change(scores), labels, change(scores)).predict_prevalence(change(target))


@pytest.mark.parametrize("technique", TECHNIQUES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_outliers_leave_the_shares_right(technique, kind, draw):
    n_classes, change = KINDS[kind]
    assert_allclose(estimate(technique, n_classes, change, draw), SHARES[n_classes][1], atol=0.05)


@pytest.mark.parametrize("technique", TECHNIQUES[-2:], ids=str)
def test_a_heavy_tail_does_not_set_the_bins(technique, draw):
    found = estimate(technique, 2, lambda s: (s / (1 - s)) ** 1.5, draw)
    assert_allclose(found, SHARES[2][1], atol=0.04)


@pytest.mark.parametrize("link", [np.asarray, expit, lambda x: 0.05 + 0.9 * expit(x)])
@pytest.mark.parametrize("n_labels", [30, 300])
def test_a_far_cluster_of_real_scores_keeps_its_meaning(link, n_labels):
    labels = np.arange(20_000) % 10 == 0
    scores = link(np.random.default_rng(0).normal(14.0 * labels - 7, 0.3))
    for make in (sq.MaximumLikelihood, sq.ProbabilisticAdjustedCount):
        q = make().fit(scores[:n_labels], labels[:n_labels], scores)
        target = np.r_[scores[labels], scores[~labels][:2000]]
        assert q.predict_prevalence(target)[1] == pytest.approx(0.5, abs=0.08)


def test_sentinels_plus_a_log_probability(draw):
    def margins(scores):
        return floored(scores) - floored(1 - scores)

    assert_allclose(estimate(sq.MixtureModel(), 2, margins, draw), SHARES[2][1], atol=0.02)


def test_the_sampler_spreads_its_labels_over_the_other_scores(draw):
    scores = logit(draw(100_000, [0.7, 0.3], 0)[0])
    scores[12_345] = -9999
    picked = sq.select_calibration_sample(scores, 500, method="equal", random_state=0)
    assert len(np.unique(picked.strata)) >= 8


@pytest.mark.parametrize("where", ["labeled", "target"])
@pytest.mark.parametrize("n_classes", SHARES)
def test_rounding_just_outside_the_unit_range(where, n_classes, draw):
    scores, labels = draw(2000, SHARES[n_classes][0], 0, 4)
    scores = scores.round(2)
    rough = np.where(scores == 1, 1.00001, np.where(scores == 0, -0.0002, scores))
    for make in (sq.ProbabilisticCount, sq.MaximumLikelihood):
        q = make().fit(rough if where == "labeled" else scores, labels)
        expected = make().fit(scores, labels).predict_prevalence(scores)
        assert_allclose(q.predict_prevalence(rough), expected, atol=1e-6)


def test_tiny_margins_are_no_rounding_error(draw):
    found = estimate(sq.MaximumLikelihood(), 2, lambda s: logit(s) * 1e-5, draw)
    assert_allclose(found, SHARES[2][1], atol=0.03)
