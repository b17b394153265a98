from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize
from scipy.special import expit

import skquant as sq
from skquant._solvers import minimize_on_simplex, minimize_quadratic, project_to_simplex
from skquant.datasets import SCENARIOS, make_intrinsic_multiclass, make_scenario

DENSITY = [
    sq.AdjustedCount,
    sq.ProbabilisticAdjustedCount,
    sq.MixtureModel,
    sq.MedianSweep,
    sq.MaximumLikelihood,
]
OPTIONS = [
    *(partial(sq.AdjustedCount, policy) for policy in ("x", "max", "t50", 0.4)),
    *(partial(sq.MixtureModel, d) for d in ("topsoe", "least_squares", "earth_movers", "energy")),
    *(partial(sq.MaximumLikelihood, density) for density in ("histogram", "beta", "kde")),
    partial(sq.MedianSweep, 0.25),
]


def name_of(make):
    return repr(make())


def on_simplex(objective, n_classes):
    unit_sum = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    start = np.full(n_classes, 1 / n_classes)
    return minimize(objective, start, bounds=[(0, 1)] * n_classes, constraints=unit_sum, tol=1e-13)


@pytest.mark.parametrize("make", DENSITY + OPTIONS, ids=name_of)
def test_recovers_label_shift_from_a_disproportionate_sample(make, job):
    result = (
        make()
        .fit(*job.fit_args)
        .predict_interval(job.target, confidence_level=0.999, random_state=0)
    )
    assert_allclose(result.prevalence, job.truth, atol=0.06)
    assert ((result.low < job.truth) & (job.truth < result.high)).all()


@pytest.mark.parametrize("name", SCENARIOS)
def test_default_is_unbiased_in_the_papers_scenarios(name):
    # The weakest scenario needs many repeats to show a bias of one point; see the benchmarks.
    errors = []
    for seed in range(25):
        data = make_scenario(name, random_state=seed)
        rows = sq.select_calibration_sample(
            data.base_scores, 2000, method="equal", random_state=seed
        ).indices
        makers = DENSITY[1:] if data.assumption == "densities" else [sq.CalibratedCount]
        fits = [
            make().fit(data.base_scores[rows], data.base_labels[rows], data.base_scores)
            for make in makers
        ]
        errors.append(
            [fits[0].base_prevalence_[1] - data.base_prevalence[1]]
            + [
                q.predict_prevalence(data.target_scores)[1] - data.target_prevalence[1]
                for q in fits
            ]
        )
    assert np.abs(np.mean(errors, axis=0)).max() < 0.015


@pytest.mark.parametrize("make", [sq.CalibratedCount, *DENSITY], ids=name_of)
def test_the_base_as_target_gives_the_base_share(make, job):
    q = make().fit(*job.fit_args)
    assert_allclose(q.predict_prevalence(job.base), q.base_prevalence_, atol=1e-5)


SHAPES = {
    "smooth": lambda scores: scores,
    "ratings": lambda scores: np.round(3 * scores) / 3,
    "overconfident": lambda scores: expit(6 * np.log(scores / (1 - scores))),
    "margins": lambda scores: 40 * np.log(scores / (1 - scores)) + 7,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("share", "n_items"), [(0.6, 250), (0.6, 200_000), (0.001, 200_000)])
def test_the_grid_stays_near_the_row_by_row_value(shape, share, n_items, draw):
    scores, labels = draw(2000, [0.7, 0.3], 0, separation=3)
    target = SHAPES[shape](draw(n_items, [1 - share, share], 1, separation=3)[0])
    likelihood = sq.MaximumLikelihood().fit(SHAPES[shape](scores), labels)
    count = sq.CalibratedCount().fit(SHAPES[shape](scores), labels)
    curve = count.calibrator_.predict_proba(target)
    assert_allclose(count.predict_prevalence(target), curve.mean(axis=0), atol=1e-4)
    first, second = (curve / count.base_prevalence_).T

    def slope(x):
        return ((second - first) / (first + x * (second - first))).sum()

    exact = brentq(slope, 0, 1 - 1e-9, xtol=1e-12) if slope(0) > 0 else 0
    estimate = likelihood.predict_prevalence(target)[1]
    assert abs(estimate - exact) <= min(1e-4, 0.01 * exact)


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
def test_ties_at_a_threshold_are_counted_exactly(threshold):
    target = [threshold] * 5 + [np.nextafter(threshold, 1)] * 2 + [0.0] * 3
    q = sq.ClassifyAndCount(threshold).fit([0.0, 1.0], [0, 1])
    assert q.predict_prevalence(target)[1] == 0.2


