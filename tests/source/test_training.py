import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skquant as sq
from skquant.exceptions import PrevalenceWarning
from skquant.source import ScoreSource

X, Y = make_classification(60, random_state=0)


class Holder(BaseEstimator):
    def __init__(self, source=None):
        self.source = source

    def fit(self, items, labels):
        self.source_ = self.source.prepare(items, labels)[0]
        return self

    def score(self, items, labels):
        return -np.mean((self.source_.score_items(items)[:, 1] - labels) ** 2)


def test_one_fold_per_item_is_leave_one_out():
    model = LogisticRegression()
    items, labels = X[:20], np.array(["no", "yes"])[Y[:20]]
    weights = np.arange(1.0, 21)
    ready, scores, names = ScoreSource(model, n_folds=99).prepare(items, labels, 1e6 * weights)

    def trained(rows):
        return clone(model).fit(items[rows], labels[rows], weights[rows] / weights[rows].mean())

    expected = [trained(np.arange(20) != row).predict_proba(items[[row]])[0] for row in range(20)]
    assert_allclose(scores, expected, atol=1e-6)
    assert_allclose(ready.classifier.coef_, trained(np.arange(20)).coef_, atol=1e-6)
    assert names == ["no", "yes"]
    assert not hasattr(model, "coef_")


def test_a_model_that_memorizes_looks_no_better_than_it_is():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(400, 3)), rng.integers(2, size=400)
    _, scores, _ = ScoreSource(KNeighborsClassifier(1)).prepare(noise, labels)
    assert abs(np.mean(scores[:, 1] == labels) - 0.5) < 0.1


def test_training_is_repeatable():
    source = ScoreSource(RandomForestClassifier(3))
    (first, scores, _), (second, again, _) = source.prepare(X, Y), source.prepare(X, Y)
    assert_array_equal(scores, again)
    assert_array_equal(first.score_items(-X), second.score_items(-X))
    assert source.classifier.random_state is None


def test_a_class_of_two_works_and_a_class_of_one_is_named():
    texts = pd.Series(["good day", "bad day"] * 10 + ["odd day"] * 2)
    labels = texts.str[:-4]
    source = ScoreSource(make_pipeline(CountVectorizer(), LogisticRegression(C=100)))
    with pytest.warns(PrevalenceWarning, match="'odd'.* are copies"):
        _, scores, names = source.prepare(texts, labels, np.ones(22))
    assert_array_equal(np.array(names)[scores.argmax(axis=1)], labels)
    with pytest.raises(ValueError, match="'odd': 1"):
        source.prepare(texts[:-1], labels[:-1])
    with pytest.raises(ValueError, match="different orders"):
        source.prepare(texts, labels[::-1])
    with pytest.raises(NotFittedError):
        source.score_items(texts)


def test_items_of_zero_weight_do_not_train():
    weights = np.arange(60) < 40
    ready, _, _ = ScoreSource(KNeighborsClassifier()).prepare(X, Y, weights)
    expected = KNeighborsClassifier().fit(X[:40], Y[:40]).predict_proba(X)
    assert_array_equal(ready.classifier.predict_proba(X), expected)
    flipped, _, _ = ScoreSource(KNeighborsClassifier()).prepare(X, Y ^ ~weights, weights)
    assert_array_equal(flipped.score_items(X[:40]), ready.score_items(X[:40]))


