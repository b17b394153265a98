import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skquant.source import ScoreSource

transformers = pytest.importorskip("transformers")

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEXTS = ["A wonderful film.", "Dull and far too long.", "It has a plot.", "Awful. " * 400]


@pytest.fixture(scope="module")
def pipeline():
    return transformers.pipeline("sentiment-analysis", model=MODEL)


def test_scores_are_the_networks_softmax(pipeline, tmp_path):
    tokens = pipeline.tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")
    expected = pipeline.model(**tokens).logits.softmax(-1).detach().numpy()
    source = clone(ScoreSource(pipeline, batch_size=3, cache=tmp_path, model_id="sst-2"))
    assert source.classifier is pipeline

    ready, scores, names = source.prepare(np.array(TEXTS), [1, 0, 1, 0])
    assert names == ["NEGATIVE", "POSITIVE"]
    assert_allclose(scores, expected, atol=1e-4)
    assert_array_equal(ready.score_items(TEXTS[::-1]), scores[::-1])
    one = ScoreSource(pipeline, positive_class="NEGATIVE").score_items(TEXTS[:1])
    assert_allclose(one, expected[:1, 0], atol=1e-4)


def test_a_wrapped_pipeline_must_score_every_class(pipeline):
    with pytest.raises(ValueError, match="top_k=None"):
        ScoreSource(lambda texts: pipeline(texts)).score_items(TEXTS[:2])


def test_zero_shot_columns_follow_the_candidates():
    zero_shot = transformers.pipeline("zero-shot-classification", model=MODEL)
    source = ScoreSource(zero_shot, class_names=["good", "bad"])
    _, scores, names = source.prepare(TEXTS[:2], ["good", "bad"])
    for text, row in zip(TEXTS, scores, strict=False):
        answer = zero_shot(text, candidate_labels=names)
        assert_allclose(
            row[[names.index(n) for n in answer["labels"]]], answer["scores"], atol=1e-4
        )
