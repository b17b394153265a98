"""The default bootstrap: reweight the labels, rebuild the joint distribution, extrapolate.

A replicate's joint distribution is the fitted curve plus the labels' residuals under random
weights. That refits the calibration without a model, so the curve's bias is corrected and its
uncertainty counted, whichever calibrator drew it, at the cost of one matrix product.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import ThreadingBackend, get_active_backend
from scipy.sparse import csr_array
from scipy.special import xlogy

from skquant._calibrated import Calibrated
from skquant._design import effective_size
from skquant._typing import Array
from skquant.intervals._bounds import Replicates, Request

_MAX_UNITS = 2048  # more labels are pooled at random, which leaves the variance unbiased
_FEWEST_DEGREES = 5  # a few heavy labels are allowed for by add_unseen
_QUICK_JOB = 200_000  # replicates x groups x classes squared that take less than starting workers


def _exponential_table() -> Array:
    """Centered means of 256 equally likely ranges of an exponential: one random byte a draw."""
    beyond = np.linspace(1, 0, 257)
    means = -256 * np.diff(beyond - xlogy(beyond, beyond))
    return ((means - 1) / means.std()).astype(np.float32)


_WEIGHT_NOISE = _exponential_table()


class Terms(NamedTuple):
    """How each label enters one target's estimate."""

    features: Array  # (n_labels, n_features); the first feature is 1
    weights: Array  # (n_labels,): the share that each label stands for
    totals: Array  # (n_features, n_classes): the features' means by class, corrected by the labels
    residual_scale: Any = 1.0  # below 1 where the labels are a large part of a finite base
    score_scale: Any = 0.0  # how much the base's own scores vary, relative to the labeled ones
    doubt: Any = 0.0  # added to the totals of every other replicate, so that both versions count


class Extrapolation(ABC):
    """The part of a replicate that depends on the assumption."""

    prevalence: Array  # (n_groups, n_classes)
    sizes: Array  # (n_groups,): effective numbers of items

    @abstractmethod
    def terms(self, group: int) -> tuple[Terms, Any]:
        """The labels' part in this group's estimate, and what :meth:`shares` needs besides."""

    @abstractmethod
    def shares(
        self, group: int, state: Any, totals: Array, scopes: Sequence[str], rng: np.random.Generator
    ) -> list[Array]:
        """Shares (n, n_classes) from replicates of ``Terms.totals``.

        The first array is without the target's own noise; one follows for each scope. They may
        lie outside [0, 1].
        """

    def count_reversals(self, terms: Terms, totals: Array) -> int:
        """In how many replicates the scores speak for the classes the other way around."""
        return 0


