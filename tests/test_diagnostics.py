"""Each diagnostic's verdicts, against cases whose answer is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2_contingency

import skquant as sq
from skquant.diagnostics import (
    check_fit,
    check_second_sample,
    check_two_classifiers,
    compare_assumptions,
    detect_classifier_change,
)
from skquant.diagnostics._results import combine

QUICK = {"n_resamples": 200, "random_state": 0}


def scenario(name, technique=sq.MaximumLikelihood, n_labels=1000, seed=0):
    data = sq.datasets.make_scenario(name, random_state=seed)
    base = data.base_scores
    rows = sq.select_calibration_sample(base, n_labels, method="equal", random_state=seed).indices
    return technique().fit(base[rows], data.base_labels[rows], base), data, rows


@pytest.fixture(scope="module")
def strong():
    return scenario("intrinsic-strong")[:2]


class TestCompareAssumptions:
    @pytest.mark.parametrize("name", ["intrinsic-weak", "extrinsic-weak"])
    def test_only_the_right_assumption_is_near_the_truth_and_the_envelope_holds_it(self, name):
        q, data, _ = scenario(name)
        result, truth = compare_assumptions(q, data.target_scores, **QUICK), data.target_prevalence
        for assumption in ("curve", "densities"):
            error = getattr(result, assumption).prevalence[1] - truth[1]
            assert (abs(error) < 0.1) == (assumption == data.assumption)
        assert result.low[1] < truth[1] < result.high[1]

    def test_matches_each_technique_fitted_on_its_own(self, job, fitted):
        result = compare_assumptions(fitted, job.target, **QUICK)
        defaults = {"curve": sq.CalibratedCount, "densities": sq.MaximumLikelihood}
        for name, kind in defaults.items():
            alone = fitted if fitted.assumption == kind.assumption else kind().fit(*job.fit_args)
            expected = alone.predict_prevalence(job.target)
            tolerance = 1e-4 if job.target.ndim == 1 else 0.02
            assert_allclose(getattr(result, name).prevalence, expected, atol=tolerance)

    def test_the_base_itself_shows_no_disagreement(self, strong):
        q, data = strong
        assert compare_assumptions(q, data.base_scores, **QUICK).passed

    def test_groups_give_a_table(self):
        q, data, _ = scenario("intrinsic-weak")
        scores, sites = np.r_[data.base_scores, data.target_scores], np.repeat(["a", "b"], 20_000)
        result = compare_assumptions(q, scores, {"site": sites}, **QUICK)
        assert result.overlaps[:, 1].tolist() == [True, False]
        assert not result.passed
        assert "disagree in 1 of 2 groups" in str(result)
        frame = result.to_frame()
        assert frame[["site", "class"]].to_numpy().tolist() == [
            [s, k] for s in "ab" for k in (0, 1)
        ]
        assert_array_equal(frame["low"], np.minimum(frame["curve_low"], frame["densities_low"]))
        by_site = compare_assumptions({"a": q, "b": q}, scores, sites, **QUICK)
        assert_allclose(by_site.densities.prevalence, result.densities.prevalence)

    def test_constant_scores_leave_the_envelope_wide_open(self):
        q = sq.CalibratedCount().fit(np.full(100, 0.5), np.arange(100) < 30)
        result = compare_assumptions(q, np.full(50, 0.5), **QUICK)
        assert result.densities is None
        assert (result.low[1], result.high[1]) == (0, 1)
        assert "do not tell the classes apart" in str(result)
        assert result.to_frame()["densities"].isna().all()


class TestFit:
    def test_label_shift_passes_and_halved_scores_fail_loudly(self, job, fitted):
        assert check_fit(fitted, job.target).passed
        halved = job.target / 2 if job.target.ndim == 1 else job.target / 2 + 1 / 6
        result = check_fit(fitted, halved)
        assert result.p_value < 1e-6
        assert str(result).startswith("Fit check FAILED")

    def test_share_outside_the_labeled_range(self):
        q = sq.CalibratedCount().fit(np.linspace(0.2, 0.7, 100), np.arange(100) % 3 == 0)
        target = [0.1, 0.2, 0.5, 0.7, 0.9]
        assert check_fit(q, target).outside_share == pytest.approx(2 / 5)
        weighted = check_fit(q, target, sample_weight=[1, 1, 1, 1, 6])
        assert weighted.outside_share == pytest.approx(7 / 10)
        assert "the curve is a guess" in str(weighted)

    def test_with_useless_ratings_it_is_the_g_test_of_base_against_target(self):
        base, target, ratings = [300, 300, 300], [80, 100, 130], np.array([1.0, 2, 3])
        q = sq.CalibratedCount().fit(
            np.repeat(ratings, 20_000), np.arange(60_000) % 2, sq.ScoreCounts(ratings, base)
        )
        expected = chi2_contingency([base, target], lambda_="log-likelihood").pvalue
        found = check_fit(q, sq.ScoreCounts(ratings, target)).p_value
        assert expected <= found < 2 * expected

    def test_verdicts_cannot_be_tested(self, strong):
        _, data = strong
        q = sq.AdjustedCount().fit(data.base_scores[:500].round(), data.base_labels[:500])
        result = check_fit(q, data.target_scores.round())
        assert result.passed
        assert not result.is_testable
        assert "almost any target" in str(result)

    def test_rounded_ratings_are_the_same_ratings(self, strong):
        _, data = strong
        base, target = (np.round(3 * s) / 3 for s in (data.base_scores, data.target_scores))
        q = sq.CalibratedCount().fit(base[:1000], data.base_labels[:1000], base)
        assert check_fit(q, target.round(3)).p_value == pytest.approx(check_fit(q, target).p_value)
        assert not check_fit(q, target * 0.9).passed

    def test_weights_change_the_target_that_is_tested(self, strong):
        q, data = strong
        scores = np.r_[data.target_scores, data.target_scores / 2]
        assert not check_fit(q, scores).passed
        assert check_fit(q, scores, sample_weight=np.repeat([7, 0], 20_000)).passed

    def test_a_change_of_items_that_mimics_one_of_shares_shows_only_in_labels(self):
        q, data, _ = scenario("intrinsic-weak", n_labels=2000)
        scores, rng = data.target_scores, np.random.default_rng(0)
        by_old_curve = (rng.random(len(scores)) < q.calibrator_.curve_(scores)).astype(int)
        assert check_fit(q, scores).passed
        result = check_second_sample(q, scores[:2000], by_old_curve[:2000], scores, **QUICK)
        assert result.plausible == ("curve",)


class TestTwoClassifiers:
    def test_favors_densities_under_label_shift(self):
        q, data, rows = scenario("intrinsic-weak")
        rng = np.random.default_rng(0)
        base, target = (rng.normal(3 * y) for y in (data.base_labels, data.target_labels))
        result = check_two_classifiers(q, data.target_scores, base[rows], target, base, **QUICK)
        assert result.plausible == ("densities",)
        assert result.passed
        assert result.gaps["densities"] < 0.05 < 0.15 < result.gaps["curve"]
        assert "favors the assumption of stable class densities" in str(result)

    def test_favors_the_curve_when_the_mix_of_topics_shifts(self):
        rng = np.random.default_rng(0)
        topics = [rng.random(20_000) < share for share in (0.3, 0.6)]
        labels = [rng.random(20_000) < 0.2 + 0.3 * topic for topic in topics]
        # The first classifier sees only the topic; the second also sees a clue to the class.
        base, target = (1.0 * topic for topic in topics)
        other_base, other = (
            2.0 * topic + (y ^ (rng.random(20_000) < 0.05))
            for topic, y in zip(topics, labels, strict=True)
        )
        q = sq.CalibratedCount().fit(base[:4000], labels[0][:4000], base)
        result = check_two_classifiers(q, target, other_base[:4000], other, other_base, **QUICK)
        assert result.plausible == ("curve",)

    def test_the_second_classifier_gets_the_weights_of_the_first_ones_sample(self):
        q, data, rows = scenario("intrinsic-strong")
        assert data.base_labels[rows].mean() > 0.3
        other = np.random.default_rng(0).normal(data.base_labels / 2)
        for other_base in (other, None):
            result = check_two_classifiers(
                q, data.base_scores, other[rows], other, other_base, **QUICK
            )
            assert result.second.curve.prevalence[1] == pytest.approx(0.2, abs=0.025)

    def test_a_classifier_agrees_with_itself_in_every_group(self, job):
        q, groups = sq.CalibratedCount().fit(*job.fit_args), np.arange(len(job.target)) % 3
        result = check_two_classifiers(
            q, job.target, job.fit_args[0], job.target, job.base, groups=groups, **QUICK
        )
        assert result.plausible == ("curve", "densities")
        assert max(result.gaps.values()) < 0.015
        assert "cannot choose" in str(result)


class TestSecondSample:
    @pytest.mark.parametrize("name", ["intrinsic-weak", "extrinsic-weak"])
    @pytest.mark.parametrize("has_target", [True, False])
    def test_names_the_stable_property(self, name, has_target):
        q, data, _ = scenario(name)
        target = data.target_scores
        picked = sq.select_calibration_sample(target, 800, method="equal", random_state=1)
        rows = picked.indices
        design = (
            {"target_scores": target} if has_target else {"sample_weight": picked.sample_weight}
        )
        result = check_second_sample(q, target[rows], data.target_labels[rows], **design, **QUICK)
        assert result.plausible == (data.assumption,)
        assert result.passed == (data.assumption == "densities")
        assert result.labeled.low[1] < data.target_prevalence[1] < result.labeled.high[1]

    def test_a_new_classifier_changes_both(self, strong):
        q, data = strong
        result = check_second_sample(q, data.target_scores[:500] / 2, data.target_labels[:500])
        assert result.plausible == ()
        assert "LearnedShift" in str(result)

    def test_more_of_the_base_changes_neither(self, job):
        q = sq.CalibratedCount().fit(*job.fit_args)
        result = check_second_sample(q, job.base[:800], job.base_labels[:800], job.base, **QUICK)
        assert result.plausible == ("curve", "densities")

    def test_many_classes(self, draw):
        q = sq.CalibratedCount().fit(*draw(3000, [0.6, 0.2, 0.1, 0.1], 0))
        result = check_second_sample(q, *draw(1500, [0.1, 0.1, 0.2, 0.6], 1), **QUICK)
        assert result.plausible == ("densities",)
        assert not result.passed

    def test_copies_of_an_item_are_not_more_evidence(self, strong):
        q, data = strong
        scores, labels = data.base_scores[:100], data.base_labels[:100]
        rows = np.repeat(np.arange(100), 30)
        result = check_second_sample(q, scores[rows], labels[rows], clusters=rows, **QUICK)
        assert result.plausible == ("curve", "densities")


class TestClassifierChange:
    weeks = np.arange(20_000) // 500

    def test_finds_each_change_and_names_its_date(self, strong):
        q, data = strong
        days = np.datetime64("2022-01-02") + 7 * self.weeks
        is_new = (self.weeks >= 17) & (self.weeks < 30)
        result = detect_classifier_change(q, data.target_scores ** (1 + is_new), days)
        assert result.changes == [np.datetime64("2022-05-01"), np.datetime64("2022-07-31")]
        assert "at 2022-05-01 and 2022-07-31 (" in str(result)

    def test_a_jump_in_prevalence_is_no_change(self, job):
        q, scores = sq.CalibratedCount().fit(*job.fit_args), np.r_[job.base[:6000], job.target]
        result = detect_classifier_change(q, scores, np.arange(12_000) // 500)
        assert (result.passed, result.period, result.changes) == (True, None, [])

    def test_many_classes(self, draw):
        shares = [0.4, 0.3, 0.2, 0.1]
        q = sq.CalibratedCount().fit(*draw(2000, shares, 0))
        scores = np.r_[draw(12_000, shares, 1)[0], draw(8000, shares, 2, separation=3)[0]]
        assert detect_classifier_change(q, scores, self.weeks).changes == [24]

    def test_one_odd_week_is_no_change(self, strong):
        q, data = strong
        scores = data.target_scores / np.where(self.weeks == 20, 2, 1)
        assert detect_classifier_change(q, scores, self.weeks).passed

    def test_rows_may_come_in_any_order(self, strong):
        q, data = strong
        scores = data.target_scores / np.where(self.weeks < 9, 1, 2)
        frame = pd.DataFrame({"score": scores, "week": self.weeks}).sample(frac=1, random_state=0)
        assert detect_classifier_change(q, frame["score"], frame["week"]).changes == [9]

    def test_numbered_text_is_put_in_order_by_its_numbers(self, strong):
        q, data = strong
        scores, weeks = data.target_scores / np.where(self.weeks < 9, 1, 2), self.weeks.astype(str)
        assert detect_classifier_change(q, scores, "week " + weeks).changes == ["week 9"]

    def test_too_few_periods_says_so(self, strong):
        q, data = strong
        result = detect_classifier_change(q, data.target_scores, self.weeks // 8)
        assert str(result).startswith("Too few periods")


def test_p_values_combine_by_simes_rule():
    assert combine([0.04, 0.03, 0.5]) == pytest.approx(0.06)
    assert combine([]) == 1
