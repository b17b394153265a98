import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
    assert_allclose(ready.score_items(X), trained(np.arange(20)).predict_proba(X), atol=1e-6)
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
    assert_array_equal(ready.score_items(X), expected)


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