@dataclass(frozen=True)
class LabelNoise:
    """The labeled sample, arranged into independent units."""

    fitted: Array
    residuals: Array
    units: Array  # each label's cluster, or its own number
    pooling: csr_array | None  # (n_units, n_labels)
    strata: csr_array | None  # (n_strata, n_labels), where stratum sizes are fixed by design
    degrees_of_freedom: float
    cluster_effect: float  # zero if the technique takes no uncertainty from the labels
    unseen_sizes: Array  # (n_classes,): above 1 for a class whose items have more exposure

    @classmethod
    def of(cls, calibrated: Calibrated, uses_labels: bool, entropy: int) -> "LabelNoise":
        design, n_labels = calibrated.design, calibrated.n_labels
        units = np.arange(n_labels) if design.clusters is None else design.clusters
        n_units = int(units.max()) + 1
        pooled = np.random.default_rng([entropy, 0]).permutation(n_units) % _MAX_UNITS
        is_plain = design.clusters is None and n_units <= _MAX_UNITS
        has_strata = design.strata is not None and calibrated.base is None
        return cls(
            calibrated.fitted,
            (calibrated.hits - calibrated.fitted) * uses_labels,
            units,
            None if is_plain else _membership(pooled[units]),
            _membership(design.strata) if has_strata else None,
            max(
                effective_size(np.bincount(units, calibrated.weights)) - 1,
                min(n_units - 1, _FEWEST_DEGREES),
                1,
            ),
            calibrated.cluster_effect * uses_labels,
            _relative_exposure(calibrated),
        )

    def contributions(self, terms: Terms) -> Array:
        """Each unit's effect on the totals, as (n_units, n_features * n_classes)."""
        # A heavy unit pulls the curve toward itself, which hides part of its residuals.
        shown = np.maximum(1 - np.bincount(self.units, terms.weights), 0.5)[self.units]
        by_class = self.residuals * (terms.weights * terms.residual_scale / shown)[:, None]
        by_class += self.fitted * (terms.weights * terms.score_scale)[:, None]
        effects = np.einsum(
            "nf,nk->nfk", terms.features.astype(np.float32), by_class.astype(np.float32)
        ).reshape(len(by_class), -1)
        if self.strata is not None:
            sizes = np.diff(self.strata.indptr)[:, None]
            # A stratum of one has no variance of its own to show, so it keeps its whole effect.
            effects -= self.strata.T @ (self.strata @ effects * (sizes > 1) / sizes)
            effects *= self.strata.T @ np.sqrt(sizes / np.maximum(sizes - 1, 1))
        return effects if self.pooling is None else self.pooling @ effects

    def add_unseen(self, totals: Array, terms: Terms, places: Array, amounts: Array) -> None:
        """Relabel about half an item of the other classes as each class.

        Resampling cannot show a kind of error that the sample happens to lack. For a plain
        proportion this gives the mid-p interval, which holds at zero or few positives. Items are
        picked for how far they would move the result, and how far the curve allows the class.
        """
        weights = terms.weights * terms.residual_scale * self.cluster_effect
        if not weights.any():
            return
        n_classes, chances = len(places), self.fitted.T
        effects = weights * (1 - chances) * np.sqrt(chances + 0.01)
        if terms.features.shape[1] > 1:
            own = np.maximum(np.arange(n_classes), 1)
            typical = terms.totals[own].diagonal() / np.maximum(terms.totals[0], 1e-12)
            effects *= np.abs(terms.features.T[own] - typical[:, None])
        items = np.zeros(places.shape, dtype=np.intp)
        by_class = zip(items, effects.cumsum(axis=1), places, amounts, strict=True)
        for item, effect, place, amount in by_class:
            (rows,) = amount.nonzero()
            item[rows] = effect.searchsorted(place[rows] * effect[-1])
        sizes = amounts * weights.take(items) * self.unseen_sizes[:, None]
        moved = (np.eye(n_classes) - self.fitted.take(items.T, axis=0)) * sizes.T[..., None]
        totals += terms.features.take(items.T, axis=0).transpose(0, 2, 1) @ moved


def _relative_exposure(calibrated: Calibrated) -> Array:
    """Each class's mean weight over the overall one, as far as exposure is the cause."""
    exposure, hits = calibrated.design.exposure, calibrated.hits
    if exposure is None:
        return np.ones(calibrated.n_classes)
    ratios = [each @ hits / each.mean() for each in (exposure, calibrated.given_weights)]
    return np.maximum(np.minimum(*ratios) / np.maximum(hits.sum(axis=0), 1), 1)


def _membership(codes: Any) -> csr_array:
    return csr_array((np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))))


