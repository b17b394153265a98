import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.stats import beta, binomtest

import skquant as sq

DENSITY = [
    sq.AdjustedCount,
    sq.ProbabilisticAdjustedCount,
    sq.MixtureModel,
    sq.MedianSweep,
    sq.MaximumLikelihood,
]
PRECISE = {"n_resamples": 20_000, "random_state": 0}


def verdicts(sensitivity, specificity, n=100):
    hits, false_alarms = round(n * sensitivity), round(n * (1 - specificity))
    return np.r_[np.arange(n) < hits, np.arange(n) < false_alarms].astype(float), np.arange(
        2 * n
    ) < n


def width(result):
    return (result.high - result.low)[-1]


def useless_job(n_positive, n_labels, seed=0):
    base = np.random.default_rng(seed).random(100_000)
    return base[:n_labels], (np.arange(n_labels) < n_positive).astype(int), base


@pytest.mark.parametrize("make", DENSITY)
def test_rogan_gladen(make):
    q = make().fit(*verdicts(0.95, 0.74))
    assert q.predict_prevalence(np.arange(100) < 30)[1] == pytest.approx(0.04 / 0.69, abs=5e-4)


@pytest.mark.parametrize("make", DENSITY)
@pytest.mark.parametrize("sample", [verdicts(0.5, 0.5), (np.full(200, 0.3), np.arange(200) < 60)])
def test_no_signal_gives_no_number(make, sample):
    q = make().fit(*sample)
    for predict in (q.predict_prevalence, q.predict_interval):
        with pytest.raises(sq.NotIdentifiableError, match="cannot be estimated"):
            predict(sample[0])


@pytest.mark.parametrize("make", DENSITY)
def test_a_useless_classifier_warns_and_gives_a_wide_interval(make):
    q = make().fit(*useless_job(100, 300))
    target = np.random.default_rng(1).random(2000)
    with pytest.warns(sq.PrevalenceWarning, match="cannot be estimated"):
        q.predict_prevalence(target)
    assert width(q.predict_interval(target, random_state=0)) > 0.8


@pytest.mark.parametrize("make", DENSITY)
def test_every_item_flagged_is_on_the_boundary(make):
    result = make().fit(*verdicts(0.9, 0.8)).predict_interval(np.ones(100), random_state=0)
    assert result.low[1] < result.prevalence[1] == result.high[1] == 1
    assert result.at_boundary.all()
    assert "on the boundary" in str(result)


@pytest.mark.parametrize("make", DENSITY)
def test_an_inverted_classifier(make, draw):
    (scores, labels), target = draw(2000, [0.7, 0.3], 0), draw(5000, [0.4, 0.6], 1)[0]
    assert make().fit(1 - scores, labels).predict_prevalence(1 - target)[1] == pytest.approx(
        0.6, abs=0.04
    )


def test_three_classes_outside_the_simplex():
    confusion = np.array([[6, 2, 2], [2, 6, 2], [2, 2, 6]])
    scores = np.eye(3)[np.tile(np.arange(3), 3).repeat(confusion.ravel())]
    # The confusion matrix takes the raw solution (0.7, 0.5, -0.2) to (0.48, 0.40, 0.12).
    target = np.eye(3).repeat([48, 40, 12], axis=0)
    result = sq.AdjustedCount().fit(scores, np.arange(3).repeat(10)).predict_interval(target)
    assert_allclose(result.prevalence, [0.6, 0.4, 0], atol=1e-8)
    assert result.at_boundary.tolist() == [False, False, True]


@pytest.mark.parametrize("make", DENSITY)
def test_five_labels(make):
    result = (
        make()
        .fit([0, 1, 1, 1, 0], [0, 1, 0, 1, 0])
        .predict_interval([1, 1, 1, 1, 0, 0, 0], random_state=0)
    )
    assert 0 <= result.low[1] < 0.1
    assert 0.9 < result.high[1] <= 1


