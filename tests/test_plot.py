"""What the plots draw, read back from their axes."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import beta, binomtest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skquant as sq
from skquant import plot
from skquant.diagnostics import compare_assumptions
from skquant.model_selection import evaluate_bags

Figure = pytest.importorskip("matplotlib.figure").Figure
QUICK = {"n_resamples": 100, "random_state": 0}
BASE, LABELS = sq.datasets.make_intrinsic(20_000, 0.3, positive=(5, 3), random_state=0)
TARGET, TRUTH = sq.datasets.make_intrinsic(6000, 0.6, positive=(5, 3), random_state=1)
WEEKS = np.arange(6000) // 1000


def axes():
    return Figure(layout="constrained").subplots()


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def areas(ax):
    """The heights of each stepped area or outline."""
    return [each.values - each.baseline for each in (patch.get_data() for patch in ax.patches)]


def draw_all(q, target, labels, groups):
    return [
        plot.CalibrationDisplay.from_estimator(q, ax=axes()),
        plot.JointDisplay.from_estimator(q, target, ax=axes()),
        plot.ClassDensitiesDisplay.from_estimator(q, ax=axes()),
        plot.MixtureFitDisplay.from_estimator(q, target, ax=axes()),
        plot.LikelihoodDisplay.from_estimator(q, target, random_state=0, ax=axes()),
        plot.MedianSweepDisplay.from_estimator(q, target, ax=axes()),
        plot.TrendDisplay.from_estimator(q, target, groups, ax=axes(), **QUICK),
        plot.TrueVsEstimatedDisplay.from_estimator(q, target, labels, groups, ax=axes(), **QUICK),
    ]


@pytest.fixture(scope="module")
def q():
    rows = sq.select_calibration_sample(BASE, 3000, method="equal", random_state=0).indices
    return sq.MaximumLikelihood().fit(BASE[rows], LABELS[rows], BASE)


def true_curve(scores):
    return expit(logit(0.3) + beta.logpdf(scores, 5, 3) - beta.logpdf(scores, 2, 5))


class TestCalibration:
    def test_the_line_is_the_fitted_curve_and_the_band_holds_the_true_one(self, q):
        display = plot.CalibrationDisplay.from_estimator(q, ax=axes())
        (curve,), (x, y) = display.curves, display.ax_.lines[0].get_data()
        assert_allclose(y, q.calibrator_.curve_(x))
        assert np.mean((curve.low <= true_curve(x)) & (true_curve(x) <= curve.high)) > 0.9
        assert np.median(curve.high - curve.low) < 0.08
        outline = display.ax_.collections[0].get_paths()[0].vertices[:, 1]
        assert set(outline) == {*curve.low, *curve.high}

    def test_a_curve_of_the_wrong_shape_leaves_its_band(self):
        labels = np.random.default_rng(0).random(4000) < 0.9 - 3 * (BASE[:4000] - 0.5) ** 2
        q = sq.CalibratedCount(calibration="platt").fit(BASE[:4000], labels)
        (curve,) = plot.CalibrationDisplay.from_estimator(q, ax=axes()).curves
        assert np.mean((curve.chances < curve.low) | (curve.chances > curve.high)) > 0.5

    def test_ratings_get_exact_binomial_intervals(self):
        ratings, labels = np.ceil(3 * BASE[:600]), LABELS[:600]
        q = sq.CalibratedCount().fit(ratings, labels)
        display = plot.CalibrationDisplay.from_estimator(q, confidence_level=0.9, ax=axes())
        for (rating, low), (_, high) in display.ax_.collections[0].get_segments():
            own = labels[ratings == rating]
            assert_allclose((low, high), binomtest(own.sum(), len(own)).proportion_ci(0.9), 1e-5)

    def test_shows_the_class_that_the_score_speaks_for(self):
        q = sq.CalibratedCount().fit(BASE[:500], np.array(["fine", "abusive"])[LABELS[:500]])
        display = plot.CalibrationDisplay.from_estimator({"web": q, "app": q}, ax=axes())
        assert display.ax_.get_ylabel() == "Chance of abusive"
        assert legend(display)[:2] == ["web", "app"]
        assert display.curves[0].chances[-1] > 0.9


class TestHistograms:
    def test_joint_bars_are_the_histogram_and_areas_the_shares(self, q):
        display = plot.JointDisplay.from_estimator(q, ax=axes())
        drawn = np.array(areas(display.ax_))
        assert_allclose(drawn.sum(axis=1), q.base_prevalence_)
        assert_allclose(drawn.sum(axis=0), np.histogram(BASE, display.edges)[0] / 20_000, atol=1e-3)

    def test_a_targets_joint_has_its_weighted_estimate(self, q):
        display = plot.JointDisplay.from_estimator(q, TARGET, sample_weight=TARGET, ax=axes())
        expected = q.predict_prevalence(TARGET, sample_weight=TARGET)
        assert_allclose(np.sum(areas(display.ax_), axis=1), expected, atol=1e-4)

    def test_class_densities_are_the_generators(self, q):
        display = plot.ClassDensitiesDisplay.from_estimator(q, n_bins=10, ax=axes())
        expected = [np.diff(beta.cdf(display.edges, *shape)) for shape in ((2, 5), (5, 3))]
        assert_allclose(areas(display.ax_)[1::2], expected, atol=0.03)

    def test_the_mixture_fits_a_shifted_target_but_not_a_halved_one(self, q):
        gaps = []
        for target in (TARGET, TARGET / 2):
            display = plot.MixtureFitDisplay.from_estimator(q, target, ax=axes())
            observed, *classes = areas(display.ax_)
            assert_allclose(observed, np.histogram(target, display.edges)[0] / 6000, atol=3e-3)
            gaps.append(np.abs(observed - sum(classes)).sum())
        assert gaps[0] < 0.1 < 0.3 < gaps[1]

    def test_ratings_get_a_bar_and_a_tick_each(self):
        q = sq.CalibratedCount().fit(np.ceil(5 * BASE), LABELS)
        ax = plot.JointDisplay.from_estimator(q, ax=axes()).ax_
        assert [label.get_text() for label in ax.get_xticklabels()] == list("12345")
        assert_allclose(sum(areas(ax)), np.bincount(np.ceil(5 * BASE).astype(int))[1:] / 20_000)

    def test_overconfident_scores_are_spread_by_log_odds(self, q):
        assert plot.JointDisplay.from_estimator(q, ax=axes()).ax_.get_xscale() == "linear"
        sure = sq.CalibratedCount().fit(expit(6 * logit(BASE)), LABELS)
        ax = plot.JointDisplay.from_estimator(sure, ax=axes()).ax_
        assert ax.get_xscale() == "logit"
        assert sum(areas(ax)).sum() == pytest.approx(1)
        assert sum(areas(ax)).max() < 0.2


class TestSolutions:
    def test_the_likelihood_of_perfect_verdicts_is_binomial(self):
        q = sq.MaximumLikelihood().fit(LABELS.astype(float), LABELS)
        target = np.arange(100) < 30
        ax = plot.LikelihoodDisplay.from_estimator(q, target * 1.0, ax=axes()).ax_
        x, y = ax.lines[0].get_data()
        assert_allclose(y, beta.pdf(x, 31, 71) / beta.pdf(0.3, 31, 71), atol=0.01)
        (low, _), (high, _) = ax.collections[1].get_segments()[0]
        assert_allclose((low, high), binomtest(30, 100).proportion_ci(), atol=0.02)

    def test_the_sweep_shows_each_thresholds_adjusted_count(self):
        scores, labels = BASE[:3000], LABELS[:3000]
        sweep = sq.MedianSweep().fit(scores, labels)
        dots, median = plot.MedianSweepDisplay.from_estimator(sweep, TARGET, ax=axes()).ax_.lines
        thresholds, estimates = dots.get_data()
        fpr, tpr, flagged = (
            (each[:, None] >= thresholds).mean(axis=0)
            for each in (scores[labels == 0], scores[labels == 1], TARGET)
        )
        assert_allclose(estimates, (flagged - fpr) / (tpr - fpr), atol=2e-3)
        assert median.get_ydata()[0] == pytest.approx(sweep.predict_prevalence(TARGET)[1])


class TestGroups:
    def test_a_trend_has_a_line_and_a_band_for_each_value_of_the_other_key(self, q):
        keys = {"day": np.datetime64("2024-01-01") + 7 * WEEKS, "site": np.tile(["a", "b"], 3000)}
        result = sq.estimate_by_group(q, TARGET, keys, **QUICK)
        changes = [np.datetime64("2024-01-15")]
        display = plot.TrendDisplay.from_result(result, changes=changes, ax=axes())
        ax = display.ax_
        assert (ax.get_xlabel(), legend(display)) == ("day", ["a", "b", "Classifier changed"])
        for site in range(2):
            assert_array_equal(ax.lines[site].get_ydata(), result.prevalence[site::2, 1])
            outline = ax.collections[site].get_paths()[0].vertices[:, 1]
            assert set(outline) == {*result.low[site::2, 1], *result.high[site::2, 1]}
        assert ax.lines[2].get_xdata()[0] == ax.lines[0].get_xdata()[2]

    @pytest.mark.parametrize(
        "days",
        [
            np.array([f"2024-0{month}" for month in range(1, 7)]),
            np.array([date(2024, month, 1) for month in range(1, 7)]),
            pd.period_range("2024-01", periods=6, freq="M"),
            pd.date_range("2024-01", periods=6, freq="MS", tz="UTC"),
        ],
    )
    def test_every_kind_of_date_is_placed_by_the_calendar(self, q, days):
        ax = plot.TrendDisplay.from_estimator(q, TARGET, days[WEEKS], ax=axes(), n_resamples=0).ax_
        assert_allclose(np.diff(ax.lines[0].get_xdata()), [31, 29, 31, 30, 31])

    def test_named_groups_get_error_bars_in_natural_order(self, q):
        result = sq.estimate_by_group(q, TARGET, np.repeat(["site 9", "site 10"], 3000), **QUICK)
        ax = plot.TrendDisplay.from_result(result, ax=axes()).ax_
        assert [label.get_text() for label in ax.get_xticklabels()] == ["site 9", "site 10"]
        assert_allclose(
            ax.collections[0].get_segments()[0], [[1, result.low[0, 1]], [1, result.high[0, 1]]]
        )

    def test_both_assumptions_share_their_lines_color(self, q):
        both = compare_assumptions(q, TARGET, (np.tile(["a", "b"], 3000), WEEKS), **QUICK)
        curve, densities, other, _ = plot.TrendDisplay.from_result(both, ax=axes()).ax_.lines
        assert_array_equal(densities.get_ydata(), both.densities.prevalence[:6, 1])
        assert curve.get_color() == densities.get_color() != other.get_color()
        assert curve.get_linestyle() != densities.get_linestyle()

    def test_too_many_lines_are_cut_and_the_plot_says_so(self, q):
        keys = np.arange(6000) % 12, WEEKS
        ax = plot.TrendDisplay.from_estimator(q, TARGET, keys, ax=axes(), n_resamples=0).ax_
        assert ax.get_legend().get_title().get_text() == "The largest 8 of 12 series"
        # Color is never the only difference.
        assert len({line.get_color() for line in ax.lines}) == 8
        assert len({str(line._unscaled_dash_pattern) for line in ax.lines}) == 8

    def test_true_against_estimated(self, q):
        views = 1 + np.arange(6000) % 7
        display = plot.TrueVsEstimatedDisplay.from_estimator(
            q, TARGET, TRUTH, WEEKS, sample_weight=views, n_resamples=0, ax=axes()
        )
        x, y = display.ax_.lines[0].get_data()
        assert_allclose(x, np.bincount(WEEKS, views * TRUTH) / np.bincount(WEEKS, views))
        expected = sq.estimate_by_group(q, TARGET, WEEKS, sample_weight=views, n_resamples=0)
        assert_allclose(y, expected.prevalence[:, 1])

    def test_bags_bring_their_own_truth(self, q):
        bags = evaluate_bags(q, TARGET, TRUTH, shift="label", random_state=0)
        x, y = plot.TrueVsEstimatedDisplay.from_result(bags, ax=axes()).ax_.lines[0].get_data()
        assert_array_equal((x, y), (bags.true[:, 1], bags.estimated[:, 1]))

    def test_plain_shares_give_their_mean_error(self):
        display = plot.TrueVsEstimatedDisplay.from_result([0.2, 0.5], [0.1, 0.7], ax=axes())
        assert legend(display)[0] == "class 1: off by 15 points"


class TestEveryPlot:
    def test_any_technique_lends_its_calibration(self, job, fitted):
        rows = slice(1000)
        displays = draw_all(fitted, job.base[rows], job.base_labels[rows], np.arange(1000) % 2)
        base_shares = np.bincount(job.base_labels) / len(job.base)
        assert_allclose(displays[3].mass.sum(axis=0), base_shares, atol=0.08)
        assert_allclose(displays[4].interval.prevalence, base_shares, atol=0.08)

    def test_pipelines_and_sources_draw_the_same(self):
        items, target = logit(BASE[:1000])[:, None], logit(TARGET)[:, None]
        plain = sq.MaximumLikelihood().fit(BASE[:1000], LABELS[:1000])
        expected = list(map(legend, draw_all(plain, TARGET, TRUTH, WEEKS)[:6]))
        for q in (
            make_pipeline(FunctionTransformer(expit), sq.MaximumLikelihood()),
            sq.MaximumLikelihood(source=sq.ScoreSource(expit)),
        ):
            displays = draw_all(q.fit(items, LABELS[:1000]), target, TRUTH, WEEKS)
            assert list(map(legend, displays[:6])) == expected

    def test_of_many_classes_the_targets_largest_are_shown(self, draw):
        shares = np.arange(1, 11) / 55
        q = sq.MaximumLikelihood().fit(*draw(3000, shares[::-1], 0, separation=3))
        displays = draw_all(q, *draw(6000, shares, 1, separation=3), WEEKS)
        for display in (displays[1], *displays[3:]):
            names = [name.partition(":")[0] for name in legend(display)]
            assert "class 9" in names
            assert "class 0" not in names
        assert displays[1].mass.sum() == pytest.approx(1)

    def test_users_text_stays_text(self):
        names = np.array(["_a $x^2$", r"$5 plan_a $\oops"])
        q = sq.MaximumLikelihood().fit(BASE[:1000], names[LABELS[:1000]])
        displays = draw_all(q, TARGET, names[TRUTH], {r"$\key$": names[WEEKS % 2]})
        assert legend(displays[2]) == sorted(names)
        for display in displays:
            svg = io.StringIO()
            with pytest.importorskip("matplotlib").rc_context({"svg.fonttype": "none"}):
                display.figure_.savefig(svg, format="svg")
            assert names[1] in svg.getvalue()
        assert [label.get_text() for label in displays[6].ax_.get_xticklabels()] == sorted(names)

    def test_a_display_can_be_drawn_again_on_a_new_figure(self, q):
        pyplot = pytest.importorskip("matplotlib.pyplot")
        pyplot.switch_backend("agg")
        display = plot.JointDisplay.from_estimator(q, ax=axes())
        first = display.ax_
        assert_array_equal(areas(display.plot().ax_), areas(first))
        assert display.figure_ is pyplot.gcf()
        pyplot.close(display.figure_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda q: plot.CalibrationDisplay.from_estimator(q, classes="cat"), "classes must name"),
        (lambda q: plot.CalibrationDisplay.from_estimator(q, confidence_level=95), "confidence"),
        (lambda q: plot.CalibrationDisplay.from_estimator({}), "q must hold"),
        (lambda q: plot.JointDisplay.from_estimator(q, n_bins=1), "n_bins"),
        (lambda q: plot.MixtureFitDisplay.from_estimator(q, [np.nan]), "target_scores.*NaN"),
        (lambda q: plot.TrendDisplay.from_estimator(q, [0.1], [1], along="day"), "along"),
        (lambda q: plot.TrueVsEstimatedDisplay.from_result([0.2], [20]), "not percentages"),
        (lambda q: plot.TrueVsEstimatedDisplay.from_result([0.2], [0.1, 0.2]), "truth has shape"),
        (lambda q: plot.TrueVsEstimatedDisplay.from_result([0.2]), "truth"),
        (lambda q: plot.TrueVsEstimatedDisplay.from_estimator(q, [0.1], [7], [1]), "unknown"),
    ],
)
def test_errors_name_the_argument(q, call, message):
    with pytest.raises(ValueError, match=message):
        call(q)
