"""Jobs on which a simpler method is biased, or covers far less than it claims."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import skquant as sq

JUDGE = np.array([[0.85, 0.14, 0.01], [0.30, 0.55, 0.15], [0.02, 0.28, 0.70]])


def binary(rng, n_items, share, separation=2.0):
    labels = (rng.random(n_items) < share).astype(int)
    return expit(rng.normal(separation * (labels - 0.5))), labels


def coverage(trial, repeats=150):
    results = [trial(np.random.default_rng(seed)) for seed in range(repeats)]
    return np.mean([result.low[1] <= truth <= result.high[1] for result, truth in results])


def test_a_three_way_judge_gets_its_own_confusion_matrix():
    def verdicts(counts):
        cells = np.round(JUDGE * np.array(counts)[:, None]).astype(int).ravel()
        return np.eye(3)[np.tile(range(3), 3).repeat(cells)], np.arange(3).repeat(counts)

    scores, labels = verdicts([5000, 3000, 2000])
    q = sq.MaximumLikelihood().fit(scores, labels)
    assert_allclose(
        q.predict_prevalence(verdicts([1500, 2500, 6000])[0]), [0.15, 0.25, 0.6], atol=0.01
    )
    chances = (JUDGE * [[0.5], [0.3], [0.2]]).T
    expected = chances / chances.sum(axis=1, keepdims=True)
    assert_allclose(q.calibrator_.predict_proba(np.eye(3)), expected, atol=0.005)


def test_a_difference_between_rare_shares_is_covered():
    def trial(rng):
        base, labels = binary(rng, 5000, 0.2, 1)
        (a, in_a), (b, in_b) = (binary(rng, 20_000, share, 1) for share in (0.04, 0.01))
        q = sq.AdjustedCount().fit(base[:200], labels[:200], base)
        both = sq.estimate_by_group(q, np.r_[a, b], np.repeat([0, 1], 20_000), random_state=rng)
        return both.difference(0, 1), in_a.mean() - in_b.mean()

    assert coverage(trial) > 0.9


def test_a_difference_between_huge_similar_groups_keeps_the_slopes_error():
    grid = np.linspace(-6, 5, 600)
    counts = [np.round(1e5 * np.exp(-((grid - mean) ** 2) / 2)) for mean in (-0.95, -1)]
    target = sq.ScoreCounts(expit(np.tile(grid, 2)), np.concatenate(counts))
    first, second = (np.average(expit(grid - 1), weights=each) for each in counts)

    def trial(rng):
        base = rng.normal(-1, 1, 5000)
        labels = rng.random(300) < expit(base[:300] - 1)
        q = sq.CalibratedCount().fit(expit(base[:300]), labels, expit(base))
        both = sq.estimate_by_group(q, target, np.repeat([0, 1], 600), random_state=rng)
        return both.difference(0, 1), first - second

    assert coverage(trial) > 0.9


def test_a_case_control_sample_with_its_weights_is_unbiased():
    errors = []
    for seed in range(60):
        base, labels = binary(np.random.default_rng(seed), 10_000, 0.05)
        rows = np.r_[np.flatnonzero(labels)[:150], np.flatnonzero(1 - labels)[:150]]
        weights = np.bincount(labels)[labels[rows]]
        q = sq.CalibratedCount().fit(base[rows], labels[rows], base, sample_weight=weights)
        errors.append(q.base_prevalence_[1] - labels.mean())
    assert abs(np.mean(errors)) < 0.003


def test_clusters_of_uneven_size_are_covered():
    def trial(rng):
        clusters = np.arange(500).repeat(np.ceil(rng.lognormal(1.5, 1.3, 500)).astype(int))
        labels = rng.random(len(clusters)) < expit(rng.normal(-1.4, 1.5, 500))[clusters]
        base, rows = expit(rng.normal(2 * labels - 1.0)), clusters < 50
        q = sq.CalibratedCount().fit(base[rows], labels[rows], base, clusters=clusters[rows])
        return q.base_interval(random_state=rng), labels.mean()

    assert coverage(trial) > 0.9


@pytest.mark.parametrize("make", [sq.CalibratedCount, sq.LearnedShift])
class TestExposureIsFoundInTheBase:
    @pytest.fixture
    def data(self):
        rng = np.random.default_rng(0)
        base, labels = binary(rng, 20_000, 0.1)
        return base, labels, rng.lognormal(1.6 * labels, 0.5)

    def test_if_the_classes_differ_in_it(self, make, data):
        base, labels, views = data
        sample = base[:2000], labels[:2000], base
        found = make().fit(*sample, base_weight=views).base_prevalence_
        assert_allclose(
            found, make().fit(*sample, base_weight=views, exposure=views[:2000]).base_prevalence_
        )
        assert found[1] == pytest.approx(np.average(labels, weights=views), abs=0.03)

    def test_even_if_they_differ_too_little_for_a_test_to_show(self, make, data):
        base, labels, _ = data
        views = np.random.default_rng(1).lognormal(0.2 * labels)
        sample = base[:300], labels[:300], base
        found, given = (
            make().fit(*sample, base_weight=views, exposure=own).base_interval(random_state=0)
            for own in (None, views[:300])
        )
        assert_allclose([found.low, found.high], [given.low, given.high])

    @pytest.mark.parametrize("is_given", [False, True])
    def test_but_never_counted_twice(self, make, data, is_given):
        base, labels, views = data
        rows = np.random.default_rng(1).choice(len(base), 1000, False, views / views.sum())
        sample, exposure = (base[rows], labels[rows], base), views[rows] if is_given else None
        with pytest.raises(ValueError, match=r"chosen for it.*sample_weight"):
            make().fit(*sample, base_weight=views, exposure=exposure)
        q = make().fit(*sample, base_weight=views, exposure=exposure, sample_weight=1 / views[rows])
        assert q.base_prevalence_[1] == pytest.approx(np.average(labels, weights=views), abs=0.03)

    def test_nor_where_the_lean_is_too_slight_to_refuse(self, make, data):
        base, labels = binary(np.random.default_rng(0), 20_000, 0.4, 1)
        views = np.random.default_rng(1).lognormal(0.6 * labels, 0.15)

        def trial(rng):
            rows = rng.choice(len(base), 200, False, views / views.sum())
            q = make().fit(base[rows], labels[rows], base, base_weight=views, exposure=views[rows])
            return q.base_interval(random_state=rng), np.average(labels, weights=views)

        hits = []
        for seed in range(40):
            with suppress(ValueError):
                result, truth = trial(np.random.default_rng(seed))
                hits.append(result.low[1] <= truth <= result.high[1])
        assert len(hits) > 25
        assert np.mean(hits) > 0.9

    def test_and_a_sample_chosen_by_score_is_not_taken_for_that(self, make, data):
        base, labels, _ = data
        views = np.random.default_rng(1).lognormal(4 * base + labels, 0.5)
        rows = sq.select_calibration_sample(base, 1500, method="equal", random_state=0).indices
        q = make().fit(base[rows], labels[rows], base, base_weight=views)
        assert q.base_prevalence_[1] == pytest.approx(np.average(labels, weights=views), abs=0.04)

    def test_or_else_asked_for(self, make, data):
        base, labels, views = data
        for scores, whole, weights in (
            (base[:500], iter([base]), iter([views])),
            (base[:500].round(2), base.round(2), views),
            (base[:500] / 2, base, views),
            (base[:500].round(), sq.ScoreCounts([0, 1], [9000, 11_000]), [2.5, 4.0]),
        ):
            with pytest.raises(ValueError, match="Pass exposure="):
                make().fit(scores, labels[:500], whole, base_weight=weights)

    def test_and_the_base_must_have_it_too(self, make, data):
        base, labels, views = data
        with pytest.raises(ValueError, match="needs base_weight"):
            make().fit(base[:500], labels[:500], base, exposure=views[:500])

    def test_unless_all_items_have_the_same(self, make, data):
        sample = data[0][:500].round(1), data[1][:500], data[0].round(1)
        found = make().fit(*sample, base_weight=np.full(20_000, 3)).base_prevalence_
        assert_allclose(found, make().fit(*sample).base_prevalence_)


@pytest.mark.parametrize("span", [0.1, 0.002])
def test_the_grid_resolves_probabilities_in_a_narrow_range(span):
    rng = np.random.default_rng(0)
    (scores, labels), target = binary(rng, 500, 0.1), 0.5 + span * binary(rng, 20_000, 0.3)[0]
    q = sq.CalibratedCount().fit(0.5 + span * scores, labels)
    exact = q.calibrator_.predict_proba(target).mean(axis=0)
    assert_allclose(q.predict_prevalence(target), exact, atol=1e-4)


def test_rounded_scores_stay_on_their_side_of_an_edge():
    q = sq.CalibratedCount("binning").fit([0.65, 0.65, 0.75, 0.75], [0, 0, 1, 1])
    assert_allclose(q.predict_prevalence([0.69, 0.7, 0.7, 0.7]), [0.25, 0.75])


def test_a_useless_classifier_rules_out_no_share():
    def trial(rng):
        base, labels = binary(rng, 5000, 0.3, 0.1)
        target, in_target = binary(rng, 1000, 0.6, 0.1)
        q = sq.MaximumLikelihood().fit(base[:100], labels[:100], base)
        return q.predict_interval(target, random_state=rng), in_target.mean()

    assert coverage(trial, 300) > 0.9
