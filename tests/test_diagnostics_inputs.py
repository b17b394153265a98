"""Every diagnostic takes what the techniques take, and refuses what they refuse."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skquant as sq
from skquant import diagnostics

BASE, LABELS = sq.datasets.make_intrinsic(4000, 0.3, positive=(5, 3), random_state=0)
TARGET, TRUTH = sq.datasets.make_intrinsic(3000, 0.5, positive=(5, 3), random_state=1)
OTHER_LABELED, OTHER = (np.random.default_rng(2).normal(2 * y) for y in (LABELS[:500], TRUTH))
WEEKS = np.arange(3000) // 250
QUICK = {"n_resamples": 100, "random_state": 0}


# Each runs one diagnostic. ``form`` turns scores into what ``q`` takes, and ``split`` a column of
# the target into the container under test.
def compare(q, target, form=np.asarray, split=np.asarray, **options):
    return diagnostics.compare_assumptions(q, target, **QUICK, **options)


def fit(q, target, form=np.asarray, split=np.asarray, **options):
    return diagnostics.check_fit(q, target, **options)


def two(q, target, form=np.asarray, split=np.asarray, **options):
    return diagnostics.check_two_classifiers(
        q, target, OTHER_LABELED, split(OTHER), **QUICK, **options
    )


def second(q, target, form=np.asarray, split=np.asarray, sample_weight=None, **options):
    sample = form(TARGET[:300]), q.classes_[TRUTH[:300]]
    return diagnostics.check_second_sample(
        q, *sample, target, target_weight=sample_weight, **QUICK, **options
    )


def change(q, target, form=np.asarray, split=np.asarray, **options):
    return diagnostics.detect_classifier_change(q, target, split(WEEKS), **options)


def numbers(result):
    if isinstance(result, diagnostics.AssumptionComparison):
        return [result.curve.prevalence[1], result.densities.prevalence[1]]
    if isinstance(result, diagnostics.TwoClassifierCheck):
        return list(result.gaps.values())
    return list(getattr(result, "p_values", {"": result.p_value}).values())


@pytest.fixture(params=[compare, fit, two, second, change])
def check(request):
    return request.param


def fitted_on(form=np.asarray, labels=LABELS, **options):
    return sq.CalibratedCount(**options).fit(form(BASE[:500]), labels[:500], form(BASE))


@pytest.fixture(scope="module")
def q():
    return fitted_on()


def assert_same(result, expected, atol=1e-3):
    assert_allclose(numbers(result), numbers(expected), atol=atol)


@pytest.mark.parametrize(
    "form", [list, pd.Series, lambda s: np.c_[1 - s, s], lambda s: s.astype("f4")[:, None]]
)
def test_forms_of_scores_agree(check, q, form):
    assert_same(check(fitted_on(form), form(TARGET), form), check(q, TARGET))


def test_the_unit_of_margins_does_not_matter(check):
    forms = logit, lambda scores: 1e8 * logit(scores)
    assert_same(*(check(fitted_on(form), form(TARGET), form) for form in forms))


def test_text_labels_in_either_order_agree(check, q):
    names = np.array(["fine", "abusive"])
    technique = fitted_on(labels=names[LABELS])
    sample = TARGET[:300], names[TRUTH[:300]], TARGET
    if check is second:
        result = diagnostics.check_second_sample(technique, *sample)
    else:
        result = check(technique, TARGET)
    expected = np.array(numbers(check(q, TARGET)))
    assert_allclose(numbers(result), 1 - expected if check is compare else expected, atol=1e-3)


def test_chunks_agree(check, q):
    def split(column):
        return iter(np.array_split(column, 3))

    views = 1 + np.arange(3000) % 5
    result = check(q, split(TARGET), split=split, sample_weight=split(views))
    assert_same(result, check(q, TARGET, sample_weight=views))


def test_dask_arrays_agree(check, q):
    array = pytest.importorskip("dask.array")

    def split(column):
        return array.from_array(column, 1000)

    assert_same(check(q, split(TARGET), split=split), check(q, TARGET))


@pytest.mark.parametrize("check", [compare, fit, second])
def test_counted_scores_agree(check, q):
    counted = sq.ScoreCounts(*np.unique(TARGET.round(2), return_counts=True))
    assert_same(check(q, counted), check(q, TARGET.round(2)))


def test_a_pipeline_applies_its_steps(check, q):
    def form(scores):
        return logit(scores)[:, None]

    pipeline = make_pipeline(FunctionTransformer(expit), sq.CalibratedCount())
    pipeline.fit(form(BASE[:500]), LABELS[:500], calibratedcount__base_scores=form(BASE))
    assert_same(check(pipeline, form(TARGET), form), check(q, TARGET))


def test_a_source_scores_each_item_once(check, q):
    scored = []

    def classifier(texts):
        scored.extend(texts)
        return [float(text) for text in texts]

    def form(scores):
        return [repr(score) for score in scores.tolist()]

    technique = fitted_on(form, source=sq.ScoreSource(classifier))
    scored.clear()
    assert_same(check(technique, form(TARGET), form), check(q, TARGET))
    assert len(scored) <= len(TARGET) + 300 * (check is second)


def test_learned_shift_is_checked_by_its_plain_calibration(check, q):
    groups = {"sample_groups": np.arange(500) % 5, "base_groups": np.arange(4000) % 5}
    technique = sq.LearnedShift().fit(BASE[:500], LABELS[:500], BASE, **groups)
    assert_same(check(technique, TARGET), check(q, TARGET), atol=0.01)


def test_the_scale_of_weights_does_not_matter(check, q):
    assert_same(check(q, TARGET, sample_weight=np.full(3000, 1e6)), check(q, TARGET))


def test_the_technique_is_left_as_it_was_and_the_result_pickles(check):
    technique = fitted_on()
    before = technique.predict_interval(TARGET, **QUICK)
    result = check(technique, TARGET)
    assert_allclose(technique.predict_interval(TARGET, **QUICK).low, before.low)
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_labels_of_one_class(check):
    assert "nan" not in str(check(fitted_on(labels=0 * LABELS), TARGET))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (np.r_[TARGET[:-1], np.nan], "target_scores.*NaN"),
        (TARGET * 100, r"target_scores.*outside \[0, 1\]"),
        (np.c_[TARGET, TARGET, TARGET], "target_scores has 3 score column"),
    ],
)
def test_bad_targets_are_refused(check, q, target, message):
    with pytest.raises(ValueError, match=message):
        check(q, target)


def test_an_empty_target_is_refused(check, q):
    with pytest.raises(ValueError, match="target_scores is empty"):
        check(q, [], split=lambda column: column[:0])


def test_misaligned_weights_are_refused_also_with_a_source(check):
    technique = fitted_on(source=sq.ScoreSource(np.asarray))
    with pytest.raises(ValueError, match="different orders"):
        check(technique, pd.Series(TARGET), sample_weight=pd.Series(np.ones(3000))[::-1])


@pytest.mark.parametrize("check", [compare, fit, two, change])
def test_q_must_be_a_fitted_technique(check):
    with pytest.raises(NotFittedError):
        check(sq.CalibratedCount(), TARGET)
    with pytest.raises(TypeError, match="not a skquant technique"):
        check(FunctionTransformer(), TARGET)


@pytest.mark.parametrize("check", [fit, two, second, change])
def test_alpha_must_be_a_probability(check, q):
    with pytest.raises(ValueError, match="alpha"):
        check(q, TARGET, alpha=5)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("check_second_sample", (TARGET[:3], [0, 1, 2]), "labels.*unknown"),
        ("check_second_sample", (TARGET[:3], [0, 1]), "labels"),
        ("check_second_sample", ([], []), "scores is empty"),
        ("check_second_sample", ([0.1, np.nan], [0, 1]), "scores.*NaN"),
        ("check_second_sample", ([0.1], [0], [np.nan]), "^target_scores.*NaN"),
        ("check_two_classifiers", (TARGET, OTHER[:7], OTHER), "other_scores has length 7"),
        ("check_two_classifiers", (TARGET, OTHER_LABELED, OTHER[1:]), "numbers of items"),
        ("check_two_classifiers", (TARGET, OTHER_LABELED * np.nan, OTHER), "other_scores.*NaN"),
        ("check_two_classifiers", (TARGET, OTHER_LABELED, OTHER * np.nan), "other_target_scores"),
        ("detect_classifier_change", (TARGET, None), "periods is None"),
        ("detect_classifier_change", (TARGET, WEEKS[1:]), "periods"),
        ("detect_classifier_change", (TARGET, (WEEKS, WEEKS)), "several columns"),
        ("detect_classifier_change", (np.tile(TARGET, 7), np.arange(21_000)), "Round them"),
    ],
)
def test_errors_name_the_argument(q, function, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(diagnostics, function)(q, *arguments)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    labeled=st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=2, max_size=40),
    target=st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1, max_size=40),
    has_base=st.booleans(),
)
def test_p_values_are_probabilities_however_odd_the_data(labeled, target, has_base):
    (scores, labels), (items, truth) = zip(*labeled, strict=True), zip(*target, strict=True)
    q = sq.CalibratedCount().fit(scores, labels, scores + items if has_base else None)
    results = (
        diagnostics.check_fit(q, items),
        diagnostics.check_second_sample(q, items, truth, items, **QUICK),
        diagnostics.check_two_classifiers(q, items, scores[::-1], items, **QUICK),
        diagnostics.detect_classifier_change(q, items, np.arange(len(items)) // 2),
    )
    assert all(0 <= result.p_value <= 1 and str(result) for result in results)