@pytest.mark.parametrize(("n_positive", "n_labels"), [(0, 50), (2, 199), (78, 250)])
def test_useless_scores_give_the_mid_p_interval_of_the_labels(n_positive, n_labels):
    def tail(share, level):
        shapes = (n_positive + np.array([1e-9, 1]), n_labels - n_positive + np.array([1, 0]))
        return beta.cdf(share, *shapes).mean() - level

    expected = [brentq(tail, 0, 1, args=(level,)) for level in (0.025, 0.975)]
    fits = [sq.CalibratedCount().fit(*useless_job(n_positive, n_labels, seed)) for seed in range(7)]
    bounds = [[(each := q.base_interval(**PRECISE)).low[1], each.high[1]] for q in fits]
    # A sample that is uneven by chance gets uneven weights, so single bounds scatter.
    assert_allclose(np.median(bounds, axis=0), expected, atol=0.04 * np.ptp(expected))
    assert np.min(bounds) >= 0


def test_no_positives_bounds_a_target_too():
    scores, labels, base = useless_job(0, 50)
    result = sq.CalibratedCount().fit(scores, labels, base).predict_interval(base, **PRECISE)
    assert result.prevalence[1] == result.low[1] == 0
    assert 0.05 < result.high[1] < 0.08


@pytest.mark.parametrize("make", [sq.CalibratedCount, *DENSITY])
@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.5, 0.3, 0.2]])
def test_a_census_is_exact(make, shares, draw):
    scores, labels = draw(500, shares, 0)
    result = make().fit(scores, labels, scores[::-1]).base_interval(scope="batch")
    for values in (result.prevalence, result.low, result.high):
        assert_allclose(values, np.bincount(labels) / 500, atol=1e-7)


def test_labeling_three_quarters_of_the_base_halves_the_batch_interval():
    scores, labels, base = useless_job(600, 1500)
    small, large = (sq.CalibratedCount().fit(scores, labels, b) for b in (base[:2000], base))
    ratio = width(small.base_interval(scope="batch", **PRECISE)) / width(
        large.base_interval(**PRECISE)
    )
    assert ratio == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("method", ["auto", "percentile"])
def test_more_confidence_is_wider(fitted, job, method):
    options = {"method": method, "n_resamples": 30, "random_state": 0}
    for interval in (lambda **kw: fitted.predict_interval(job.target, **kw), fitted.base_interval):
        if method == "percentile" and not fitted._uses_labels and interval == fitted.base_interval:
            continue
        narrow, wide = (interval(confidence_level=level, **options) for level in (0.8, 0.99))
        assert width(wide) > width(narrow)


@pytest.mark.parametrize(
    "make", [sq.CalibratedCount, sq.ProbabilisticAdjustedCount, sq.MaximumLikelihood]
)
def test_copies_with_cluster_ids_give_the_interval_of_the_originals(make, draw):
    (scores, labels), target = draw(50, [0.5, 0.5], 0), draw(5000, [0.4, 0.6], 1)[0]
    original = make().fit(scores, labels)
    copied = make().fit(scores.repeat(10), labels.repeat(10), clusters=np.arange(50).repeat(10))
    for interval in (
        lambda q: q.base_interval(**PRECISE),
        lambda q: q.predict_interval(target, **PRECISE),
    ):
        assert_allclose(interval(copied).low, interval(original).low, atol=0.015)
        assert_allclose(interval(copied).high, interval(original).high, atol=0.015)


def test_strata_give_the_stratified_standard_error():
    strata = np.arange(2).repeat(500)
    labels = np.r_[np.arange(500) < 50, np.arange(500) < 400]
    scores, weights = np.random.default_rng(0).random(1000), np.where(strata, 1, 3)
    q = sq.CalibratedCount().fit(scores, labels, sample_weight=weights, strata=strata)
    error = np.sqrt((0.75**2 * 0.09 + 0.25**2 * 0.16) / 500)
    assert width(q.base_interval(**PRECISE)) == pytest.approx(3.92 * error, rel=0.05)


def test_scopes_of_a_perfect_classifier():
    q = sq.AdjustedCount().fit(*verdicts(1, 1, 100_000))
    target, exact = np.arange(200) < 60, binomtest(60, 200).proportion_ci(method="wilson")
    assert width(q.predict_interval(target, scope="batch", random_state=0)) < 0.002
    for scope in ("population", None):
        result = q.predict_interval(target, scope=scope, **PRECISE)
        assert_allclose([result.low[1], result.high[1]], exact, atol=0.004)
        assert result.advice == "More items would narrow this most."


