"""Calling a Hugging Face pipeline so that an item's scores do not depend on its batch."""

import copy
from typing import Any

_TEXT_TASKS = ("text-classification", "sentiment-analysis")
_OTHER_TASKS = ("image-classification", "audio-classification", "video-classification")


def pipeline_options(pipeline: Any, class_names: Any) -> dict[str, Any]:
    """The arguments that make a pipeline score every class."""
    if pipeline.task in _TEXT_TASKS:
        return {"top_k": None, "truncation": True}
    if pipeline.task in _OTHER_TASKS:
        return {"top_k": pipeline.model.config.num_labels}
    if pipeline.task == "zero-shot-classification":
        return {} if class_names is None else {"candidate_labels": sorted(class_names)}
    raise ValueError(
        f"classifier is a pipeline for {pipeline.task!r}, which gives no class scores. "
        "Wrap it in a function that returns one score per item."
    )


def call_pipeline(pipeline: Any, items: list[Any], class_names: Any) -> list[Any]:
    """Return each item's answer, as the pipeline lays it out."""
    options, tokenizer = (
        pipeline_options(pipeline, class_names),
        getattr(pipeline, "tokenizer", None),
    )
    if not items:
        return []
    limit = _missing_length_limit(pipeline)
    if pipeline.task in _TEXT_TASKS:
        if limit and not getattr(pipeline, "_preprocess_params", {}).get("max_length"):
            options["max_length"] = limit
        items = _fill_empty_texts(items, tokenizer)
    elif limit:
        # A zero-shot pipeline takes its limit only from its tokenizer.
        pipeline = copy.copy(pipeline)
        pipeline.tokenizer = copy.copy(tokenizer)
        pipeline.tokenizer.model_max_length = limit
    rows = pipeline(items, batch_size=len(items) if _can_pad(pipeline) else 1, **options)
    # Every class was asked for, so a lone entry comes from a model with a single output.
    return [row[0]["score"] if len(row) == 1 else row for row in rows]


def _config(pipeline: Any) -> Any:
    return getattr(getattr(pipeline, "model", None), "config", None)


def _can_pad(pipeline: Any) -> bool:
    """A decoder finds a text's end by its own pad token, and counts positions from the left."""
    tokenizer = getattr(pipeline, "tokenizer", None)
    if tokenizer is None or pipeline.task in _OTHER_TASKS:
        return True
    token = tokenizer.pad_token_id
    is_agreed = token is not None and getattr(_config(pipeline), "pad_token_id", token) == token
    return is_agreed and getattr(tokenizer, "padding_side", "right") == "right"


def _missing_length_limit(pipeline: Any) -> int | None:
    """The most tokens that the network takes, if its tokenizer would let more through."""
    limit = getattr(_config(pipeline), "max_position_embeddings", None) or 0
    if limit <= 0:
        return None
    embeddings = getattr(getattr(pipeline.model, "base_model", None), "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    if padding is not None:
        limit -= padding + 1  # RoBERTa and its kin number positions from after the padding's
    allowed = getattr(getattr(pipeline, "tokenizer", None), "model_max_length", 0)
    return limit if allowed is None or allowed > limit else None


def _fill_empty_texts(items: list[Any], tokenizer: Any) -> list[Any]:
    """A decoder's tokenizer gives no token for an empty text, and the network needs one."""
    is_empty = [isinstance(item, str) and not item for item in items]
    end = getattr(tokenizer, "eos_token", None)
    if not (any(is_empty) and end) or tokenizer("")["input_ids"]:
        return items
    return [end if empty else item for item, empty in zip(items, is_empty, strict=True)]
