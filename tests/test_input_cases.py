"""Scores and labels in the forms that break other tools, on every technique."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

import skquant as sq
from skquant.calibration import AutoCalibrator, IsotonicCalibrator

PUBLIC = [getattr(sq, name) for name in sq.__all__ if name != "BaseQuantifier"]
TECHNIQUES = [c for c in PUBLIC if isinstance(c, type) and issubclass(c, sq.BaseQuantifier)]
NEED_PROBABILITIES = (sq.ClassifyAndCount, sq.ProbabilisticCount)

BASE, BASE_LABELS = sq.datasets.make_intrinsic(1500, 0.25, random_state=0)
SCORES, LABELS = BASE[:300], BASE_LABELS[:300]
TARGET, _ = sq.datasets.make_intrinsic(600, 0.7, random_state=1)
ROWS, ROW_LABELS = sq.datasets.make_intrinsic_multiclass(300, [0.5, 0.3, 0.2], random_state=0)
ROW_TARGET, _ = sq.datasets.make_intrinsic_multiclass(400, [0.1, 0.3, 0.6], random_state=1)
ANIMALS = np.array(["bird", "cat", "dog"])
MODERATION = np.array(["fine", "abusive"])  # the positive class sorts first


@pytest.fixture(params=TECHNIQUES)
def technique(request):
    return request.param


def estimate(q, form=np.asarray, labels=LABELS):
    return q.fit(form(SCORES), labels, form(BASE)).predict_prevalence(form(TARGET))


def row_estimate(q, form=np.asarray, labels=ROW_LABELS):
    return q.fit(form(ROWS), labels).predict_prevalence(form(ROW_TARGET))


def both(scores):
    return np.column_stack([1 - scores, scores])


def frame(columns, names, order=None, library=pd):
    order = range(len(names)) if order is None else order
    return library.DataFrame({names[k]: columns[:, k] for k in order})


def assert_close(actual, desired, atol=1e-4):
    assert_allclose(actual, desired, rtol=0, atol=atol, equal_nan=False)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_nan_or_infinite_score(technique, bad):
    def spoil(scores):
        return np.where(np.isin(np.arange(len(scores)), [7, 99]), bad, scores)

    q = technique().fit(SCORES, LABELS, BASE)
    calls = {
        "scores": [lambda: q.fit(spoil(SCORES), LABELS)],
        "base_scores": [lambda: q.fit(SCORES, LABELS, spoil(BASE))],
        "target_scores": [
            lambda: q.predict_prevalence(spoil(TARGET)),
            lambda: q.predict_interval(spoil(TARGET)),
            lambda: q.predict(spoil(TARGET)),
            lambda: sq.estimate_by_group(q, spoil(TARGET), TARGET > 0.5),
        ],
    }
    for name, some in calls.items():
        for call in some:
            with pytest.raises(ValueError, match=f"^{name} has 2 NaN or infinite.*position 7"):
                call()


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pl.Series, list])
def test_nan_is_counted_over_a_long_target(wrap):
    target = np.full(70_000, 0.5)
    target[[3, -1]] = np.nan
    with pytest.raises(ValueError, match=r"has 2 NaN.*position 3"):
        sq.CalibratedCount().fit(SCORES, LABELS).predict_prevalence(wrap(target))


def test_every_error_leaves_the_estimator_as_it_was(technique):
    q = technique().fit(SCORES, LABELS, BASE)
    before, state = q.predict_prevalence(TARGET), dict(vars(q))
    shuffled = pd.Series(LABELS).sample(frac=1, random_state=0)
    failures = [
        ("target_scores is empty", lambda: q.predict_prevalence([])),
        ("scores is empty", lambda: q.fit([], [])),
        ("base_scores is empty", lambda: q.fit(ROWS, ROW_LABELS, ROWS[:0])),
        ("labels has length 299", lambda: q.fit(SCORES, LABELS[1:])),
        ("sample_weight has length", lambda: q.fit(SCORES, LABELS, sample_weight=[1, 2])),
        ("base_weight has length", lambda: q.fit(SCORES, LABELS, BASE, base_weight=[1, 2])),
        ("sample_weight has length", lambda: q.predict_prevalence(TARGET, sample_weight=[1, 2])),
        ("target_scores .* outside", lambda: q.predict_prevalence(100 * TARGET)),
        ("target_scores .* outside", lambda: q.predict_prevalence(logit(TARGET))),
        ("base_scores .* outside", lambda: q.fit(SCORES, 1 - LABELS, 100 * BASE)),
        ("base_scores has 1 score column", lambda: q.fit(ROWS, ROW_LABELS, BASE)),
        ("target_scores has 3 score column", lambda: q.predict_prevalence(ROWS)),
        ("labels has 3 classes", lambda: q.fit(SCORES, ROW_LABELS)),
        ("labels has 1 missing", lambda: q.fit(SCORES, [None, *MODERATION[LABELS[1:]]])),
        ("labels mixes text", lambda: q.fit(SCORES, ["1", *LABELS[1:].tolist()])),
        ("labels mixes text", lambda: q.fit(SCORES, pd.Series([0, "yes"] * 150))),
        ("different orders", lambda: q.fit(pd.Series(SCORES), shuffled)),
        ("different orders", lambda: q.fit(pd.DataFrame(SCORES), LABELS, sample_weight=shuffled)),
        (
            "different orders",
            lambda: q.fit(SCORES, LABELS, pd.Series(SCORES), base_weight=shuffled),
        ),
        (
            "different orders",
            lambda: q.predict_prevalence(pd.Series(SCORES), sample_weight=shuffled),
        ),
        ("different orders", lambda: q.score(pd.Series(SCORES), shuffled)),
        ("different orders", lambda: sq.estimate_by_group(q, pd.Series(SCORES), shuffled)),
    ]
    for message, call in failures:
        with pytest.raises(ValueError, match=message):
            call()
        assert vars(q).keys() == state.keys()
        assert all(vars(q)[name] is value for name, value in state.items())
    assert_array_equal(q.predict_prevalence(TARGET), before)


@pytest.mark.parametrize("form", [logit, lambda s: np.ceil(5 * s)], ids=["margins", "ratings"])
def test_margins_and_ratings(technique, form):
    if technique in NEED_PROBABILITIES:
        with pytest.raises(ValueError, match="needs scores that are probabilities"):
            estimate(technique(), form)
        return
    shares = estimate(technique(), form)
    assert_close(shares, estimate(technique()), atol=0.06)
    assert_close(estimate(technique(), lambda s: 1e8 * form(s)), shares)


FORMS = {
    "float32": lambda s: s.astype(np.float32),
    "column": lambda s: s[:, None],
    "two columns": both,
    "list": np.ndarray.tolist,
    "nested list": lambda s: both(s).tolist(),
    "series": lambda s: pd.Series(s, index=np.arange(len(s))[::-1]),
    "nullable": lambda s: pd.Series(s, dtype="Float64"),
    "frame": pd.DataFrame,
    "wide frame": lambda s: pd.DataFrame(both(s)),
    "named frame": lambda s: frame(both(s), ["score_0", "score_1"], [1, 0]),
    "polars": pl.Series,
    "polars frame": lambda s: pl.DataFrame({"score": s}),
    "wide polars": lambda s: pl.DataFrame(both(s)),
}


@pytest.mark.parametrize("form", FORMS)
def test_containers_agree(technique, form):
    expected = estimate(technique())
    assert_close(estimate(technique(), FORMS[form]), expected)
    fitted_on_array = technique().fit(SCORES, LABELS, BASE)
    assert_close(fitted_on_array.predict_prevalence(FORMS[form](TARGET)), expected)


def test_verdicts_and_exact_ends(technique):
    verdicts = estimate(technique(), lambda s: s > 0.5)
    flagged = (TARGET > 0.5).mean()
    fpr, tpr = (np.mean(SCORES[k == LABELS] > 0.5) for k in (0, 1))
    low, high = (LABELS[(SCORES > 0.5) == k].mean() for k in (0, 1))
    by_curve, by_densities = low + flagged * (high - low), (flagged - fpr) / (tpr - fpr)
    if technique in NEED_PROBABILITIES:
        assert_close(verdicts[1], flagged)
    elif technique.assumption == sq.MaximumLikelihood.assumption:
        assert_close(verdicts[1], by_densities, atol=0.02)
    else:
        assert by_curve - 0.02 < verdicts[1] < by_densities + 0.02
    for form in (int, float, np.float32):
        assert_close(estimate(technique(), lambda s, t=form: (s > 0.5).astype(t)), verdicts)
    saturated = estimate(technique(), lambda s: (2 * s - 0.5).clip(0, 1))
    assert_close(saturated, estimate(technique()), atol=0.06)


@pytest.mark.parametrize(
    "pair", [("ham", "spam"), ("fine", "abusive"), (False, True), (-1, 1), (2, 1), (7.5, 0.5)]
)
def test_labels_of_any_type(technique, pair):
    expected = dict(zip(pair, estimate(technique()), strict=True))
    labels = np.array(pair)[LABELS]
    categories = pd.Series(pd.Categorical(labels, categories=pair[::-1]))
    for given_labels in (labels, labels.tolist(), categories, pl.Series(labels), labels[:, None]):
        q = technique()
        shares = estimate(q, labels=given_labels)
        assert q.classes_.tolist() == sorted(pair)
        assert_close(shares, [expected[label] for label in sorted(pair)], atol=0.005)


@pytest.mark.parametrize(
    "q",
    [
        *map(sq.CalibratedCount, ["platt", "isotonic", "binning", "temperature", "step", "beta"]),
        *map(sq.CalibratedCount, ["bcts", "identity", LogisticRegression(), IsotonicRegression()]),
        *map(sq.AdjustedCount, ["x", "max", "t50", 0.7]),
        *map(sq.MaximumLikelihood, ["histogram", "beta", "kde"]),
        sq.ClassifyAndCount(0.7),
    ],
    ids=repr,
)
def test_no_option_depends_on_how_the_labels_sort(q):
    assert_close(estimate(q, labels=MODERATION[LABELS])[::-1], estimate(q), atol=0.005)


@pytest.mark.parametrize("counter", NEED_PROBABILITIES)
def test_the_positive_class_is_never_guessed(counter):
    scores, labels, target = [0.2, 0.7, 0.3, 0.8, 0.6], MODERATION[[0, 0, 1, 1, 1]], np.ones(4)
    with pytest.raises(ValueError, match="pos_label"):
        counter().fit(scores, labels)
    named = pd.DataFrame({"p_abusive": scores})
    for q in (counter(pos_label="abusive").fit(scores, labels), counter().fit(named, labels)):
        assert_array_equal(q.predict_prevalence(target), [1, 0])
    assert_array_equal(counter().fit([0.1, 0.9], [2, 1]).predict_prevalence(target), [1, 0])
    # pos_label describes a single score, so it cannot reverse a classifier's two columns.
    in_order = estimate(counter(pos_label="abusive"), lambda s: both(1 - s), MODERATION[LABELS])
    assert_close(in_order, estimate(counter())[::-1])


def test_a_lone_column_named_after_the_other_class_is_refused(technique):
    q = technique().fit(SCORES, LABELS)
    for name in ("score", "toxicity", "score_1"):
        shares = q.predict_prevalence(pd.DataFrame({name: TARGET}))
        assert_array_equal(shares, q.predict_prevalence(TARGET))
    with pytest.raises(ValueError, match=r"named after class 0.*neutral name"):
        q.predict_prevalence(pd.DataFrame({"score_0": 1 - TARGET}))


def test_clear_labels_overrule_a_lone_columns_name(technique):
    expected = estimate(technique())
    assert_close(estimate(technique(), lambda s: pd.DataFrame({"score_0": s})), expected)
    assert_close(estimate(technique(), lambda s: pd.DataFrame({"score_0": 1 - s})), expected, 0.005)


@pytest.mark.parametrize("counter", NEED_PROBABILITIES)
def test_pos_label_overrules_a_lone_columns_name(counter):
    q = counter(pos_label=1).fit(pd.DataFrame({"score_0": [0.4, 0.6]}), [0, 1])
    assert_array_equal(q.predict_prevalence([1.0]), [0, 1])


def test_two_class_target_in_another_form(technique):
    labels, columns = MODERATION[LABELS], both(TARGET)
    single = technique().fit(SCORES, labels)
    named = technique().fit(frame(both(SCORES), MODERATION), labels)
    expected = single.predict_prevalence(TARGET)
    for q in (single, named):
        for order in ([0, 1], [1, 0]):
            assert_close(q.predict_prevalence(frame(columns, MODERATION, order)), expected, 0.005)
    unclear = [
        (single, columns[:, ::-1]),
        (single, frame(columns, MODERATION, [0])),
        (named, TARGET),
        (named, frame(columns, ["no", "yes"])),
    ]
    for q, target in unclear:
        with pytest.raises(ValueError, match="could be swapped"):
            q.predict_prevalence(target)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("names", [ANIMALS.tolist(), ["P(Bird)", "score_cat", "dog_prob"]])
def test_named_columns_in_any_order(technique, library, names):
    expected, labels = row_estimate(technique()), ANIMALS[ROW_LABELS]
    for sample in (frame(ROWS, names, [2, 0, 1], library), ROWS):
        q = technique().fit(sample, labels)
        assert_close(q.predict_prevalence(frame(ROW_TARGET, names, [1, 0, 2], library)), expected)


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["score_0", "score_1", "score_2"], [0.0, 1.0, 2.0]),
        (["score_-1", "score_0", "score_1"], [-1, 0, 1]),
        (["0", "1", "2"], [0, 1, 2]),
        (["bird", "cat", "other"], ["bird", "cat", "dog"]),
    ],
)
def test_names_settle_columns_when_labels_are_too_few(names, classes):
    q = sq.ProbabilisticCount().fit(frame(np.full((3, 3), 1 / 3), names, [2, 0, 1]), classes)
    assert_close(q.predict_prevalence(frame(np.array([[0.5, 0.3, 0.2]]), names)), [0.5, 0.3, 0.2])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.permutations(range(5)), st.permutations("abcde"))
def test_unnamed_columns_follow_plain_evidence(order, names):
    scores, codes = sq.datasets.make_intrinsic_multiclass(300, [0.2] * 5, random_state=0)
    q = sq.ProbabilisticCount().fit(scores[:, order], np.array(names)[codes])
    assert_close(q.predict_prevalence(scores[:50, order]), scores[:50].mean(0)[np.argsort(names)])


def test_a_biased_classifiers_columns_are_not_swapped():
    scores, codes = sq.datasets.make_intrinsic_multiclass(
        600, [0.05, 0.8, 0.15], separation=1, bias=[3, 0, 0], random_state=0
    )
    q = sq.ProbabilisticCount().fit(scores, ANIMALS[codes])
    assert_close(q.predict_prevalence(scores), scores.mean(axis=0))


def test_source_with_other_class_names(technique):
    def emotions(rows):  # sorted, these names are in another order than the labels
        return [dict(zip(["sad", "angry", "glad"], row, strict=True)) for row in rows]

    def sentiment(scores):
        return [{"toxic": 1 - score, "abuse": score} for score in scores]

    assert_close(row_estimate(technique(source=emotions)), row_estimate(technique()))
    assert_close(estimate(technique(source=sentiment)), estimate(technique()), atol=0.005)
    counter = sq.ClassifyAndCount(source=sentiment).fit([0.1, 0.9], [0, 1])
    assert_array_equal(counter.predict_prevalence([0.8]), [0, 1])
    with pytest.raises(ValueError, match="class_names"):
        technique(source=emotions).fit(np.eye(3), [0, 1, 2])


def test_a_class_without_labels_needs_a_name(technique):
    kept = ROW_LABELS != 1
    named = frame(ROWS[kept], ["p_bird", "p_cat", "p_dog"])
    assert technique().fit(ROWS[kept], ROW_LABELS[kept]).classes_.tolist() == [0, 1, 2]
    q = technique().fit(named, ANIMALS[ROW_LABELS[kept]])
    assert q.classes_.tolist() == ["bird", "cat", "dog"]
    with pytest.raises(ValueError, match="whose names are unknown"):
        technique().fit(ROWS[kept], ANIMALS[ROW_LABELS[kept]])


@pytest.mark.parametrize(
    ("label", "options", "classes"),
    [(0, {}, [0, 1]), (True, {}, [False, True]), ("ok", {"pos_label": "bad"}, ["bad", "ok"])],
)
def test_labels_of_one_class(technique, label, options, classes):
    q, sample = technique(**options), (SCORES[:50], [label] * 50, BASE)
    if q.assumption == sq.MaximumLikelihood.assumption:
        with pytest.raises(sq.NotIdentifiableError, match="only one class"):
            q.fit(*sample)
        return
    assert q.fit(*sample).classes_.tolist() == classes
    if technique not in NEED_PROBABILITIES:
        result, absent = q.base_interval(random_state=0), 1 - classes.index(label)
        assert result.prevalence[absent] < 0.02 < result.high[absent] < 0.15


def test_one_class_takes_the_others_name_from_the_source():
    model = LogisticRegression().fit(SCORES[:, None], LABELS + 1)
    q = sq.CalibratedCount(source=model).fit(SCORES[:20, None], [1] * 20)
    assert q.classes_.tolist() == [1, 2]
    with pytest.raises(ValueError, match="pos_label"):
        sq.CalibratedCount().fit(SCORES[:20], ["fine"] * 20)


class Locked:
    def fit(self, X, y):
        raise AssertionError("The user's model must not be trained.")


class OnlyProbabilities(Locked):
    def predict_proba(self, X):
        return both(X)


class OnlyMargins(Locked):
    def decision_function(self, X):
        return logit(X)


class OnlyVerdicts(Locked):
    def __init__(self, classes):
        self.answers = classes

    def predict(self, X):
        return self.answers[X.argmax(axis=1)]


@pytest.mark.parametrize(("model", "form"), [(OnlyProbabilities(), both), (OnlyMargins(), logit)])
def test_classifier_with_one_method(technique, model, form):
    q = technique(source=sq.ScoreSource(model))
    if technique in NEED_PROBABILITIES and form is logit:
        with pytest.raises(ValueError, match="needs scores that are probabilities"):
            estimate(q)
    else:
        assert_close(estimate(q), estimate(technique(), form))
    assert vars(model) == {}


@pytest.mark.parametrize("classes", [ANIMALS[::-1], np.array([10, 9, 100])])
def test_classifier_with_only_verdicts(technique, classes):
    expected = row_estimate(technique(), lambda rows: np.eye(3)[rows.argmax(axis=1)])
    q = technique(source=sq.ScoreSource(OnlyVerdicts(classes)))
    assert_close(row_estimate(q, labels=classes[ROW_LABELS]), expected[classes.argsort()], 0.005)
    # A batch in which the classifier never gives some verdict must not shift the columns.
    one_verdict = q.predict_prevalence(np.tile([0.0, 0.0, 1.0], (50, 1)))
    assert q.classes_[one_verdict.argmax()] == classes[2]


def test_fitted_classifier_is_not_changed(technique):
    model = LogisticRegression().fit(BASE[:, None], MODERATION[BASE_LABELS])
    before = pickle.dumps(model)
    shares = estimate(technique(source=model), FORMS["column"], MODERATION[LABELS])
    assert shares[0] > 0.5
    assert pickle.dumps(model) == before


def test_second_fit_is_like_a_new_object(technique):
    q = technique().fit(frame(ROWS, ANIMALS, [2, 0, 1]), ANIMALS[ROW_LABELS], ROWS)
    earlier, new = copy.copy(q), technique()
    assert_array_equal(estimate(q), estimate(new))
    assert vars(q).keys() == vars(new).keys()
    assert earlier.classes_.tolist() == ANIMALS.tolist()


def test_isotonic_curve_beyond_the_labels():
    sample = [0, 0.1, 0.3, 0.4], [0, 0, 1, 1]
    assert IsotonicCalibrator().fit(*sample).predict_proba([0.5])[0, 1] == 1
    assert_array_equal(
        sq.CalibratedCount("isotonic").fit(*sample).predict_prevalence([0.5]), [0, 1]
    )


def test_calibrated_scores_keep_their_curve():
    rng = np.random.default_rng(0)
    scores, points = expit(rng.normal(0, 2, 5000)), np.linspace(0.02, 0.98, 25)
    curve = AutoCalibrator().fit(scores, rng.random(5000) < scores)
    assert_close(curve.predict_proba(points)[:, 1], points, atol=0.03)