def test_one_sided_bounds(fitted, job):
    both = fitted.predict_interval(job.target, confidence_level=0.9, random_state=0)
    upper = fitted.predict_interval(job.target, alternative="less", random_state=0)
    lower = fitted.predict_interval(job.target, alternative="greater", random_state=0)
    assert_allclose([lower.low, upper.high], [both.low, both.high])
    assert (upper.low == 0).all()
    assert (lower.high == 1).all()


def test_simultaneous_intervals_hold_all_classes_at_once(draw):
    shares = np.full(10, 0.1)
    q = sq.MaximumLikelihood().fit(*draw(2000, shares, 0, 3))
    result = q.predict_interval(draw(3000, shares, 1, 3)[0], simultaneous=True, random_state=0)
    inside = (result.low <= result.replicates) & (result.replicates <= result.high)
    assert 0.945 < inside.all(axis=1).mean() < 0.97


@pytest.mark.parametrize(("method", "n_resamples"), [("auto", 60_000), ("percentile", 120)])
def test_the_result_does_not_depend_on_n_jobs(job, method, n_resamples):
    q = sq.MaximumLikelihood().fit(*job.fit_args)
    one, two = (
        q.predict_interval(
            job.target, method=method, n_resamples=n_resamples, n_jobs=n, random_state=3
        )
        for n in (1, 2)
    )
    assert_allclose(one.replicates, two.replicates, atol=1e-6)
    assert one.replicates.shape == (n_resamples, len(job.truth))


def test_posterior_of_a_perfect_classifier_is_a_beta():
    q = sq.MaximumLikelihood("histogram").fit(*verdicts(1, 1))
    result = q.predict_interval(np.arange(50) < 7, method="posterior")
    assert_allclose([result.low[1], result.high[1]], beta.ppf([0.025, 0.975], 8, 44), atol=1e-3)


def test_the_result_prints_and_gives_totals(draw):
    q = sq.MaximumLikelihood().fit(*draw(200, [0.7, 0.3], 0))
    result = q.predict_interval(draw(20_000, [0.4, 0.6], 1)[0], sample_weight=np.full(20_000, 3))
    low, share, high = (f"{100 * v[1]:.1f}" for v in (result.low, result.prevalence, result.high))
    for phrase in (
        f"{share}% [{low}, {high}]",
        "class densities",
        "200 labels, 20,000 items",
        "More labels",
    ):
        assert phrase in str(result)
    assert_array_equal(result.totals[0], 60_000 * result.prevalence)


@pytest.mark.parametrize(
    "option",
    [
        {"confidence_level": 95},
        {"n_resamples": 10**9},
        {"scope": "all"},
        {"method": "bca"},
        {"alternative": "up"},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        sq.CalibratedCount().fit([0.1, 0.9], [0, 1]).predict_interval([0.5], **option)


@pytest.mark.parametrize(
    ("make", "shares", "n_labels", "scope"),
    [
        (sq.MaximumLikelihood, [0.4, 0.6], 300, "population"),
        (sq.MaximumLikelihood, [0.98, 0.02], 300, "batch"),
        (sq.MaximumLikelihood, [0.1, 0.3, 0.6], 300, "batch"),
        (sq.MixtureModel, [0.05, 0.95], 100, "population"),
        (sq.CalibratedCount, [0.8, 0.2], 300, "batch"),
    ],
)
def test_coverage(make, shares, n_labels, scope, draw):
    covered, widths, errors, at_edge = [], [], [], []
    for seed in range(300):
        base, labels = draw(3000, [0.8, 0.2] if len(shares) == 2 else [0.5, 0.3, 0.2], 2 * seed)
        rows = sq.select_calibration_sample(base, n_labels, random_state=seed).indices
        target, truth = draw(500, shares, 2 * seed + 1)
        q = make().fit(base[rows], labels[rows], base)
        result = q.predict_interval(target, scope=scope, n_resamples=400, random_state=seed)
        share = (truth == 1).mean() if scope == "batch" else shares[1]
        covered.append(result.low[1] <= share <= result.high[1])
        widths.append(result.high[1] - result.low[1])
        errors.append(result.prevalence[1] - share)
        at_edge.append(result.high[1] == 1)
    assert np.mean(covered) >= 0.92
    assert np.mean(widths) < 2 * 3.92 * np.sqrt(np.mean(np.square(errors)))
    # An interval that reaches 1 can miss on one side only, too seldom to count here.
    assert np.mean(covered) <= 0.995 or np.mean(at_edge) > 0.9
