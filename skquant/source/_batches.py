"""Scoring in batches, with or without the cache."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from skquant._extras import import_extra
from skquant._validation import is_missing
from skquant.source._cache import Cache
from skquant.source._items import count_items, take_items
from skquant.source._models import Model
from skquant.source._outputs import Output, join_outputs

Advance: TypeAlias = Callable[[int], Any]
_POLL_SECONDS = 0.05


@contextmanager
def progress_bar(n_items: int, show: bool) -> Iterator[Advance]:
    """Yield a function that counts scored items."""
    if not show:
        yield lambda _: None
        return
    with import_extra("tqdm.auto", "progress").tqdm(total=n_items, unit="item") as bar:
        yield bar.update


def score_batches(model: Model, items: Any, batch_size: int, advance: Advance) -> Output:
    """Call the model on each batch. Items that fit in one are passed as they came."""
    n_items, outputs = count_items(items), []
    for start in range(0, max(n_items, 1), batch_size):
        positions = range(start, min(start + batch_size, n_items))
        outputs.append(model.call(items if n_items <= batch_size else take_items(items, positions)))
        _fail_early(model, outputs[-1])
        advance(len(positions))
    return join_outputs(outputs)


def score_cached(
    model: Model, items: Any, batch_size: int, advance: Advance, cache: Cache, keys: list[bytes]
) -> Output:
    """Call the model once on each distinct item that has no stored answer."""
    positions = {key: position for position, key in enumerate(keys)}
    answers = cache.read(list(positions))
    advance(len(keys) - len(positions) + len(answers))
    while pending := [key for key in positions if key not in answers]:
        n_known = len(answers)
        for start in range(0, len(pending), batch_size):
            found, ours = cache.claim(pending[start : start + batch_size])
            if ours:
                output = model.call(take_items(items, [positions[key] for key in ours]))
                fresh = [[output.names, value] for value in output.values.tolist()]
                cache.write({ours[row]: fresh[row] for row in _usable_rows(model, output)})
                _fail_early(model, output)
                found.update(zip(ours, fresh, strict=True))
            answers |= found
            advance(len(found))
        if len(answers) == n_known:
            time.sleep(_POLL_SECONDS)
    return _gather([answers[key] for key in keys])


def _fail_early(model: Model, output: Output) -> None:
    """Report a wrong setting after one batch, not after the whole bill."""
    if not is_missing(output.values).all():
        model.interpret(output)


def _usable_rows(model: Model, output: Output) -> list[int]:
    """Leave out failed calls, to be tried again, and free text, which may quote the item."""
    if output.has_verdicts:
        known = model.verdicts or []
        return [row for row, v in enumerate(output.values) if isinstance(v, str) and v in known]
    finite = np.isfinite(output.values).reshape(len(output.values), -1)
    return np.flatnonzero(finite.all(axis=1)).tolist()


def _gather(answers: list[Any]) -> Output:
    """Stack single answers, in runs that share a layout."""
    outputs = []
    for (names, kind, _), run in groupby(answers, _layout):
        dtype = float if kind in (float, list) else object
        outputs.append(Output(np.array([value for _, value in run], dtype=dtype), names))
    return join_outputs(outputs)


def _layout(answer: Any) -> tuple[Any, type, int]:
    names, value = answer
    return names, type(value), len(value) if isinstance(value, list) else 0