@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator])
def test_a_fitted_model_survives_clone_and_pickle(wrap):
    model = wrap(LogisticRegression().fit(X, Y))
    holder = Holder(ScoreSource(model))
    before = joblib.hash(holder)
    fitted = clone(holder).fit(X, 1 - Y)
    assert fitted.source_.classifier is model
    assert joblib.hash(holder) == before
    restored = pickle.loads(pickle.dumps(fitted))
    assert_array_equal(restored.source_.score_items(X), model.predict_proba(X))


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("step", ["", "logisticregression__"])
def test_a_search_reaches_the_classifier_without_changing_it(fitted, step):
    model = make_pipeline(StandardScaler(), LogisticRegression()) if step else LogisticRegression()
    holder = Holder(ScoreSource(model.fit(X, Y) if fitted else model))
    before, name = joblib.hash(holder), f"source__classifier__{step}C"
    assert holder.get_params()[name] == 1
    search = GridSearchCV(holder, {name: [1e-8, 0.5]}, cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {name: 0.5}
    assert joblib.hash(holder) == before


def test_columns_cannot_change_after_the_sample_was_scored():
    ready, _, _ = ScoreSource(lambda name: {name: 1, "z": 0}, per_item=True).prepare(["a"], [0])
    with pytest.raises(ValueError, match="same classes"):
        ready.score_items(["b"])


@pytest.mark.parametrize(
    "container",
    [np.float32, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array, pd.DataFrame],
)
def test_an_items_score_depends_only_on_its_value(container):
    items = np.maximum(X, 0)
    ready, labeled, _ = ScoreSource(LogisticRegression()).prepare(items[:40], Y[:40])
    scores = ready.score_items(items)
    assert_allclose(scores[:40], labeled)
    assert_allclose(ready.score_items(container(items[::-1])), scores[::-1], atol=1e-6)
    assert_allclose(
        [ready.score_items(container(row[None]))[0] for row in items], scores, atol=1e-6
    )
    for twin in (clone(ready), pickle.loads(pickle.dumps(ready))):
        assert_array_equal(twin.score_items(items), scores)


def test_texts_dicts_and_frames_keep_their_out_of_fold_scores():
    frame = pd.DataFrame({"word": [f"w{k % 25} w{k}" for k in range(60)], "x": X[:, 0]})
    by_name = make_column_transformer((CountVectorizer(), "word"), ("passthrough", ["x"]))
    records = frame.to_dict("records")
    for step, items, forms in [
        (CountVectorizer(), frame.word, [list(frame.word), np.array(frame.word, "U")]),
        (by_name, frame, [frame[["x", "word"]].assign(id=1), pl.DataFrame(records)]),
        (DictVectorizer(), records, [[dict(reversed(row.items())) for row in records]]),
    ]:
        ready, scores, _ = ScoreSource(make_pipeline(step, LogisticRegression())).prepare(items, Y)
        assert not np.allclose(scores, ready.classifier.predict_proba(items), atol=0.01)
        for form in forms:
            assert_allclose(ready.score_items(form), scores)


def test_unlabeled_items_are_scored_by_the_folds_models():
    """A model's one score is its training set's share of positives, which names its fold."""
    labels = np.arange(60) < 22
    ready, scores, _ = ScoreSource(DummyClassifier()).prepare(X, labels)
    others = ready.score_items(np.random.default_rng(0).normal(size=(20_000, 20)))
    (kinds, counts), (found, more) = (
        np.unique(s[:, 1], return_counts=True) for s in (scores, others)
    )
    assert_allclose(kinds, [17 / 48, 18 / 48])
    assert_array_equal(found, kinds)
    assert_allclose(more / 20_000, counts / 60, atol=0.01)


@pytest.mark.parametrize(("jitter", "has_clusters"), [(0, False), (0, True), (1e-3, True)])
def test_copies_and_clusters_do_not_leak(jitter, has_clusters):
    rng = np.random.default_rng(0)
    ids = np.arange(100).repeat(8)
    items = rng.normal(size=(100, 3))[ids] + jitter * rng.normal(size=(800, 3))
    labels = rng.integers(2, size=100)[ids]
    q = sq.ProbabilisticCount(source=ScoreSource(KNeighborsClassifier(1)))
    q.fit(items, labels, clusters=ids if has_clusters else None)
    assert np.mean(q.source_.score_items(items)[:, 1] == labels) < 0.65


def test_a_value_with_few_labels_is_never_scored_by_them():
    """Ten labels of 200 are too few to trust a model that saw them, and 20 of 1,000 are enough."""
    for n_values, n_each, is_seen in [(20, 10, False), (10, 20, True), (50, 20, True)]:
        values = np.arange(n_values).repeat(n_each)
        model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
        _, scores, _ = ScoreSource(model).prepare(values[:, None], values % 2)
        assert (
            np.mean(scores.argmax(axis=1) == values % 2) > 0.9 if is_seen else np.ptp(scores) < 0.1
        )


@pytest.mark.parametrize("kind", [sq.CalibratedCount, sq.MaximumLikelihood, sq.LearnedShift])
def test_a_classifier_of_one_rating_is_as_good_as_the_rating(kind):
    rng = np.random.default_rng(0)
    ratings = rng.integers(3, size=(5000, 1))
    labels = rng.random(5000) < np.array([0.1, 0.4, 0.9])[ratings[:, 0]]
    trained, plain = (
        kind(source=source).fit(ratings[:300], labels[:300], ratings).base_interval(random_state=0)
        for source in (ScoreSource(LogisticRegression()), None)
    )
    assert_allclose([trained.low, trained.high], [plain.low, plain.high], atol=0.005)


@pytest.mark.parametrize(
    "model", [make_pipeline(StandardScaler(), LogisticRegression()), RandomForestClassifier(3)]
)
def test_a_model_that_was_refitted_in_place_is_noticed(model):
    q = sq.CalibratedCount(source=ScoreSource(model.fit(X, Y))).fit(X, Y)
    assert_array_equal(pickle.loads(pickle.dumps(q)).predict_prevalence(X), q.predict_prevalence(X))
    model.fit(X, 1 - Y)
    with pytest.raises(ValueError, match="refitted"):
        q.predict_prevalence(X)
    assert q.fit(X, 1 - Y).predict_prevalence(X).sum() == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("is_coarse", [False, True])
def test_values_that_occur_in_several_clusters(is_coarse):
    """One shared value holds out both its clusters. Many must still leave rows to train on."""
    clusters, values = np.arange(200) // 20, np.arange(200) % (67 if is_coarse else 199)
    labels = np.arange(200) % 2

    class Spy(DummyClassifier):
        def fit(self, items, labels):
            self.seen_ = items[:, 0]
            return super().fit(items, labels)

        def predict_proba(self, items):
            assert not np.isin(items, self.seen_).any()
            assert is_coarse or not np.isin(items // 20, self.seen_ // 20).any()
            return super().predict_proba(items)

    ScoreSource(Spy()).prepare(values[:, None], labels, clusters=clusters)
