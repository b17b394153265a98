import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skquant.source import ScoreSource

TEXTS = ["good day", "bad day", "good good", "bad bad", "fine day", "poor day"]


class PaidModel(BaseEstimator):
    """Keeps a bill, and like a real API client cannot be copied or pickled."""

    def __init__(self, prompt="", client=None):
        self.prompt, self.client = prompt, client
        self.bill, self.lock = [], threading.Lock()

    def fit(self, items, labels):
        raise RuntimeError("This model cannot be trained.")

    def decision_function(self, texts):
        self.bill.extend(texts)
        return [len(self.prompt + text) / 7 for text in texts]


def cached(classifier, folder, **keywords):
    return ScoreSource(classifier, cache=folder, **{"model_id": "v1"} | keywords)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(calls=st.lists(st.lists(st.text("aé\0\ud800", max_size=2), min_size=1), max_size=3))
def test_each_item_is_billed_once(calls, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("cache"), PaidModel(client=threading.Lock())
    for texts in calls:
        _, scores, _ = cached(model, folder, batch_size=3).prepare(texts, [0] * len(texts))
        assert_array_equal(scores, [len(text) / 7 for text in texts])
    assert sorted(model.bill) == sorted({text for texts in calls for text in texts})


def test_container_and_choice_of_class_do_not_bill_again(tmp_path):
    model = PaidModel()
    for container in (list, np.array, pd.Series, pl.Series):
        cached(model, tmp_path, positive_class=container.__name__).score_items(container(TEXTS))
    assert model.bill == TEXTS


@pytest.mark.parametrize("crash", ["os._exit(1)", "1 / 0"])
def test_a_crash_keeps_what_was_paid_for(crash, tmp_path):
    program = (
        "import os, sys; from skquant.source import ScoreSource\n"
        f"score = lambda item: {crash} if item == 3 else item\n"
        "ScoreSource(score, per_item=True, cache=sys.argv[1], model_id='v1').score_items(range(6))"
    )
    run = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True)
    assert run.returncode == 1
    bill = []
    source = cached(lambda item: bill.append(item) or item, tmp_path, per_item=True)
    assert_array_equal(source.score_items(range(6)), range(6))
    assert bill == [3, 4, 5]
    assert os.listdir(tmp_path) == ["skquant-scores.sqlite"]


def test_dask_workers_share_one_bill(tmp_path):
    def score(item):
        (tmp_path / f"bill-{item}-{os.getpid()}").touch()
        time.sleep(0.02)
        return item / 2

    source = cached(score, tmp_path / "cache", per_item=True)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        results = client.run(source.score_items, range(40))
    assert_array_equal(list(results.values()), [np.arange(40) / 2] * 2)
    assert len(list(tmp_path.glob("bill-*"))) == 40


def test_a_run_waits_for_an_item_that_another_is_scoring(tmp_path):
    started, finish = threading.Event(), threading.Event()

    def slow(item):
        started.set()
        finish.wait(30)
        return -1

    first = threading.Thread(target=cached(slow, tmp_path, per_item=True).score_items, args=[[1]])
    first.start()
    started.wait(30)
    second = cached(lambda item: finish.set() or item, tmp_path, per_item=True)
    assert_array_equal(second.score_items([1, 2]), [-1, 2])
    first.join()


def test_failed_calls_are_tried_again(tmp_path):
    cached(lambda items: [1, np.nan, None], tmp_path).score_items([1, 2, 3])
    assert_array_equal(cached(np.negative, tmp_path).score_items([1, 2, 3]), [1, -2, -3])


def test_models_never_share_scores(tmp_path):
    cached(len, tmp_path, per_item=True).score_items(["abc"])
    assert cached(lambda _: 7, tmp_path, per_item=True, model_id="v2").score_items(["abc"]) == 7
    source = cached(PaidModel(client=threading.Lock()), tmp_path)
    assert source.score_items([""]) == 0
    assert clone(source).set_params(classifier__prompt="7 chars").score_items([""]) == 1


@pytest.mark.parametrize(
    "last_step",
    [
        LogisticRegression(),
        RandomForestClassifier(3),
        KNeighborsClassifier(3),
        GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2),
    ],
)
def test_a_refitted_model_is_another_model(last_step, tmp_path):
    model = make_pipeline(TfidfVectorizer(), clone(last_step))
    for labels in ([0, 1] * 3, [1, 0] * 3):
        model.fit(TEXTS, labels)
        for _ in range(2):
            assert_allclose(cached(model, tmp_path).score_items(TEXTS), model.predict_proba(TEXTS))
    assert count_answers(tmp_path) == 12


@pytest.mark.parametrize(
    "change", [{"model_id": None}, {"classifier": len}, {"classifier__client": object()}]
)
def test_each_model_needs_its_own_id(change, tmp_path):
    with pytest.raises(ValueError, match="needs a model_id"):
        cached(PaidModel(), tmp_path).set_params(**change).score_items(TEXTS)