@pytest.mark.parametrize("n_classes", [3, 10])
@pytest.mark.parametrize("n_items", [300, 100_000, 400_000])
def test_many_class_likelihood_reaches_the_optimum(n_classes, n_items, draw):
    shares = np.r_[0, np.random.default_rng(0).dirichlet(np.ones(n_classes - 1))]
    q = sq.MaximumLikelihood().fit(*draw(1000, np.full(n_classes, 1 / n_classes), 0))
    target = draw(n_items, shares, 1)[0]
    ratios = q.calibrator_.predict_proba(target) / q.base_prevalence_
    estimate = q.predict_prevalence(target)
    # At the optimum, no class has a higher mean likelihood ratio than the mixture.
    assert (ratios / (ratios @ estimate)[:, None]).mean(axis=0).max() < 1 + 2e-5
    assert q.predict_prevalence(target.astype(np.float32)) == pytest.approx(estimate, abs=1e-4)


def test_projection_keeps_a_zero_share_at_zero():
    assert project_to_simplex(np.array([[0.5, 0.5 - 1e-14, 0]]))[0, 2] == 0


@pytest.mark.parametrize("form", ["sorted", "weighted", "small chunks", "groups"])
def test_a_large_many_class_target_gives_one_answer_in_any_form(form, draw):
    q = sq.MaximumLikelihood().fit(*draw(1000, [0.3, 0.3, 0.4], 0))
    target, labels = draw(150_001, [0.02, 0.28, 0.7], 1)
    if form == "sorted":
        found = q.predict_prevalence(target[labels.argsort()])
    elif form == "weighted":
        weights = np.r_[np.ones(len(target)), np.zeros(50_000)]
        found = q.predict_prevalence(np.r_[target, target[:50_000, ::-1]], sample_weight=weights)
    elif form == "small chunks":
        found = q.predict_prevalence(iter(np.array_split(target, 1000)))
    else:
        keys = np.arange(2).repeat(len(target))
        both = np.r_[target[:, ::-1], target]
        found = sq.estimate_by_group(q, both, keys, n_resamples=0).prevalence[1]
    assert_allclose(found, q.predict_prevalence(target), atol=1e-5)


def test_many_class_earth_movers_reaches_the_optimum(draw):
    (scores, labels), target = draw(600, [0.5, 0.3, 0.2], 0), draw(600, [0.1, 0.3, 0.6], 1)[0]

    def below(rows):
        return (rows[:, :, None] < np.arange(1, 100) / 100).mean(axis=0).ravel()

    classes = np.array([below(scores[labels == k]) for k in range(3)])
    ours = sq.MixtureModel("earth_movers").fit(scores, labels).predict_prevalence(target)
    nearby = project_to_simplex(ours + np.random.default_rng(0).normal(0, 0.01, (500, 3)))
    areas = np.abs(np.vstack([ours, nearby]) @ classes - below(target)).sum(axis=1)
    assert areas.argmin() == 0


def test_histogram_likelihood_is_the_second_papers(draw):
    (scores, labels), target = draw(1000, [0.7, 0.3], 0), draw(400, [0.4, 0.6], 1)[0]
    first, second = (
        np.histogram(scores[labels == k], 3, (0, 1))[0] / (labels == k).sum() for k in (0, 1)
    )
    grid = np.linspace(0, 1, 10_001)
    expected = np.log(first + grid[:, None] * (second - first)) @ np.histogram(target, 3, (0, 1))[0]
    q = sq.MaximumLikelihood("histogram").fit(scores, labels)
    assert_allclose(q.log_likelihood(target, grid), expected)
    assert q.predict_prevalence(target)[1] == pytest.approx(grid[expected.argmax()], abs=1e-4)


@pytest.mark.parametrize("density", ["calibrated", "beta", "kde"])
def test_the_likelihood_peaks_at_the_estimate(density, job):
    q = sq.MaximumLikelihood(density).fit(*job.fit_args)
    best = q.predict_prevalence(job.target)
    path = best + np.linspace(-0.2, 0.2, 5)[:, None] * (1 / len(best) - best)
    assert q.log_likelihood(job.target, path).argmax() == 2


