"""Techniques inside pipelines and searches, where the base must never be spoiled in silence."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import skquant as sq

PUBLIC = [getattr(sq, name) for name in sq.__all__ if name != "BaseQuantifier"]
TECHNIQUES = [c for c in PUBLIC if isinstance(c, type) and issubclass(c, sq.BaseQuantifier)]
DATA = sq.datasets.make_scenario("intrinsic-weak", n_base=3000, n_target=1000, random_state=0)
BASE, TARGET = DATA.base_scores, DATA.target_scores
ROWS = sq.select_calibration_sample(BASE, 400, method="equal", random_state=0).indices
SCORES, LABELS = BASE[ROWS], DATA.base_labels[ROWS]
FOLDS = KFold(2, shuffle=True, random_state=0)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with config_context(enable_metadata_routing=request.param):
        yield request.param


def pipe(function, last, **options):
    return Pipeline([("step", FunctionTransformer(function)), ("q", last)], **options)


def give(routing, base, prefix="q__"):
    return {"base_scores" if routing else prefix + "base_scores": base}


def halve(values):
    return values / 2


def flip(values):
    return 1 - values


def search(estimator, name="calibration", **options):
    return GridSearchCV(estimator, {name: ["auto"]}, cv=FOLDS, error_score="raise", **options)


def assert_right_base(fitted, raw_target=TARGET, base=BASE):
    direct = sq.MaximumLikelihood().fit(SCORES, LABELS, base)
    estimate = sq.predict_prevalence(fitted, raw_target)
    assert_allclose(estimate, direct.predict_prevalence(TARGET), atol=1e-6)


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_pipeline_clone_and_pickle(technique, routing):
    direct = technique().fit(SCORES, LABELS, BASE)
    fitted = clone(pipe(halve, technique())).fit(2 * SCORES, LABELS, **give(routing, 2 * BASE))
    fitted, raw = pickle.loads(pickle.dumps(fitted)), 2 * TARGET
    assert_allclose(fitted[-1].base_prevalence_, direct.base_prevalence_)
    assert_allclose(sq.predict_prevalence(fitted, raw), direct.predict_prevalence(TARGET))
    assert_allclose(fitted.predict_proba(raw), direct.predict_proba(TARGET))
    assert_array_equal(fitted.predict(raw), direct.predict(TARGET))
    assert_array_equal(fitted.classes_, [0, 1])
    error = abs(direct.predict_prevalence(TARGET)[1] - DATA.target_labels.mean())
    assert fitted.score(raw, DATA.target_labels) == pytest.approx(-error)
    options = {"n_resamples": 100, "random_state": 0}
    through = sq.predict_interval(fitted, raw, **options)
    assert_allclose(through.low, direct.predict_interval(TARGET, **options).low)


@pytest.mark.parametrize("technique", TECHNIQUES)
def test_nested_pipelines_and_searches(technique, routing):
    direct = technique().fit(SCORES, LABELS, BASE)
    inner = GridSearchCV(pipe(halve, technique()), {"q__source": [None]}, cv=FOLDS)
    outer = pipe(np.sqrt, inner)
    outer.fit((2 * SCORES) ** 2, LABELS, **give(routing, (2 * BASE) ** 2, "q__q__"))
    assert_allclose(outer[-1].best_estimator_[-1].base_prevalence_, direct.base_prevalence_)
    estimate = sq.predict_prevalence(outer, (2 * TARGET) ** 2)
    assert_allclose(estimate, direct.predict_prevalence(TARGET), atol=1e-6)


@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series, pd.DataFrame])
def test_base_may_be_raw_or_transformed(routing, transformed, wrap):
    fitted = Pipeline([("step", FunctionTransformer(np.sqrt)), ("q", sq.MaximumLikelihood())])
    fitted.fit(wrap(SCORES**2), LABELS, **give(routing, wrap(BASE if transformed else BASE**2)))
    assert_right_base(fitted, TARGET**2)


def test_counted_base_is_transformed(routing):
    counts = np.ones(len(BASE))
    given = give(routing, sq.ScoreCounts(2 * BASE, counts))
    assert_right_base(
        pipe(halve, sq.MaximumLikelihood()).fit(2 * SCORES, LABELS, **given), 2 * TARGET
    )


def test_steps_that_change_nothing_accept_any_base(routing):
    for base in (TARGET, iter(np.array_split(TARGET, 3))):
        fitted = pipe(None, sq.MaximumLikelihood()).fit(SCORES, LABELS, **give(routing, base))
        assert_right_base(fitted, base=TARGET)


def test_a_step_that_changes_few_rows(routing):
    def cap(values):
        return np.minimum(values, np.quantile(SCORES, 0.98))

    fitted = pipe(cap, sq.ProbabilisticCount()).fit(SCORES, LABELS, **give(routing, BASE))
    assert fitted[-1].base_prevalence_[1] == pytest.approx(cap(BASE).mean())


def test_undecidable_base_is_refused(routing):
    ratings, base = SCORES.round(), BASE.round()
    cases = [(flip, ratings, base), (np.sqrt, SCORES, TARGET), (np.sqrt, SCORES, iter([TARGET]))]
    for step, scores, unclear in cases:
        with pytest.raises(ValueError, match="transform_input"):
            pipe(step, sq.MaximumLikelihood()).fit(scores, LABELS, **give(routing, unclear))


STEPS = {
    "flip": flip,
    "verdict": lambda s: 1.0 * (s > 0.5),
    "cap": lambda s: s.clip(0.05, 0.9),
    "round": lambda s: s.round(1),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("decimals", [2, 3, 15])
@pytest.mark.parametrize("stretch", [1, 1.4, 2.5], ids="stretch {}".format)
def test_values_shared_by_chance_never_pass_for_evidence(step, decimals, stretch):
    scores, function = (stretch * (BASE - 0.5) + 0.5).clip(0, 1).round(decimals), STEPS[step]
    for raw in (scores, np.delete(scores, ROWS), np.delete(scores, ROWS)[:500]):
        for given in (raw, function(raw)):
            fitted = pipe(function, sq.ProbabilisticCount(pos_label=1))
            try:
                fitted.fit(scores[ROWS], LABELS, q__base_scores=given)
            except ValueError as error:
                assert "transform_input" in str(error)  # noqa: PT017
                assert given is not scores or decimals < 15
            else:
                assert fitted[-1].base_prevalence_[1] == pytest.approx(function(raw).mean())


@pytest.mark.parametrize("name", ["base", "base_scores", "other"])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_base_requested_by_another_name(name, n_jobs):
    with parallel_config("threading"), config_context(enable_metadata_routing=True):
        q = sq.MaximumLikelihood().set_fit_request(base_scores="base")
        plain, fitted = (
            pipe(np.sqrt, last, transform_input=[name]) for last in (q, search(q, n_jobs=n_jobs))
        )
        assert_right_base(plain.fit(SCORES**2, LABELS, base=BASE**2), TARGET**2)
        if n_jobs == 2 and name != "base":
            with pytest.raises(ValueError, match="inside the search"):
                fitted.fit(SCORES**2, LABELS, base=BASE**2)
        else:
            assert_right_base(fitted.fit(SCORES**2, LABELS, base=BASE**2), TARGET**2)


def test_a_users_own_estimator_may_fit_a_technique():
    class Wrapper(BaseEstimator):
        def fit(self, X, y, params=("any", "thing")):
            return clone(sq.MaximumLikelihood()).fit(X, y, BASE)

    assert_right_base(Wrapper().fit(SCORES, LABELS))


@pytest.mark.parametrize("outer_routes", [False, True])
@pytest.mark.parametrize("inner_routes", [False, True])
def test_transform_input_is_not_applied_twice(outer_routes, inner_routes):
    routed = {True: ["base_scores"], False: None}
    inner = pipe(halve, sq.MaximumLikelihood(), transform_input=routed[inner_routes])
    outer = pipe(np.sqrt, inner, transform_input=routed[outer_routes])
    with config_context(enable_metadata_routing=True):
        if inner_routes and not outer_routes:
            with pytest.raises(ValueError, match="outer Pipeline"):
                outer.fit(4 * SCORES**2, LABELS, base_scores=4 * BASE**2)
        else:
            outer.fit(4 * SCORES**2, LABELS, base_scores=4 * BASE**2)
            assert_right_base(outer, 4 * TARGET**2)


def test_search_inside_a_pipeline_gives_every_fold_the_right_base(routing):
    expected = search(sq.MaximumLikelihood()).fit(SCORES, LABELS, base_scores=BASE).best_score_
    fitted = pipe(halve, search(sq.MaximumLikelihood()))
    fitted.fit(2 * SCORES, LABELS, **give(routing, 2 * BASE))
    assert fitted[-1].best_score_ == pytest.approx(expected)
    assert_right_base(fitted, 2 * TARGET)


@pytest.mark.parametrize("refit", [True, False])
def test_workers_cannot_see_an_outer_pipeline(routing, refit):
    fitted = pipe(np.sqrt, search(sq.MaximumLikelihood(), n_jobs=2, refit=refit))
    with parallel_config("threading"), pytest.raises(ValueError, match="inside the search"):
        fitted.fit(SCORES**2, LABELS, **give(routing, BASE**2))


def test_workers_get_the_base_by_transform_input():
    inner = search(sq.MaximumLikelihood(), n_jobs=2)
    fitted = pipe(np.sqrt, inner, transform_input=["base_scores"])
    with parallel_config("threading"), config_context(enable_metadata_routing=True):
        assert_right_base(fitted.fit(SCORES**2, LABELS, base_scores=BASE**2), TARGET**2)


def features(kind):
    """A first step, and raw items for the base."""
    rng = np.random.default_rng(0)
    if kind == "text":
        words = rng.binomial(9, BASE[:, None], (len(BASE), 5))
        return TfidfVectorizer(), np.array([" ".join(f"w{k}" for k in row) for row in words])
    numbers = 50 + 20 * (BASE[:, None] + rng.normal(0, 0.1, (len(BASE), 3)))
    if kind == "frame":
        frame = pd.DataFrame({"size": numbers[:, 0], "site": rng.choice(["a", "b"], len(BASE))})
        encode = (StandardScaler(), ["size"]), (OneHotEncoder(drop="first"), ["site"])
        return make_column_transformer(*encode), frame
    return (PCA() if kind == "rotated" else StandardScaler()), numbers


@pytest.mark.parametrize("kind", ["text", "frame", "scaled", "rotated"])
def test_learned_steps_before_a_source(kind, routing):
    step, base = features(kind)
    sample, last = base.take(ROWS, axis=0), sq.CalibratedCount(source=LogisticRegression())
    expected = clone(last).fit(step.fit_transform(sample), LABELS, step.transform(base))
    assert expected.base_prevalence_[1] == pytest.approx(0.2, abs=0.05)
    chunks = (base.take(rows, axis=0) for rows in np.array_split(np.arange(len(base)), 3))
    for given in (base, step.transform(base), *([chunks] if kind in ("text", "frame") else [])):
        fitted = clone(Pipeline([("step", step), ("skip", "passthrough"), ("q", last)]))
        fitted.fit(sample, LABELS, **give(routing, given))
        assert_allclose(fitted[-1].base_prevalence_, expected.base_prevalence_)


def test_a_pipeline_scores_each_item_once():
    seen = []

    def paid(items):
        seen.append(len(items))
        return items

    pipe(halve, sq.CalibratedCount(source=paid)).fit(2 * SCORES, LABELS, q__base_scores=2 * BASE)
    assert seen == [len(SCORES), len(BASE)]


@pytest.mark.parametrize("technique", TECHNIQUES)
@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series])
def test_cross_validation_never_slices_the_base(technique, routing, wrap):
    base = wrap(BASE[: len(SCORES)])
    with pytest.raises(ValueError, match="exactly as long"):
        cross_validate(technique(), SCORES, LABELS, cv=FOLDS, params={"base_scores": base})


def test_every_kind_of_cross_validation_is_guarded(routing):
    base, q = BASE[: len(SCORES)], sq.CalibratedCount()
    with pytest.raises(ValueError, match="exactly as long"):
        cross_val_predict(q, SCORES, LABELS, params={"base_scores": base})
    with pytest.raises(ValueError, match="exactly as long"):
        search(pipe(None, q), "q__calibration").fit(SCORES, LABELS, **give(routing, base))
    with parallel_config("threading"), pytest.raises(ValueError, match="exactly as long"):
        search(q, n_jobs=2).fit(SCORES, LABELS, base_scores=base)
    with pytest.raises(ValueError, match="exactly as long"):
        search(q).fit(SCORES, LABELS, base_scores=da.from_array(base))
    with pytest.raises(ValueError, match="first fold would use up"):
        cross_validate(q, SCORES, LABELS, params={"base_scores": iter([BASE])})


def test_bases_that_are_not_sliced_are_accepted(routing):
    base, q = BASE[: len(SCORES)], sq.MaximumLikelihood()
    for given in (base[1:], sq.ScoreCounts(base, np.ones(len(base))), SCORES):
        assert_right_base(search(q).fit(SCORES, LABELS, base_scores=given), base=given)
    assert_right_base(pipe(None, q).fit(SCORES, LABELS, **give(routing, base)), base=base)


def test_wrappers_pass_chunks_counts_and_groups_through_the_steps():
    fitted = pipe(halve, sq.MaximumLikelihood()).fit(2 * SCORES, LABELS, q__base_scores=2 * BASE)
    assert_right_base(fitted, iter(np.array_split(2 * TARGET, 4)))
    assert_right_base(fitted, sq.ScoreCounts(2 * TARGET, np.ones(len(TARGET))))
    by_group = sq.estimate_by_group(fitted, 2 * TARGET, np.zeros(len(TARGET)), n_resamples=0)
    assert_allclose(by_group.prevalence[0], sq.predict_prevalence(fitted, 2 * TARGET))


def test_wrappers_explain_what_they_need():
    with pytest.raises(TypeError, match="not a skquant technique"):
        sq.predict_prevalence(pipe(None, LogisticRegression()), TARGET)
    with pytest.raises(NotFittedError, match="refit=True"):
        sq.predict_prevalence(search(sq.CalibratedCount(), refit=False).fit(SCORES, LABELS), TARGET)
