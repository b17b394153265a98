import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from scipy.stats import beta
from sklearn.base import clone
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import skquant as sq
from skquant import calibration as cal

NAMES = ["auto", "platt", "isotonic", "binning", "temperature", "step", "beta", "bcts", "identity"]
POINTS = np.linspace(0.05, 0.95, 19)


def flip(chances, seed=0):
    return (np.random.default_rng(seed).random(len(chances)) < chances).astype(int)


@pytest.mark.parametrize("name", NAMES)
def test_is_a_scikit_learn_classifier(name, job):
    scores, labels, _ = job.fit_args
    scores = scores.reshape(len(scores), -1)
    calibrator = pickle.loads(pickle.dumps(clone(cal.make_calibrator(name)).fit(scores, labels)))
    assert_allclose(calibrator.predict_proba(job.target).sum(axis=1), 1)
    assert cross_val_score(calibrator, scores, labels, cv=2).mean() > 0.6


def test_platt_is_unpenalized_logistic_regression(draw):
    scores, labels = draw(500, [0.7, 0.3], 0)
    reference = LogisticRegression(C=np.inf, tol=1e-10).fit(scores[:, None], labels)
    ours = cal.PlattCalibrator().fit(scores, labels).predict_proba(POINTS)
    assert_allclose(ours, reference.predict_proba(POINTS[:, None]), atol=1e-5)


def test_isotonic_matches_scikit_learn(draw):
    scores, labels = draw(500, [0.7, 0.3], 0)
    reference = IsotonicRegression(out_of_bounds="clip").fit(scores, labels).predict(POINTS)
    assert_allclose(
        cal.IsotonicCalibrator().fit(scores, labels).predict_proba(POINTS)[:, 1], reference
    )


def test_binning_and_step_are_label_shares():
    scores, labels = [0.05, 0.05, 0.3, 0.35, 0.5, 0.95, 1.0], [0, 0, 1, 0, 0, 1, 1]
    binned = cal.BinningCalibrator().fit(scores, labels).predict_proba([0.0, 0.39, 0.9, 0.45])
    assert_allclose(binned[:, 1], [0, 0.5, 1, 0.25])
    stepped = cal.StepCalibrator().fit(scores, labels).predict_proba([0.5, 0.51])
    assert_allclose(stepped[:, 1], [0.2, 1])


def test_beta_recovers_the_curve_of_two_beta_densities():
    rng = np.random.default_rng(0)
    scores = np.r_[rng.beta(2, 5, 80_000), rng.beta(6, 3, 20_000)]
    curve = cal.BetaCalibrator().fit(scores, np.arange(100_000) >= 80_000).predict_proba(POINTS)
    first, second = 0.8 * beta.pdf(POINTS, 2, 5), 0.2 * beta.pdf(POINTS, 6, 3)
    assert_allclose(curve[:, 1], second / (first + second), atol=0.01)