def test_columns_in_another_order_are_other_items(tmp_path):
    frame = pd.DataFrame({"a": [1], "b": [2]})
    source = cached(lambda rows: rows.iloc[:, 0], tmp_path)
    assert [source.score_items(frame)[0], source.score_items(frame[["b", "a"]])[0]] == [1, 2]


def test_no_text_of_the_users_is_stored(tmp_path):
    def echo(text):
        return "yes" if text == "secret one" else f"I cannot judge {text}"

    source = cached(echo, tmp_path, per_item=True, class_names=["no", "yes"])
    with pytest.raises(ValueError, match="verdict"):
        source.score_items(["secret one", "secret two"])
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"yes" in stored
    assert b"secret" not in stored


def write_format_1(folder, key):
    with closing(sqlite3.connect(folder / "skquant-scores.sqlite")) as database:
        database.executescript(
            f"""PRAGMA user_version = 1;
            CREATE TABLE claims (key BLOB PRIMARY KEY, run INTEGER);
            CREATE TABLE answers (key BLOB PRIMARY KEY, answer TEXT);
            INSERT INTO answers VALUES (x'{key}', '[["no", "yes"], [0.25, 0.75]]');"""
        )


def test_format_1_stays_readable(tmp_path):
    write_format_1(tmp_path, "a7c68f53f84dbfc681ea71fe592f731849611c1aab3234f6b1d5fb26b94695bf")
    assert cached(len, tmp_path, positive_class="yes").score_items(["café"]) == 0.75


@pytest.mark.parametrize(
    ("item", "key"),
    [
        ("café", "2aeec4bbc92915d8cdc170f6a7350a4ec453c4dca992724b7447ad02bfc03ac1"),
        (7, "5d2878b260c9c31c80512c2af09d9cfe31118f472c5eee4423cd224803c83ed2"),
        ({"a": 1, "b": "x"}, "6bbcc935f2dc0a4bc41e910856508fece2cdb586834744cf55156f9a0c45b11c"),
        (np.array([1.0, 2.0]), "d7dd6b23145a908cd399f68dbd3091863355404e312b42ec806d4988c7dbd6c2"),
    ],
)
def test_an_estimators_keys_from_release_0_1_1_still_hit(item, key, tmp_path):
    write_format_1(tmp_path, key)
    for _ in range(2):
        source = cached(PaidModel("judge"), tmp_path, positive_class="yes")
        assert source.score_items([item]) == 0.75


def count_answers(folder):
    with closing(sqlite3.connect(folder / "skquant-scores.sqlite")) as database:
        return database.execute("SELECT count(*) FROM answers").fetchone()[0]


def test_a_model_is_known_in_another_process_and_after_use(tmp_path):
    steps = [
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=2),
        KNeighborsClassifier(3),
        make_pipeline(TruncatedSVD(2), KNeighborsClassifier(3, algorithm="kd_tree")),
        make_pipeline(TruncatedSVD(2), KNeighborsClassifier(3, algorithm="ball_tree")),
    ]
    models = [make_pipeline(TfidfVectorizer(stop_words="english"), step) for step in steps]
    for model in [each.fit(TEXTS, [0, 1] * 3) for each in models] * 2:
        cached(model, tmp_path).score_items(TEXTS)
    joblib.dump((models, TEXTS), tmp_path / "models")
    program = (
        "import joblib, sys; from skquant.source import ScoreSource\n"
        "models, texts = joblib.load(sys.argv[1] + '/models')\n"
        "for m in models: ScoreSource(m, cache=sys.argv[1], model_id='v1').score_items(texts)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
    assert count_answers(tmp_path) == len(models) * len(TEXTS)


class Scaler(BaseEstimator):
    """Keeps what it learns in a private attribute."""

    def fit(self, factor):
        self._factor = np.array(factor)
        return self

    def decision_function(self, rows):
        return rows[:, 0] * self._factor


def test_models_that_differ_only_in_hidden_parts_do_not_share(tmp_path):
    rows = np.array([[1.0, 2.0], [3.0, 5.0]])
    last = LogisticRegression().fit(rows[:, :1], [0, 1])
    steps = [
        FunctionTransformer(lambda x: x[:, :1]),
        FunctionTransformer(lambda x: x[:, 1:]),
        *(FunctionTransformer(lambda x, k=k: k * x[:, :1]) for k in (2, 3)),
        *(FunctionTransformer(partial(np.delete, obj=k, axis=1)) for k in (0, 1)),
        *(
            FunctionTransformer(np.delete, kw_args={"obj": slice(k, k + 1), "axis": 1})
            for k in (0, 1)
        ),
    ]
    for model in [Scaler().fit(2), Scaler().fit(3), *(make_pipeline(s, last) for s in steps)] * 2:
        found = cached(model, tmp_path, method="decision_function").score_items(rows)
        assert_allclose(found, model.decision_function(rows))
    assert count_answers(tmp_path) == 20


def test_an_unreadable_cache_is_left_alone(tmp_path):
    path = tmp_path / "skquant-scores.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    for content, message in [(path.read_bytes(), "format 2"), (b"notes" * 99, "cannot be opened")]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            cached(PaidModel(), tmp_path).score_items(TEXTS)
        assert path.read_bytes() == content
