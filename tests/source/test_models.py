from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OutputCodeClassifier
from sklearn.svm import SVC
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from skquant.source import ScoreSource

X, CODES = load_iris(return_X_y=True)
SPECIES = np.array(["setosa", "versicolor", "virginica"])[CODES]
KINDS = np.where(CODES == 2, "abusive", "fine")
TEXTS = ["a", "bbb", "cc", "a", "ddddd"]


def lengths(texts):
    return [len(text) for text in texts]


@pytest.fixture(params=["whole", "batched", "cached"])
def options(request, tmp_path):
    cached = {"batch_size": 2, "cache": tmp_path, "model_id": "test"}
    return {"whole": {}, "batched": {"batch_size": 2}, "cached": cached}[request.param]


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        iter,
        np.array,
        lambda texts: np.array(texts, dtype=object),
        lambda texts: np.array(texts, dtype="T"),
        lambda texts: pd.Series(texts, index=[4, 2, 0, 1, 3]),
        pd.Categorical,
        pl.Series,
    ],
)
@pytest.mark.parametrize("per_item", [False, True])
def test_any_column_of_text(container, per_item, options):
    source = ScoreSource(len if per_item else lengths, per_item=per_item, **options)
    assert_array_equal(source.score_items(container(TEXTS)), [1, 3, 2, 1, 5])


@pytest.mark.parametrize(
    "container",
    [np.array, np.ndarray.tolist, sparse.csr_matrix, sparse.coo_array, pd.DataFrame, pl.DataFrame],
)
def test_any_table_of_features(container, options):
    model = LogisticRegression(C=0.01).fit(container(X), SPECIES)
    source = ScoreSource(model, **options)
    for rows in (X[::30], X[::15]):
        items = container(rows)
        _, scores, names = source.prepare(items, ["setosa"] * len(rows))
        assert_allclose(scores, model.predict_proba(items))
        assert names == ["setosa", "versicolor", "virginica"]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(texts=st.lists(st.text(max_size=3), min_size=1), batch_size=st.integers(1, 8))
def test_batches_cover_the_items_in_order(texts, batch_size):
    batches = []
    source = ScoreSource(lambda b: batches.append(b) or lengths(b), batch_size=batch_size)
    assert_array_equal(source.score_items(texts), lengths(texts))
    assert batches == [texts[i : i + batch_size] for i in range(0, len(texts), batch_size)]


@pytest.mark.parametrize(
    ("positive_class", "sign", "name"),
    [(None, 1, "fine"), ("fine", 1, "fine"), ("abusive", -1, "abusive")],
)
def test_a_margin_speaks_for_the_right_class(positive_class, sign, name):
    model = SVC().fit(X, KINDS)
    for classifier in (model, model.decision_function):
        _, scores, names = ScoreSource(classifier, positive_class=positive_class).prepare(X, KINDS)
        assert_allclose(scores, sign * model.decision_function(X))
        assert names == [name]


def test_pairwise_margins_are_not_taken_for_classes():
    with pytest.raises(ValueError, match="ovr"):
        ScoreSource(SVC(decision_function_shape="ovo").fit(X, SPECIES)).score_items(X)


@pytest.mark.parametrize("labels", [SPECIES, KINDS, 10 * CODES, CODES == 2])
@pytest.mark.parametrize("has_classes", [True, False])
def test_verdicts_become_numbers(labels, has_classes, options):
    model = OutputCodeClassifier(SVC(), code_size=4, random_state=0).fit(X, labels)

    class OnlyPredicts:
        def predict(self, items):
            return model.predict(items)

    source = ScoreSource(model if has_classes else OnlyPredicts(), **options)
    ready, scores, names = source.prepare(X[::20], labels[::20])
    if labels.dtype == bool and not has_classes:
        assert names is None
        assert_array_equal(scores, model.predict(X[::20]))
    else:
        assert_array_equal(scores, model.predict(X[::20])[:, None] == np.array(names))
    assert_array_equal(ready.score_items(X[:1]), scores[:1])


@pytest.mark.parametrize(
    "layout",
    [
        lambda pairs: dict(pairs),
        lambda pairs: [{"label": label, "score": score} for label, score in pairs],
        lambda pairs: {"labels": [p[0] for p in pairs], "scores": [p[1] for p in pairs]},
    ],
)
def test_named_scores_keep_their_columns(layout, options):
    def winner_first(text):
        pairs = [("short", 1 / len(text)), ("long", 1 - 1 / len(text))]
        return layout(sorted(pairs, key=lambda pair: -pair[1]))

    source = ScoreSource(winner_first, per_item=True, class_names={"short": 0}, **options)
    ready, scores, names = source.prepare(TEXTS, [0] * 5)
    assert names == ["long", 0]
    assert_allclose(scores[:, 1], 1 / np.array(lengths(TEXTS)))
    assert_allclose(ready.score_items(["long", "a"]), [[0.75, 0.25], [0, 1]])


@pytest.mark.parametrize(
    ("answer", "keywords", "scores", "names"),
    [
        ([0.2], {}, [0.2], None),
        (np.array([[0.2]]), {"positive_class": "spam"}, [0.2], ["spam"]),
        ([[0.8, 0.2]], {}, [[0.8, 0.2]], None),
        ([[0.8, 0.2]], {"positive_class": 0}, [0.8], None),
        ([[0.8, 0.2]], {"class_names": ["z", "a"]}, [[0.8, 0.2]], ["z", "a"]),
        (pd.DataFrame({"z": [0.8], "a": [0.2]}), {}, [[0.2, 0.8]], ["a", "z"]),
        (pl.DataFrame({"z": [0.8], "a": [0.2]}), {"positive_class": "z"}, [0.8], ["z"]),
        (pd.Series(["no"]), {"class_names": {"yes": 1, "no": 0}}, [[0, 1]], [1, 0]),
    ],
)
def test_names_of_a_functions_columns(answer, keywords, scores, names):
    _, found, found_names = ScoreSource(lambda _: answer, **keywords).prepare(["a"], [0])
    assert_array_equal(found, scores)
    assert found_names == names