def bootstrap(
    noise: LabelNoise, target: Extrapolation, request: Request, entropy: int, n_jobs: int | None
) -> Replicates:
    """Replicates of every group's shares. They depend on ``entropy`` but not on ``n_jobs``."""
    n_groups, n_classes = target.prevalence.shape
    batch_size = 1000 if n_classes <= 8 else 125
    chunk_size = max(1, 256 // n_classes**2)
    batches = [
        (b, min(batch_size, request.n_resamples - b))
        for b in range(0, request.n_resamples, batch_size)
    ]
    seeds = seed_groups(target.prevalence, target.sizes)
    chunks = [range(g, min(g + chunk_size, n_groups)) for g in range(0, n_groups, chunk_size)]
    jobs = [(chunk, batch) for chunk in chunks for batch in batches]
    calls = [
        delayed(_replicate)(
            noise, target, request.scopes, entropy, *batch, {g: seeds[g] for g in chunk}
        )
        for chunk, batch in jobs
    ]
    is_quick = request.n_resamples * n_groups * n_classes**2 < _QUICK_JOB
    # Many small calls keep the interpreter busy, while a few large ones run inside NumPy.
    are_many = len(chunks) > 8 or len(batches) > 300
    results = run_calls(calls, n_jobs, is_quick, "processes" if are_many else "threads")
    shares = np.empty((1 + len(request.scopes), n_groups, n_classes, request.n_resamples), "f4")
    reversal_rate = np.zeros(n_groups)
    for (chunk, (first, size)), (result, reversals) in zip(jobs, results, strict=True):
        shares[:, chunk.start : chunk.stop, :, first : first + size] = result
        reversal_rate[chunk] += reversals / request.n_resamples
    return Replicates.of(shares, request, reversal_rate)


def run_calls(calls: list[Any], n_jobs: int | None, is_quick: bool, prefer: str) -> list[Any]:
    """Run joblib's delayed calls; here if they are quick, unless the user chose a backend."""
    if is_quick and isinstance(get_active_backend(prefer="threads")[0], ThreadingBackend):
        n_jobs = 1
    return list(Parallel(n_jobs=n_jobs, prefer=prefer)(calls))


def seed_groups(prevalence: Array, sizes: Array) -> list[tuple[int, int]]:
    """Seeds from each group's own data, so that its interval is the same in a call of its own."""
    seen: dict[int, int] = {}
    seeds = []
    for row in np.column_stack([prevalence, sizes]).round(5) + 0.0:
        mark = crc32(row.tobytes())
        seen[mark] = seen.get(mark, 0) + 1
        seeds.append((mark, seen[mark]))
    return seeds


def _replicate(
    noise: LabelNoise,
    target: Extrapolation,
    scopes: Sequence[str],
    entropy: int,
    first: int,
    size: int,
    group_seeds: dict[int, tuple[int, int]],
) -> tuple[Array, Array]:
    """One batch of replicates for some groups, all under the same reweighting of the labels."""
    prepared = [target.terms(group) for group in group_seeds]
    effects = np.hstack([noise.contributions(terms) for terms, _ in prepared])
    rng = np.random.default_rng([entropy, 1, first])
    random_bytes = rng.bit_generator.random_raw(size * len(effects) // 8 + 1).view(np.uint8)
    random_bytes = random_bytes[: size * len(effects)].reshape(size, -1)
    step = max(32, effects.shape[1] // 8)  # few enough weights at a time to stay in the cache
    changes = np.vstack(
        [_WEIGHT_NOISE.take(random_bytes[b : b + step]) @ effects for b in range(0, size, step)]
    )
    # Student's allowance for estimating the variance from few units.
    freedom = noise.degrees_of_freedom
    changes = changes * np.sqrt(freedom / rng.chisquare(freedom, size))[:, None]
    shape = (noise.fitted.shape[1], size)
    places, amounts = rng.random(shape), rng.exponential(size=shape) * (rng.random(shape) < 0.5)
    results, reversals = [], []
    each = zip(group_seeds.items(), prepared, np.hsplit(changes, len(prepared)), strict=True)
    for (group, seed), (terms, state), change in each:
        totals = terms.totals + change.reshape(size, *terms.totals.shape)
        totals[::2] += terms.doubt
        noise.add_unseen(totals, terms, places, amounts)
        own_rng = np.random.default_rng([entropy, 2, first, *seed])
        results.append(target.shares(group, state, totals, scopes, own_rng))
        # The cautious half stands for all, and counts twice as the labels chose the contrast.
        reversals.append(4 * target.count_reversals(terms, totals[1::2]))
    shares = np.clip(results, -1e3, 1e3).astype(np.float32)
    return shares.transpose(1, 0, 3, 2), np.array(reversals)
