"""Probabilities that rank well but lie in a narrow band, as AdaBoost's do."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier

import skquant as sq

TECHNIQUES = [
    sq.MaximumLikelihood(),
    sq.MaximumLikelihood(calibration="bcts"),
    sq.MaximumLikelihood("histogram"),
    sq.MaximumLikelihood("kde"),
    sq.MixtureModel(),
    sq.MixtureModel(n_bins=[5, 10]),
    sq.MedianSweep(),
    sq.ProbabilisticAdjustedCount(),
]
SHARES = {2: ([0.7, 0.3], [0.2, 0.8]), 3: ([0.5, 0.3, 0.2], [0.1, 0.2, 0.7])}


def squeezed_job(draw, n_classes, width):
    """Scores pulled toward the class shares, as by a heavy penalty."""
    before, after = SHARES[n_classes]
    center = before[1] if n_classes == 2 else np.array(before)
    (scores, labels), (target, _) = draw(4000, before, 0), draw(8000, after, 1)
    return center + width * (scores - center), labels, center + width * (target - center)


@pytest.mark.parametrize("technique", TECHNIQUES, ids=str)
@pytest.mark.parametrize("width", [1e-2, 1e-4])
@pytest.mark.parametrize("n_classes", SHARES)
def test_squeezed_scores_give_the_true_shares(technique, width, n_classes, draw):
    scores, labels, target = squeezed_job(draw, n_classes, width)
    found = technique.fit(scores, labels, scores).predict_prevalence(target)
    assert_allclose(found, SHARES[n_classes][1], atol=0.04)


@pytest.mark.parametrize("n_classes", SHARES)
def test_matching_means_ignores_the_width(n_classes, draw):
    jobs = (squeezed_job(draw, n_classes, width) for width in (1, 1e-5))
    wide, narrow = (
        sq.ProbabilisticAdjustedCount().fit(s, y).predict_prevalence(t) for s, y, t in jobs
    )
    assert_allclose(narrow, wide, atol=1e-5)


def test_beta_densities_of_squeezed_scores(draw):
    scores, labels, target = squeezed_job(draw, 2, 0.02)
    found = sq.MaximumLikelihood("beta").fit(scores, labels).predict_prevalence(target)
    assert_allclose(found, SHARES[2][1], atol=0.05)


def test_dirichlet_densities_of_flawless_verdicts():
    labels = np.arange(6).repeat(20)
    q = sq.MaximumLikelihood("beta").fit(np.eye(6)[labels], labels)
    found = q.predict_prevalence(np.eye(6).repeat([1, 2, 3, 4, 5, 5], axis=0))
    assert_allclose(found, np.array([1, 2, 3, 4, 5, 5]) / 20, atol=1e-4)


def test_adaboost_with_many_classes():
    X, y = make_classification(
        12_000, n_informative=8, n_classes=6, n_clusters_per_class=1, class_sep=2, random_state=0
    )
    scores = AdaBoostClassifier(random_state=0).fit(X[:1000], y[:1000]).predict_proba(X)
    assert scores.std(axis=0).max() < 0.02
    is_target = (np.arange(len(y)) >= 3000) & (np.arange(len(y)) % 6 <= y)
    q = sq.MaximumLikelihood().fit(scores[1000:3000], y[1000:3000])
    truth = np.bincount(y[is_target]) / is_target.sum()
    assert_allclose(q.predict_prevalence(scores[is_target]), truth, atol=0.025)