@pytest.mark.parametrize(("name", "bias"), [("temperature", 0), ("bcts", 0.7), ("auto", 0.7)])
def test_softmax_curves_undo_temperature_and_bias(name, bias):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(30_000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    scores = softmax(2 * logits + [bias, 0, 0, -bias], axis=1)
    curve = cal.make_calibrator(name).fit(scores, labels).predict_proba(scores)
    assert np.abs(curve - softmax(logits, axis=1)).mean() < 0.005


@pytest.mark.parametrize(("n_labels", "error"), [(30, 0.16), (1000, 0.045), (1_000_000, 0.003)])
def test_auto_approaches_a_bent_curve(n_labels, error):
    def truth(scores):
        return expit(logit(scores) + np.sin(9 * scores))

    errors = []
    for seed in range(1 if n_labels > 1000 else 10):
        scores = np.random.default_rng(seed + 100).uniform(size=n_labels)
        curve = cal.AutoCalibrator().fit(scores, flip(truth(scores), seed)).predict_proba(POINTS)
        errors.append(np.abs(curve[:, 1] - truth(POINTS)).mean())
    assert np.mean(errors) < error


def test_auto_gives_a_common_score_its_own_level():
    scores = np.r_[np.random.default_rng(1).uniform(size=3000), np.full(1000, 0.5)]
    labels = flip(np.where(scores == 0.5, 0.1, scores))
    curve = cal.AutoCalibrator().fit(scores, labels).predict_proba([0.45, 0.5, 0.55])[:, 1]
    assert_allclose(curve, [0.45, 0.1, 0.55], atol=0.07)


@pytest.mark.parametrize("name", NAMES[:-1])
def test_whole_weights_equal_repeated_rows(name, draw):
    scores, labels = draw(300, [0.6, 0.4], 0)
    weights = np.arange(300) % 3 + 1
    weighted = cal.make_calibrator(name).fit(scores, labels, sample_weight=weights)
    repeated = cal.make_calibrator(name).fit(scores.repeat(weights), labels.repeat(weights))
    assert_allclose(weighted.predict_proba(POINTS), repeated.predict_proba(POINTS), atol=1e-4)


@pytest.mark.parametrize(
    ("model", "name"), [(LogisticRegression(C=1e9), "platt"), (IsotonicRegression(), "isotonic")]
)
def test_a_scikit_learn_model_serves_as_the_curve(model, name, draw):
    sample, target = draw(500, [0.7, 0.3], 0), draw(500, [0.4, 0.6], 1)[0]
    ours, named = (
        sq.CalibratedCount(c).fit(*sample).predict_prevalence(target) for c in (model, name)
    )
    assert_allclose(ours, named, atol=1e-3)
    assert not hasattr(model, "n_features_in_")


def test_unknown_name_lists_the_choices():
    with pytest.raises(ValueError, match=r"calibration must be one of 'auto'.*got 'sigmoid'"):
        sq.CalibratedCount("sigmoid").fit([0.1, 0.9], [0, 1])


def rings(n_items, shares, seed):
    """Classes that only the distance from the simplex's center tells apart."""
    rng = np.random.default_rng(seed)
    labels, angles = rng.choice(3, n_items, p=shares), rng.uniform(0, 2 * np.pi, n_items)
    radii = rng.normal(labels + 1, 0.25)
    logits = np.c_[radii * np.cos(angles), radii * np.sin(angles), np.zeros(n_items)]
    densities = np.exp(-8 * (radii[:, None] - [1, 2, 3]) ** 2) * shares
    return softmax(logits, axis=1), labels, densities / densities.sum(axis=1, keepdims=True)


def test_the_many_class_curve_approaches_any_shape():
    scores, _, truth = rings(5000, [0.5, 0.3, 0.2], 0)
    curves = (
        cal.AutoCalibrator().fit(*rings(n, [0.5, 0.3, 0.2], 1)[:2]) for n in (300, 2000, 10_000)
    )
    errors = [np.abs(curve.predict_proba(scores) - truth).mean() for curve in curves]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.015


def test_a_class_that_the_model_never_predicts(draw):
    def two_only(scores):
        return scores * [1, 1, 0] / scores[:, :2].sum(axis=1, keepdims=True)

    (scores, labels), (target, _) = (
        draw(*each, 3) for each in ((5000, [0.5, 0.3, 0.2], 0), (10_000, [0.1, 0.3, 0.6], 1))
    )
    found = (
        sq.MaximumLikelihood().fit(two_only(scores), labels).predict_prevalence(two_only(target))
    )
    assert_allclose(found, [0.1, 0.3, 0.6], atol=0.03)


def test_a_curve_fitted_to_some_of_many_labels_has_the_shares_of_all():
    scores, labels, _ = rings(51_000, [0.5, 0.3, 0.2], 0)
    shares = cal.AutoCalibrator().fit(scores, labels).predict_proba(scores).mean(axis=0)
    assert_allclose(shares, np.bincount(labels) / len(labels), atol=2e-4)