@pytest.mark.parametrize("answer", [0.5, [0.5, 0.5], {"no": 0.5, "yes": 0.5}, "yes"])
def test_failed_calls_become_nan(answer, options):
    source = ScoreSource(lambda item: answer if item > 2 else None, per_item=True, **options)
    _, scores, _ = source.prepare([0, 1, 2, 3], ["no", "yes"] * 2)
    assert_array_equal(np.isnan(scores).reshape(4, -1).all(axis=1), [True, True, True, False])


@pytest.mark.parametrize(
    ("classifier", "keywords", "message"),
    [
        (len, {}, "per_item=True"),
        (lambda texts: [0.5], {}, "one result for each"),
        (lambda text: {"label": "A", "score": 0.9}, {"per_item": True}, "top_k=None"),
        (lambda text: [{"label": "A", "score": 0.9}], {"per_item": True}, "top_k=None"),
        (lambda text: {text: 1, "z": 0}, {"per_item": True}, "same classes"),
        (lambda texts: texts, {}, "class_names"),
        (lambda texts: texts, {"class_names": ["a", "cc"]}, "verdict 'bbb'"),
        (lambda text: [0, 1], {"per_item": True, "class_names": ["a"]}, "class_names"),
        (lambda text: {"a": 0, "b": 1}, {"per_item": True, "positive_class": "A"}, "positive_cl"),
        (lengths, {"batch_size": 0}, "batch_size"),
        (lengths, {"method": "transform"}, "method"),
    ],
)
def test_clear_errors(classifier, keywords, message, options):
    with pytest.raises(ValueError, match=message):
        ScoreSource(classifier, **options | keywords).score_items(TEXTS)


@pytest.mark.parametrize(("classifier", "items"), [(lengths, "text"), ("a", TEXTS), (SVC, X)])
def test_wrong_kinds_of_argument(classifier, items):
    with pytest.raises(TypeError, match=r"list of items|classifier must be"):
        ScoreSource(classifier).score_items(items)


@pytest.mark.parametrize("items", [X[0], X[:0], X[:, :2], X * np.nan, X * 1j])
def test_the_classifiers_own_errors_are_unchanged(items):
    model = SVC().fit(X, KINDS)
    with pytest.raises(ValueError, match=r"\w") as direct:
        model.decision_function(items)
    with pytest.raises(ValueError, match=r"\w") as wrapped:
        ScoreSource(model).prepare(items, KINDS)
    assert str(wrapped.value) == str(direct.value)


def test_progress_is_shown_only_on_request(capsys, options):
    ScoreSource(lengths, **options).score_items(TEXTS[:2])
    assert capsys.readouterr().err == ""
    ScoreSource(lengths, progress=True, **options).score_items(TEXTS)
    assert "5/5" in capsys.readouterr().err


def test_vader(options):
    vader = SentimentIntensityAnalyzer()
    source = ScoreSource(vader.polarity_scores, per_item=True, positive_class="compound", **options)
    # The sentences and values are examples from VADER's README.
    texts = np.array(["VADER is smart, handsome, and funny.", "Today SUX!", "The book was good."])
    assert_allclose(source.score_items(texts), [0.8316, -0.5461, 0.4404])


@pytest.mark.parametrize(
    "container",
    [
        lambda rows: {"no": rows[:, 0], "yes": list(rows[:, 1])},
        lambda rows: {"loss": 0.5, "logits": rows},
        lambda rows: {"probabilities": rows},
        lambda rows: SimpleNamespace(logits=rows),
        lambda rows: (rows,),
        lambda rows: rows[:, None],
        lambda rows: (row[None] for row in rows),
        lambda rows: [{"logits": row} for row in rows],
        lambda rows: dict(enumerate(rows)).values(),
        sparse.csr_array,
    ],
)
def test_containers_of_a_batch(container, options):
    source = ScoreSource(lambda texts: container(np.outer(lengths(texts), [1, 2])), **options)
    assert_array_equal(source.score_items(TEXTS), np.outer(lengths(TEXTS), [1, 2]))


def test_a_frames_default_columns_keep_their_order():
    source = ScoreSource(lambda rows: pl.DataFrame(rows, orient="row"))
    assert_array_equal(source.score_items(np.eye(12)), np.eye(12))


@pytest.mark.parametrize(
    "layout",
    [
        lambda names, row: [[{"label": n, "score": s} for n, s in zip(names, row, strict=True)]],
        lambda names, row: [{"labels": names, "scores": row}],
        lambda names, row: pd.DataFrame([row], columns=names),
    ],
)
@pytest.mark.parametrize(
    ("row", "merged"),
    [([0.5, 0.3, 0.2], [0.7, 0.3]), ([0.5, 0.3, 0.195], [0.695, 0.3]), ([3, 1, -1], [3, 1])],
)
def test_outputs_with_one_name_are_one_class(layout, row, merged):
    source = ScoreSource(lambda _: layout(["crane", "stork", "crane"], row))
    assert_allclose(source.score_items(["photo"]), [merged])
