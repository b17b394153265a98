"""What the data cannot support widens an interval: misfit, and scores that no label has."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax

import skquant as sq

DENSITY_TECHNIQUES = [
    sq.MaximumLikelihood(),
    sq.MaximumLikelihood("kde"),
    sq.MixtureModel(),
    sq.MedianSweep(),
    sq.AdjustedCount(),
    sq.ProbabilisticAdjustedCount(),
]
CHANGES = {
    "halved": lambda s: s / 2,
    "squared": np.square,
    "raised": lambda s: 0.5 + s / 2,
    "flattened": lambda s: expit(logit(s) / 3),
}


def covers(result, labels):
    truth = np.bincount(labels, minlength=len(result.classes)) / len(labels)
    return ((result.low <= truth) & (truth <= result.high)).all()


def width(result):
    return (result.high - result.low)[..., -1]


@pytest.fixture(scope="module")
def base(draw):
    return draw(20_000, [0.7, 0.3], 0)


def fit(technique, base, n_labels=1000):
    return technique.fit(base[0][:n_labels], base[1][:n_labels], base[0])


@pytest.mark.parametrize("technique", [*DENSITY_TECHNIQUES, sq.LearnedShift()], ids=str)
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_classifier_is_covered_and_named(technique, change, base):
    result = fit(technique, base).predict_interval(CHANGES[change](base[0]), random_state=0)
    assert covers(result, base[1])
    assert result.misfit > 0.2
    assert "Widened for misfit" in str(result)
    assert "sample of these items" in result.advice


@pytest.mark.parametrize("method", ["percentile", "posterior"])
def test_the_classic_intervals_widen_too(method, base):
    q = fit(sq.MaximumLikelihood(), base)
    result = q.predict_interval(base[0] / 2, method=method, n_resamples=100, random_state=0)
    assert covers(result, base[1])


@pytest.mark.parametrize("technique", DENSITY_TECHNIQUES, ids=str)
def test_many_classes_with_a_changed_classifier(technique, draw):
    scores, labels = draw(20_000, [0.5, 0.3, 0.2], 0)
    changed = softmax(np.log(scores) / 2 + [0, 0, 1], axis=1)
    result = fit(technique, (scores, labels)).predict_interval(changed, random_state=0)
    assert covers(result, labels)
    assert result.misfit > 0.2


def test_verdicts_beyond_the_error_rates_refute_them():
    """A judge with 20% false positives cannot flag only 2%."""
    table = sq.ScoreCounts([1, 0, 1, 0], [800, 200, 200, 800])
    q = sq.AdjustedCount().fit(table, [1, 1, 0, 0])
    result = q.predict_interval(sq.ScoreCounts([1, 0], [200, 9800]), random_state=0)
    # Against the negatives' rates, over the midpoints: nearly, as the fit is weighted.
    assert result.misfit == pytest.approx((0.18**2 / 0.11 + 0.18**2 / 0.89) ** 0.5, rel=0.1)
    assert result.high[1] > 0.2


def test_the_interval_widens_by_degrees(base):
    q = fit(sq.MaximumLikelihood(), base, 20_000)
    targets = (expit(logit(base[0]) * factor) for factor in (1, 0.92, 0.85, 0.7, 0.5))
    widths = [width(q.predict_interval(each, random_state=0)) for each in targets]
    assert np.all(np.diff(widths) > 0)
    assert widths[1] < 0.15 < widths[-1]


@pytest.mark.parametrize("shares", [[0.7, 0.3], [0.5, 0.3, 0.2]])
@pytest.mark.parametrize("has_base", [False, True])
@pytest.mark.parametrize("has_exposure", [False, True])
def test_a_true_assumption_costs_little(shares, has_base, has_exposure, draw):
    widths = []
    for seed in range(15):
        rng, (scores, labels) = np.random.default_rng(seed), draw(5000, shares, seed)
        q = sq.MaximumLikelihood().fit(scores[:1000], labels[:1000], scores if has_base else None)
        mixes = rng.dirichlet(np.ones(len(shares)), 8)
        target = np.concatenate(
            [draw(1000, mix, 99 + 8 * seed + k)[0] for k, mix in enumerate(mixes)]
        )
        options = {"sample_weight": rng.lognormal(size=8000) if has_exposure else None}
        result = sq.estimate_by_group(
            q, target, np.arange(8000) // 1000, n_resamples=200, random_state=0, **options
        )
        widths.append([width(result).mean(), width(result._unwidened()).mean()])
    wide, narrow = np.mean(widths, axis=0)
    assert wide < 1.06 * narrow


def test_only_the_odd_group_widens_and_so_do_its_differences(base):
    q, scores = fit(sq.MaximumLikelihood(), base), base[0]
    groups = np.repeat(["same", "odd"], len(scores))
    result = sq.estimate_by_group(q, np.r_[scores, scores / 2], groups, random_state=0)
    assert width(result)[0] > 0.3 > 0.1 > width(result)[1]
    assert result.to_dict()["assumption"][::2].tolist() == [
        "stable class densities, widened for misfit",
        "stable class densities",
    ]
    assert "Widened in 1 of 2 groups for misfit" in str(result)
    gap = result.difference("odd", "same")
    assert gap.low[1] < 0 < gap.high[1]
    alone = q.predict_interval(scores / 2, random_state=0)
    assert_allclose([alone.low, alone.high], [result.low[0], result.high[0]], atol=1e-6)


def test_a_misfit_that_all_groups_share_does_not_average_away(base):
    q, groups = fit(sq.MaximumLikelihood(), base), np.arange(20_000) % 20
    pooled = sq.estimate_by_group(q, base[0] / 2, groups, random_state=0).replicates.mean(axis=1)
    assert np.quantile(pooled[:, 1], 0.975) > 0.3


def test_a_learned_shift_widens_for_a_group_unlike_the_labeled_ones(draw):
    parts = [draw(2000, [1 - share, share], k) for k, share in enumerate(np.linspace(0.1, 0.8, 12))]
    scores, labels = map(np.concatenate, zip(*parts, strict=True))
    groups = np.arange(12).repeat(2000)
    keys = {"sample_groups": groups[::8], "base_groups": groups}
    q = sq.LearnedShift().fit(scores[::8], labels[::8], scores, **keys)
    assert q.shift_.stable_densities > 0.5
    assert not sq.estimate_by_group(q, scores, groups, n_resamples=20).misfit.any()
    assert covers(q.predict_interval(parts[5][0] / 2, random_state=0), parts[5][1])


def ratings(n_items, seed):
    """The lowest rating, which also marks a failed call, is positive more often than the next."""
    rng = np.random.default_rng(seed)
    scores = rng.choice(5, n_items, p=[0.2, 0.3, 0.2, 0.2, 0.1])
    return scores + 1, (rng.random(n_items) < np.array([0.7, 0.1, 0.9, 0.5, 0.9])[scores]) * 1


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.MaximumLikelihood, sq.LearnedShift])
@pytest.mark.parametrize("missing", [1, 3])
def test_a_rating_without_labels_may_be_of_either_class(make, missing):
    scores, labels = ratings(20_000, 0)
    rows = np.flatnonzero(scores != missing)[:3000]
    q = make().fit(scores[rows], labels[rows], scores)
    for result in (q.base_interval(random_state=0), q.predict_interval(scores, random_state=0)):
        assert covers(result, labels)
        assert result.unsupported_share == pytest.approx(np.mean(scores == missing))
        assert "scores that no label is near" in str(result)


def test_the_bounds_are_manskis():
    scores, labels = ratings(20_000, 0)
    is_labeled = scores > 2
    q = sq.CalibratedCount().fit(scores[is_labeled], labels[is_labeled], scores)
    result, known = q.base_interval(random_state=0), np.mean(labels * is_labeled)
    assert_allclose([result.low[1], result.high[1]], [known, known + 0.5], atol=0.015)


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.MaximumLikelihood, sq.LearnedShift])
@pytest.mark.parametrize("rule", ["predicted", "verdicts", "confident", "column"])
def test_many_classes_with_a_part_of_the_scores_unlabeled(make, rule, draw):
    scores, labels = draw(20_000, [0.5, 0.3, 0.2], 0)
    can_be_labeled = {"confident": scores.max(axis=1) > 0.8, "column": scores[:, 2] > 0.2}.get(
        rule, scores.argmax(axis=1) > 0
    )
    labels = np.where(can_be_labeled | (np.arange(20_000) % 2 == 0), labels, 1)
    scores = np.eye(3)[scores.argmax(axis=1)] if rule == "verdicts" else scores
    rows = np.flatnonzero(can_be_labeled)[:2000]
    result = make().fit(scores[rows], labels[rows], scores).base_interval(random_state=0)
    assert covers(result, labels)
    assert result.unsupported_share == pytest.approx(1 - can_be_labeled.mean(), abs=0.03)


@pytest.mark.parametrize("cut", [lambda s: s > 0.5, lambda s: np.abs(s - 0.5) > 0.3])
def test_continuous_scores_without_labels(cut, base):
    scores, labels = base
    labels = np.where(cut(scores), labels, np.arange(20_000) % 10 > 0)
    rows = np.flatnonzero(cut(scores))[:2000]
    result = (
        sq.CalibratedCount().fit(scores[rows], labels[rows], scores).base_interval(random_state=0)
    )
    assert covers(result, labels)
    assert width(result) < 1.1 - cut(scores).mean()


@given(st.integers(0, 1000), st.sampled_from([2, 3, 12]), st.sampled_from([1, 2, 8]))
def test_a_random_sample_supports_its_base_however_it_is_rounded(draw, seed, n_classes, decimals):
    scores, labels = draw(5000, np.full(n_classes, 1 / n_classes), seed)
    labeled = scores[:500].round(decimals if n_classes == 2 else 8)
    q = sq.CalibratedCount().fit(labeled, labels[:500], scores)
    assert q.base_interval(n_resamples=20).unsupported_share < 0.01


def test_a_rating_may_be_rounded_in_another_way():
    scores, labels = ratings(2000, 0)
    q = sq.CalibratedCount().fit(scores / 6, labels)
    assert q.predict_interval((scores / 6).round(2), n_resamples=20).unsupported_share == 0
    between = q.predict_interval(scores / 6 + 0.08, n_resamples=20)
    assert between.unsupported_share == pytest.approx(1)


def test_a_sample_that_favors_some_groups_too_little_to_notice():
    """Half of the groups have more positives than their scores show, and 35% more labels."""
    groups, hits = np.arange(24).repeat(500), []
    chances = np.where(groups < 12, 1.35, 1) / (6000 * 2.35)
    for seed in range(40):
        rng = np.random.default_rng(seed)
        scores = rng.random(len(groups))
        labels = (rng.random(len(groups)) < expit(scores + np.where(groups < 12, 1.5, -2.5))) * 1
        rows = rng.choice(len(groups), 1000, replace=False, p=chances)
        keys = {"sample_groups": groups[rows], "base_groups": groups}
        q = sq.LearnedShift().fit(scores[rows], labels[rows], scores, **keys)
        hits.append(covers(q.base_interval(n_resamples=400, random_state=0), labels))
    assert np.mean(hits) >= 0.9


def test_a_bias_toward_one_of_many_classes(draw):
    scores, labels = draw(10_000, np.full(20, 0.05), 0, 3)
    q = fit(sq.MaximumLikelihood(), (scores, labels))
    result = q.predict_interval(softmax(np.log(scores) + 3 * np.eye(20)[3], axis=1), random_state=0)
    assert result.low[3] < 0.05 < result.prevalence[3] - 0.05


def test_a_learned_shift_knows_a_new_kind_among_groups_that_all_misfit():
    rng, groups = np.random.default_rng(0), np.arange(12).repeat(2000)
    features = rng.normal(np.linspace(-1.5, 1.5, 12)[groups])
    scores, labels = expit(2 * features), (rng.random(24_000) < expit(2 * features)) * 1
    keys = {"sample_groups": groups[::8], "base_groups": groups}
    q = sq.LearnedShift().fit(scores[::8], labels[::8], scores, **keys)
    assert covers(q.predict_interval(scores / 2, random_state=0), labels)
    assert q.predict_interval(expit(2 * rng.normal(0.7, 1, 2000)), n_resamples=20).misfit == 0


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_an_unlabeled_verdict_may_be_any_of_many_classes(level):
    predicted = np.arange(30_000) % 30
    labels, rows = np.where(predicted < 5, 7, predicted), np.flatnonzero(predicted >= 5)[:1000]
    verdicts = np.eye(30)[predicted]
    q = sq.CalibratedCount().fit(verdicts[rows], labels[rows], verdicts)
    assert q.base_interval(confidence_level=level, random_state=0).high[7] >= 0.19
    groups = sq.estimate_by_group(q, verdicts, predicted < 5, confidence_level=level)
    assert groups.difference(True, False).high[7] >= 0.95


def test_a_predicted_class_that_is_labeled_only_where_it_is_sure(draw):
    scores, labels = draw(20_000, [0.4, 0.3, 0.3], 0)
    is_left_out = (scores.argmax(axis=1) == 2) & (scores[:, 2] < 0.9)
    rows = np.flatnonzero(~is_left_out)[:3000]
    result = sq.CalibratedCount().fit(scores[rows], labels[rows], scores).base_interval()
    assert result.unsupported_share == pytest.approx(is_left_out.mean(), abs=0.02)


def test_a_skipped_step_of_a_fine_rating():
    scores = np.delete(np.arange(21), 10).repeat(20)
    q = sq.CalibratedCount().fit(scores, np.arange(400) % 20 < scores)
    assert q.predict_interval([9.5, 10, 11, 3.4], n_resamples=20).unsupported_share > 0.2
    assert q.predict_interval([9.5, 11, 3.4], n_resamples=20).unsupported_share == 0


def test_copies_in_a_cluster_are_no_rating(draw):
    scores, labels = draw(2000, [0.5, 0.3, 0.2], 0)
    rows = np.arange(60).repeat(20)
    q = sq.CalibratedCount().fit(scores[rows], labels[rows], scores, clusters=rows)
    assert q.base_interval(n_resamples=20).unsupported_share == 0


def test_widening_never_pulls_a_bound_in(base):
    """Allowances toward the base's share would lift a rare share's lower bound."""
    q, (scores, labels) = fit(sq.MaximumLikelihood(), base), base
    rare = np.r_[scores[labels == 0][:4500], scores[labels == 1][:500]]
    target = np.concatenate([expit(logit(rare) * factor) for factor in np.linspace(0.8, 1, 12)])
    wide = sq.estimate_by_group(q, target, np.arange(12).repeat(5000), random_state=0)
    narrow = wide._unwidened()
    assert wide.misfit.any()
    assert np.all((wide.low <= narrow.low) & (narrow.high <= wide.high))
