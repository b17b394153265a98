"""A target's groups: their estimates, and plausible shares for each or for all together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from joblib import delayed

from skquant._calibrated import Calibrated
from skquant._scores.stream import Stream
from skquant._target import Target
from skquant._typing import Array
from skquant.intervals._bootstrap import run_calls, seed_groups
from skquant.intervals._bounds import Replicates, Request
from skquant.learned_shift._envelope import Envelope
from skquant.learned_shift._model import ShiftModel
from skquant.learned_shift._profiles import Profiles
from skquant.learned_shift._replay import replay
from skquant.learned_shift._summary import ShiftSummary


@dataclass(frozen=True)
class _Summary:
    profiles: Profiles
    envelope: Envelope | None


def estimate_groups(
    model: ShiftModel, profiles: Profiles, envelope: Envelope | None = None
) -> Target:
    shares = model.estimate(profiles)[0]
    return Target(profiles.keys, profiles.sizes, shares, _Summary(profiles, envelope))


def estimate_with_envelope(model: ShiftModel, calibrated: Calibrated, stream: Stream) -> Target:
    stream, sizes = replay(stream, calibrated)
    profiles = replace(model.reader.read(stream, True), sizes=sizes)
    is_exempt = model.speak_for_themselves(profiles)
    return estimate_groups(model, profiles, Envelope.of(calibrated, stream, sizes, is_exempt))


def draw_groups(
    model: ShiftModel,
    shift: ShiftSummary,
    target: Target,
    request: Request,
    entropy: int,
    n_jobs: int | None,
) -> Replicates:
    chunks = _by_chunk(model, target, request, entropy, n_jobs, lambda draws, _: draws)
    drawn = Replicates.of(np.concatenate(chunks, axis=1), request)
    position = min(np.fmax(shift.stable_densities, shift.position), 1)
    widening = model.widening(target.summary.profiles, target.prevalence, position)
    drawn, envelope = widening.apply(drawn, target, entropy), target.summary.envelope
    return drawn if envelope is None else envelope.widen(drawn, request, entropy, n_jobs)


def draw_total(
    model: ShiftModel, target: Target, request: Request, entropy: int, n_jobs: int | None
) -> Replicates:
    """The groups as one data set, without holding all their draws at once."""
    add_up = partial(_add_up, target.sizes[:, 1] / target.sizes[:, 1].sum())
    chunks = _by_chunk(model, target, request, entropy, n_jobs, add_up)
    return Replicates.of(np.sum(chunks, axis=0), request)


def _add_up(parts: Array, draws: Array, groups: Array) -> Array:
    return np.einsum("g,sgcd->scd", parts[groups], draws)[:, None]


def _by_chunk(
    model: ShiftModel,
    target: Target,
    request: Request,
    entropy: int,
    n_jobs: int | None,
    summarize: Callable[[Array, Array], Array],
) -> list[Any]:
    """``summarize(draws, groups)`` for each run of groups."""
    profiles = target.summary.profiles
    seeds: Array = np.array(seed_groups(target.prevalence, target.sizes))

    def draw(some: Profiles, groups: Array) -> Array:
        draws = model.draw(some, request.scopes, request.n_resamples, entropy, seeds[groups])
        return summarize(draws, groups)

    chunks = model.chunks(profiles, request.n_resamples)
    calls = [delayed(draw)(profiles.take(groups), groups) for groups in chunks]
    return run_calls(calls, n_jobs, len(calls) == 1, "threads")
