"""Each literature method against a peer's value on the same scores.

The values are the shares of every class but the first, from QuaPy 0.2.3 (classes of
``quapy.method.aggregative`` around a classifier that returns its input) and mlquantify 0.5.1.
A tolerance above 1e-4 is the peer's: its search step, or its solver stopping early.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import skquant as sq
from skquant.calibration import BiasedTemperatureCalibrator

RAW_LIKELIHOOD = sq.MaximumLikelihood(calibration="identity")
BCTS = sq.MaximumLikelihood(calibration=BiasedTemperatureCalibrator(bias_size=1000))
TWO_CLASSES = {
    "CC": (sq.ClassifyAndCount(), 0.5795, 1e-6),
    "PCC": (sq.ProbabilisticCount(), 0.559794, 1e-6),
    "ACC": (sq.AdjustedCount(), 0.61199, 1e-6),
    "PACC": (sq.ProbabilisticAdjustedCount(), 0.620661, 1e-6),
    "X": (sq.AdjustedCount("x"), 0.610712, 1e-6),
    "MAX": (sq.AdjustedCount("max"), 0.602905, 1e-6),
    "MS": (sq.MedianSweep(0, thresholds="labeled"), 0.61174, 1e-6),
    "MS2": (sq.MedianSweep(0.25, thresholds="labeled"), 0.610291, 1e-6),
    "mlquantify MS2": (sq.MedianSweep(0.25), 0.610842, 1e-6),
    "DyS": (sq.MixtureModel(n_bins=8), 0.606949, 1e-5),
    "DyS, squared error": (sq.MixtureModel("least_squares", n_bins=8), 0.623372, 1e-5),
    "DMy, topsoe": (sq.MixtureModel("topsoe", n_bins=8), 0.606951, 1e-4),
    "HDy": (sq.MixtureModel(n_bins=range(10, 111, 10)), 0.585859, 5e-3),
    "EDy": (sq.MixtureModel("energy"), 0.615966, 1e-4),
    "mlquantify SORD": (sq.MixtureModel("earth_movers"), 0.61, 5e-3),
    "EMQ, exact_train_prev=False": (RAW_LIKELIHOOD, 0.72227, 1e-4),
    "mlquantify EMQ, bcts": (BCTS, 0.612606, 1e-4),
    "KDEyML": (sq.MaximumLikelihood("kde"), 0.609156, 1e-4),
}
THREE_CLASSES = {
    "CC": (sq.ClassifyAndCount(), [0.308, 0.534], 1e-6),
    "PCC": (sq.ProbabilisticCount(), [0.319043, 0.479598], 1e-6),
    "ACC": (sq.AdjustedCount(), [0.293505, 0.625455], 1e-5),
    "PACC": (sq.ProbabilisticAdjustedCount(), [0.302215, 0.631089], 1e-5),
    "DMy": (sq.MixtureModel(n_bins=8), [0.296225, 0.628087], 1e-4),
    "DMy, topsoe": (sq.MixtureModel("topsoe", n_bins=8), [0.296804, 0.627847], 1e-3),
    "EDy": (sq.MixtureModel("energy", n_bins=1000), [0.301875, 0.631785], 1e-4),
    "EMQ, exact_train_prev=False": (RAW_LIKELIHOOD, [0.285524, 0.703565], 1e-3),
    "mlquantify EMQ, bcts": (BCTS, [0.300823, 0.623889], 5e-4),
    "KDEyML": (sq.MaximumLikelihood("kde"), [0.295387, 0.632633], 1e-4),
}


@pytest.mark.parametrize("name", TWO_CLASSES)
def test_two_classes(name, draw):
    q, expected, tolerance = TWO_CLASSES[name]
    estimate = q.fit(*draw(1000, [0.7, 0.3], 2)).predict_prevalence(draw(2000, [0.4, 0.6], 3)[0])
    assert estimate[1] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", THREE_CLASSES)
def test_three_classes(name, draw):
    q, expected, tolerance = THREE_CLASSES[name]
    q.fit(*draw(1000, [0.5, 0.3, 0.2], 2))
    estimate = q.predict_prevalence(draw(2000, [0.1, 0.3, 0.6], 3)[0])
    assert_allclose(estimate[1:], expected, atol=tolerance)


def test_likelihood_is_higher_than_where_em_stopped(draw):
    (scores, labels), target = draw(1000, [0.5, 0.3, 0.2], 2), draw(2000, [0.1, 0.3, 0.6], 3)[0]
    ours = RAW_LIKELIHOOD.fit(scores, labels).predict_prevalence(target)
    theirs = np.array([1 - 0.285524 - 0.703565, 0.285524, 0.703565])
    ratios = target / scores.mean(axis=0)
    assert np.log(ratios @ ours).sum() > np.log(ratios @ theirs).sum()


def test_t50_is_among_the_tied_optima_that_quapy_chooses_from(draw):
    (scores, labels), target = draw(1000, [0.7, 0.3], 2), draw(2000, [0.4, 0.6], 3)[0]
    tpr, fpr, flagged = (
        (each[:, None] >= scores).mean(axis=0)
        for each in (scores[labels == 1], scores[labels == 0], target)
    )
    tied = np.isclose(np.abs(tpr - 0.5), np.abs(tpr - 0.5).min())
    optima = (flagged - fpr)[tied] / (tpr - fpr)[tied]
    ours = sq.AdjustedCount("t50").fit(scores, labels).predict_prevalence(target)[1]
    assert np.abs(optima - 0.69163).min() < 1e-6
    assert np.abs(optima - ours).min() < 1e-6


def test_regularized_inversion_minimizes_its_objective(draw):
    (scores, labels), target = draw(1000, [0.5, 0.3, 0.2], 2), draw(2000, [0.1, 0.3, 0.6], 3)[0]
    confusion = np.array([scores[labels == k].mean(axis=0) for k in range(3)]).T
    base = np.bincount(labels) / 1000

    def objective(shares):
        misfit = confusion @ shares - target.mean(axis=0)
        return misfit @ misfit + 0.01 * ((shares / base - 1) ** 2).sum()

    on_simplex = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    expected = minimize(objective, base, bounds=[(0, 1)] * 3, constraints=on_simplex, tol=1e-14).x
    q = sq.ProbabilisticAdjustedCount(regularization=0.01).fit(scores, labels)
    assert_allclose(q.predict_prevalence(target), expected, atol=1e-5)
