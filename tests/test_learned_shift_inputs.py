"""LearnedShift as a technique like the others: its inputs, keys, fallback and algebra."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp, softmax
from scipy.stats import halfnorm, multivariate_normal, norm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import skquant as sq
from skquant.learned_shift._hypotheses import Terms
from skquant.learned_shift._linear import Coefficients, Evidence, SizeSampler, _factor


def make_data(n_classes=2, seed=0, size=400):
    rng, groups = np.random.default_rng(seed), np.arange(6).repeat(size)
    features = rng.normal(size=(len(groups), n_classes))
    log_odds = 2 * features + rng.normal(size=(6, n_classes))[groups]
    labels, scores = (log_odds + rng.gumbel(size=features.shape)).argmax(1), softmax(features, 1)
    at = rng.choice(len(groups), len(groups) // 4, replace=False)
    return scores[:, 1].round(3) if n_classes == 2 else scores, labels, groups, at


SCORES, LABELS, GROUPS, AT = make_data()
SAMPLE = SCORES[AT], LABELS[AT]


def fit_keys(keys, **parameters):
    keys = pd.Series(keys) if isinstance(keys, list) else keys
    keys = getattr(keys, "iloc", keys)[GROUPS]
    sample_groups = getattr(keys, "iloc", keys)[AT]
    q = sq.LearnedShift(**parameters)
    return q.fit(*SAMPLE, SCORES, sample_groups=sample_groups, base_groups=keys)


def table(q, scores, groups, **options):
    result = sq.estimate_by_group(q, scores, groups, n_resamples=200, random_state=0, **options)
    return np.array([result.prevalence, result.low, result.high])


def as_chunks(values):
    return iter(np.array_split(values, 7))


def as_dask(values):
    return pytest.importorskip("dask.array").from_array(values, chunks=(500, -1)[: values.ndim])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [as_chunks, as_dask])
@pytest.mark.parametrize("n_groups", [2, 6])
def test_streamed_data_gives_the_same_result(form, n_classes, n_groups):
    scores, labels, groups, at = make_data(n_classes)
    groups, results = groups % n_groups, []
    for each in (np.asarray, form):
        keys = {"sample_groups": groups[at], "base_groups": each(groups)}
        q = sq.LearnedShift().fit(scores[at], labels[at], each(scores), **keys)
        results.append(table(q, each(scores), each(groups)))
    assert results[1] == pytest.approx(results[0], abs=1e-5)


def test_counted_scores_give_the_same_result():
    (scores, groups), counts = np.unique([SCORES, GROUPS], axis=1, return_counts=True)
    base = sq.ScoreCounts(scores, counts)
    q = sq.LearnedShift().fit(*SAMPLE, base, sample_groups=GROUPS[AT], base_groups=groups)
    expected = table(fit_keys(np.arange(6)), SCORES, GROUPS)
    assert table(q, base, groups) == pytest.approx(expected, abs=1e-6)


def test_a_group_does_not_depend_on_the_others_in_the_call_or_on_workers():
    q = pickle.loads(pickle.dumps(fit_keys(np.arange(6))))
    alone = table(q, SCORES[GROUPS == 3], GROUPS[GROUPS == 3])
    assert alone[:, 0] == pytest.approx(table(q, SCORES, GROUPS)[:, 3], abs=1e-6)
    many = np.arange(len(SCORES)) // 4 + 10
    one, two = (sq.estimate_by_group(q, SCORES, many, random_state=0, n_jobs=n) for n in (1, 2))
    assert np.array_equal(one.replicates, two.replicates)


def test_a_target_without_keys_is_a_new_group():
    q, scores = fit_keys(np.arange(6)), SCORES[:400]
    assert q.predict_prevalence(scores) == pytest.approx(table(q, scores, [99] * 400)[0, 0])
    assert q.predict_proba(scores).mean(axis=0) == pytest.approx(q.predict_prevalence(scores))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_fully_labeled_group_is_exact(n_classes, is_weighted):
    scores, labels, groups, at = make_data(n_classes)
    at, views = np.union1d(at, np.arange(400)), 1.0 + is_weighted * (np.arange(2400) % 7)
    weights = {"base_weight": views, "exposure": views[at]} if is_weighted else {}
    q = sq.LearnedShift().fit(
        scores[at], labels[at], scores, sample_groups=groups[at], base_groups=groups, **weights
    )
    truth = np.bincount(labels[:400], views[:400]) / views[:400].sum()
    for figure in table(q, scores, groups, sample_weight=views, scope="batch"):
        assert figure[0] == pytest.approx(truth, abs=2e-3 if is_weighted else 1e-6)
    _, low, high = table(q, scores, groups, sample_weight=views, scope="population")
    assert (high - low)[0].min() > 0.03


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("has_groups", [False, True])
def test_too_few_groups_span_both_assumptions(n_classes, has_groups):
    scores, labels, groups, at = make_data(n_classes)
    data = scores[at], labels[at], scores
    keys = {"sample_groups": groups[at] % 2, "base_groups": groups % 2} if has_groups else {}
    q = sq.LearnedShift().fit(*data, **keys)
    target = scores[(scores if n_classes == 2 else scores[:, 0]) > 0.4]
    result = q.predict_interval(target, random_state=0)
    assert not q.is_learned_
    assert "Too few groups" in q.explain()
    for technique in (sq.CalibratedCount(), sq.MaximumLikelihood()):
        fixed = technique.fit(*data).predict_interval(target, random_state=0)
        assert (result.low <= fixed.low + 1e-6).all()
        assert (result.high >= fixed.high - 1e-6).all()


def test_labels_of_one_class_give_a_bound():
    q = sq.LearnedShift().fit(
        SAMPLE[0], 0 * AT, SCORES, sample_groups=GROUPS[AT], base_groups=GROUPS
    )
    share, low, high = table(q, SCORES, GROUPS)[..., 1]
    assert share.max() < 0.005
    assert low.max() == 0
    assert 0.002 < high.min() <= high.max() < 0.05


WEEKS = pd.Series(pd.date_range("2024-01-01", periods=6, freq="7D"))


@pytest.mark.parametrize(
    ("keys", "time", "is_ordered"),
    [
        (WEEKS, "auto", True),
        (WEEKS.dt.date, "auto", True),
        (WEEKS.dt.to_period("W"), "auto", True),
        (WEEKS.dt.tz_localize("UTC"), "auto", True),
        (WEEKS, None, False),
        ([f"2008-{month:02}" for month in range(5, 11)], "auto", True),
        ([f"2024-W{week:02}" for week in range(5, 11)], "auto", True),
        ([f"week{week}" for week in range(7, 13)], "auto", True),
        ([f"topic{k}" for k in range(6)], "auto", False),
        ([f"{year}-20" for year in range(2001, 2007)], "auto", False),
        (pd.Series(range(6), name="week"), "auto", True),
        (pd.Series(range(6), name="site"), "auto", False),
        (pd.Series(range(6), name="round"), "round", True),
        (np.arange(6), 0, True),
    ],
)
def test_which_keys_are_times(keys, time, is_ordered):
    assert (fit_keys(keys, time=time).shift_.time_order is not None) == is_ordered


def test_dates_match_whatever_their_type():
    q = fit_keys(WEEKS)
    expected = table(q, SCORES, WEEKS.to_numpy()[GROUPS])
    for days in (WEEKS.to_numpy().astype("M8[D]"), WEEKS.dt.date.to_numpy()):
        assert np.array_equal(table(q, SCORES, days[GROUPS]), expected)


@pytest.mark.parametrize("keys", [GROUPS.astype(str), (GROUPS, GROUPS)])
def test_keys_that_could_never_match_are_refused(keys):
    with pytest.raises(ValueError, match="none could match"):
        table(fit_keys(np.arange(6)), SCORES, keys)


@pytest.mark.parametrize(
    ("time", "sample_groups", "base_groups", "message"),
    [
        ("auto", GROUPS[AT], None, "needs base_groups"),
        ("auto", None, GROUPS, "base_groups needs"),
        ("auto", GROUPS[AT] + 1, GROUPS, "key 6, which base_groups lacks"),
        ("auto", GROUPS[AT][1:], GROUPS, "sample_groups"),
        ("auto", GROUPS[AT], (GROUPS, GROUPS), "same key columns"),
        ("month", GROUPS[AT], GROUPS, "time must be"),
        (0, ["a"] * len(AT), ["a"] * len(GROUPS), "place in time is unknown"),
    ],
)
def test_a_refused_fit_changes_nothing(time, sample_groups, base_groups, message):
    q = fit_keys(np.arange(6))
    before = table(q, SCORES, GROUPS)
    with pytest.raises(ValueError, match=message):
        q.set_params(time=time).fit(
            SAMPLE[0], 1 - SAMPLE[1], SCORES, sample_groups=sample_groups, base_groups=base_groups
        )
    assert np.array_equal(table(q, SCORES, GROUPS), before)


def test_other_refusals():
    with pytest.raises(NotFittedError):
        sq.LearnedShift().explain()
    with pytest.raises(ValueError, match="method='auto'"):
        fit_keys(np.arange(6)).predict_interval(SCORES, method="percentile")


def test_a_pipeline_routes_the_groups_and_a_source_scores_the_base_once():
    scored = []

    def classifier(items):
        scored.append(len(items))
        return np.asarray(items)[:, 0]

    items, keys = SCORES[:, None], {"sample_groups": GROUPS[AT], "base_groups": GROUPS}
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(sq.LearnedShift(source=sq.ScoreSource(classifier)))
        pipeline.fit(items[AT], LABELS[AT], base_scores=items, **keys)
    assert sum(scored) == len(AT) + len(items)
    expected = table(fit_keys(np.arange(6)), SCORES, GROUPS)
    assert table(pipeline, items, GROUPS) == pytest.approx(expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 60), st.floats(0, 30), st.booleans())
def test_results_are_ordered_shares_whatever_the_order_of_rows(seed, size, sharpness, has_base):
    rng, groups = np.random.default_rng(seed), np.arange(5).repeat(size)
    labels = rng.random(len(groups)) < rng.beta(0.5, 0.5, 5)[groups]
    scores, results = expit(sharpness * rng.normal(labels - 0.5)), []
    base = {"base_scores": scores, "base_groups": groups} if has_base else {}
    at = np.flatnonzero(np.arange(len(groups)) % 2)
    for rows in (at, rng.permutation(at)):
        q = sq.LearnedShift().fit(scores[rows], labels[rows], sample_groups=groups[rows], **base)
        results.append(table(q, scores, groups))
    share, low, high = results[0]
    assert ((low >= 0) & (low <= share) & (share <= high) & (high <= 1)).all()
    assert share.sum(axis=1) == pytest.approx(1)
    assert results[1][0] == pytest.approx(share, abs=1e-4)


def test_the_linear_model_matches_dense_gaussian_formulas():
    rng, sizes = np.random.default_rng(0), np.array([1.0, 0.7])
    own, common = rng.normal(size=(3, 7, 4)), rng.normal(size=(3, 7, 2))
    terms = Terms(
        rng.normal(size=(3, 7)), own, common, rng.random((2, 3, 7)), np.array([0, 0, 1, 1])
    )
    observed, precision = rng.normal(size=(3, 7)), 0.5 + rng.random((3, 7))
    evidence = Evidence(precision, precision * observed)

    def covariances(sizes):
        design = np.hstack([block_diag(*own * sizes[terms.own_size]), common.reshape(21, 2)])
        shared = design @ design.T
        return shared, shared + np.diag((terms.variance(sizes) + 1 / precision).ravel())

    shared, total = covariances(sizes)
    gain, gaps = shared @ np.linalg.inv(total), (observed - terms.mean).ravel()
    loadings = Coefficients.fit(terms, evidence, sizes).loadings(terms)
    assert loadings.mean.ravel() == pytest.approx(terms.mean.ravel() + gain @ gaps)
    assert loadings.variance.ravel() == pytest.approx(np.diag(shared - gain @ shared))
    both = np.array([sizes, [1.0, 2.0]])
    expected = [multivariate_normal(cov=covariances(row)[1]).logpdf(gaps) for row in both]
    assert np.diff(_factor(terms, evidence, both)[0]) == pytest.approx(np.diff(expected))


@pytest.mark.parametrize("n_groups", [5, 2000])
def test_sampled_sizes_match_a_fine_grid(n_groups):
    observed, one = np.random.default_rng(0).normal(0, 1.3, (1, n_groups)), np.ones((1, n_groups))
    empty = np.zeros((1, n_groups, 0))
    terms = Terms(0 * one, empty, empty, np.array([0 * one, one]), np.zeros(0, int))
    sampler, grid = SizeSampler((0.6,)), np.linspace(0.001, 4, 2000)
    for _ in range(4):
        sizes, weights = sampler.step(terms, Evidence(one, observed))
    logs = norm.logpdf(observed, 0, np.hypot(1, grid)[:, None]).sum(axis=1)
    logs += halfnorm.logpdf(grid, scale=0.6) + np.log(grid[1] - grid[0])
    assert softmax(weights) @ sizes[:, 1] == pytest.approx(softmax(logs) @ grid, rel=0.05)
    constant = (n_groups * np.log(2 * np.pi) - 1) / 2
    assert logsumexp(weights) == pytest.approx(logsumexp(logs) + constant, abs=0.15)