@given(st.integers(0, 10_000), st.integers(2, 8))
def test_quadratic_solver_matches_scipy(seed, n_classes):
    rng = np.random.default_rng(seed)
    matrix, wanted = rng.random((n_classes + 1, n_classes)), rng.random(n_classes + 1)

    def misfit(shares):
        return ((matrix @ shares - wanted) ** 2).sum()

    ours = minimize_quadratic(matrix.T @ matrix, (wanted @ matrix)[None])[0]
    assert ours.min() >= 0
    assert misfit(ours) <= on_simplex(misfit, n_classes).fun + 1e-8


@pytest.mark.filterwarnings("ignore::skquant.PrevalenceWarning")
@pytest.mark.parametrize("make", [sq.CalibratedCount, *DENSITY], ids=name_of)
@given(
    seed=st.integers(0, 10_000),
    n_classes=st.sampled_from([2, 2, 3, 6]),
    n_items=st.sampled_from([1, 5, 200]),
    separation=st.sampled_from([0.0, 1.0, 4.0, 40.0]),
)
def test_any_job_gives_ordered_shares(make, draw, seed, n_classes, n_items, separation):
    scores, labels = draw(80, np.full(n_classes, 1 / n_classes), seed, separation)
    shares = np.random.default_rng(seed).dirichlet(np.full(n_classes, 0.3))
    target = draw(n_items, shares, seed + 1, separation)[0]
    result = make().fit(scores, labels).predict_interval(target, n_resamples=50, random_state=0)
    assert result.prevalence.sum() == pytest.approx(1)
    assert (
        np.diff([np.zeros(n_classes), result.low, result.prevalence, result.high], axis=0) >= 0
    ).all()
    assert (result.high <= 1).all()


@pytest.mark.parametrize("make", [sq.CalibratedCount, *DENSITY], ids=name_of)
def test_a_hundred_classes(make):
    shares = np.random.default_rng(0).dirichlet(np.ones(100))
    sample = make_intrinsic_multiclass(2000, np.full(100, 0.01), separation=5, random_state=0)
    target, labels = make_intrinsic_multiclass(3000, shares, separation=5, random_state=1)
    result = make().fit(*sample).predict_interval(target, n_resamples=200, random_state=0)
    truth = np.bincount(labels, minlength=100) / 3000
    assert np.abs(result.prevalence - truth).mean() < 0.0015
    assert ((result.low <= truth) & (truth <= result.high)).mean() > 0.9


def test_items_agree_with_the_estimate(fitted, job):
    shares = fitted.predict_prevalence(job.target)
    assert_allclose(fitted.predict_proba(job.target).mean(axis=0), shares, atol=1e-6)
    assert np.abs(np.bincount(fitted.predict(job.target)) - shares * len(job.target)).max() < 1


def test_exposure_equals_repeated_rows(fitted, job):
    views = np.arange(len(job.target)) % 4
    expected = fitted.predict_prevalence(job.target.repeat(views, axis=0))
    assert_allclose(
        fitted.predict_prevalence(job.target, sample_weight=1e6 * views), expected, atol=1e-5
    )


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.MaximumLikelihood], ids=name_of)
def test_share_of_views_where_positives_get_more_views(make, draw):
    base, labels = draw(100_000, [0.9, 0.1], 0)
    views = np.where(labels == 1, 4.0, 1.0)
    q = make().fit(base[:5000], labels[:5000], base, base_weight=views, exposure=views[:5000])
    assert q.base_prevalence_[1] == pytest.approx(np.average(labels, weights=views), abs=0.02)


def test_selection_on_something_else_needs_only_its_weights(draw):
    base, labels = draw(50_000, [0.9, 0.1], 0)
    chance = np.where(labels == 1, 0.3, 0.05)
    rows = np.random.default_rng(0).random(len(base)) < chance
    q = sq.CalibratedCount().fit(base[rows], labels[rows], base, sample_weight=7 / chance[rows])
    assert q.base_prevalence_[1] == pytest.approx(labels.mean(), abs=0.007)


@pytest.mark.parametrize("make", DENSITY, ids=name_of)
def test_scores_crowded_near_zero(make, draw):
    (scores, labels), target = draw(2000, [0.7, 0.3], 0), draw(5000, [0.4, 0.6], 1)[0]
    assert make().fit(scores / 200, labels).predict_prevalence(target / 200)[1] == pytest.approx(
        0.6, abs=0.04
    )


def test_the_solver_stops_where_rounding_is_all_that_moves_it():
    def flat(shares):
        return (
            np.zeros(1),
            np.sign(shares[:, :1] - 0.335) * [1e-7, -1e-7, 0],
            1e-5 * np.eye(3)[None],
        )

    assert minimize_on_simplex(flat, np.full((1, 3), 1 / 3)).sum() == pytest.approx(1)
