import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skquant.source import ScoreSource

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")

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


def tiny(pipeline, kind, task="text-classification", seed=0, **settings):
    """A pipeline with a small random network, and a tokenizer that knows no length limit."""
    tokenizer = copy.deepcopy(pipeline.tokenizer)
    tokenizer.model_max_length = int(1e30)
    tokenizer.model_input_names = ["input_ids", "attention_mask"]
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), max_position_embeddings=34, **sizes | settings
    )
    torch.manual_seed(seed)
    network = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    return transformers.pipeline(task, model=network, tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("kind", "pad", "side", "limit"),
    [
        ("bert", 0, "right", 34),
        ("roberta", 1, "right", 32),
        ("gpt2", None, "right", 34),
        ("gpt2", 5, "right", 34),
        ("gpt2", 0, "left", 34),
    ],
)
def test_batches_and_long_texts_score_as_each_cut_text_alone(pipeline, kind, pad, side, limit):
    small = tiny(pipeline, kind, pad_token_id=pad)
    small.tokenizer.padding_side = side
    tokens = (
        small.tokenizer(t, truncation=True, max_length=limit, return_tensors="pt") for t in TEXTS
    )
    expected = [small.model(**each).logits.softmax(-1)[0].tolist() for each in tokens]
    assert_allclose(ScoreSource(small).score_items(TEXTS), expected, atol=1e-6)


def test_a_zero_shot_pipeline_cuts_texts_without_changing_its_tokenizer(pipeline):
    small = tiny(pipeline, "bert", "zero-shot-classification")
    scores = ScoreSource(small, class_names=["a", "b"]).score_items(TEXTS)
    assert small.tokenizer.model_max_length == int(1e30)
    small.tokenizer.model_max_length = 34
    assert_allclose(scores, ScoreSource(small, class_names=["a", "b"]).score_items(TEXTS))


def test_revisions_and_settings_do_not_share_scores(pipeline, tmp_path):
    first, second = (tiny(pipeline, "bert", seed=seed) for seed in (0, 1))
    options = {"model": first.model, "tokenizer": first.tokenizer, "function_to_apply": "none"}
    for each in (first, second, transformers.pipeline("text-classification", **options)):
        found = ScoreSource(each, cache=tmp_path, model_id="m").score_items(TEXTS)
        assert_allclose(found, ScoreSource(each).score_items(TEXTS), atol=1e-6)
    again = tiny(pipeline, "bert")
    again.model.forward = None
    ScoreSource(again, cache=tmp_path, model_id="m").score_items(TEXTS)


def test_two_labels_of_one_name_add_up(pipeline):
    small = tiny(pipeline, "bert", id2label={0: "crane", 1: "stork", 2: "crane"})
    chances = small.model(**small.tokenizer(TEXTS[0], return_tensors="pt")).logits.softmax(-1)[0]
    expected = [(chances[0] + chances[2]).item(), chances[1].item()]
    assert_allclose(ScoreSource(small).score_items(TEXTS[:1]), [expected], atol=1e-6)


@pytest.mark.parametrize(
    "container",
    [
        lambda rows: rows,
        lambda rows: rows.bfloat16(),
        lambda rows: transformers.modeling_outputs.SequenceClassifierOutput(logits=rows),
        lambda rows: {"no": rows[:, 0], "yes": rows[:, 1]},
        lambda rows: [list(row) for row in rows],
        list,
    ],
)
def test_tensors_as_items_and_answers(container, tmp_path):
    items, factor = torch.arange(10.0).reshape(5, 2), torch.tensor(2.0, requires_grad=True)
    options = {"batch_size": 2, "cache": tmp_path, "model_id": "m"}
    source = ScoreSource(lambda rows: container(factor * rows), **options)
    assert_array_equal(source.score_items(items), 2 * items)
    assert_array_equal(ScoreSource(len, **options).score_items(items[1:].clone()), 2 * items[1:])
