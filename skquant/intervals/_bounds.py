"""From replicates to bounds."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from skquant._typing import Array
from skquant._validation import MAX_RESAMPLES, check_between, check_integer, check_option

MAX_INTERVAL_CLASSES = 200
MAX_REPLICATE_VALUES = 200_000_000
_POORLY_KNOWN = 0.3  # an interval's width


@dataclass(frozen=True)
class Request:
    """A user's options for an interval, validated."""

    confidence_level: float = 0.95
    n_resamples: int = 1000
    scope: str | None = None
    alternative: str = "two-sided"
    simultaneous: bool = False
    method: str = "auto"

    def __post_init__(self) -> None:
        check_between(self.confidence_level, "confidence_level", 0, 1)
        check_integer(self.n_resamples, "n_resamples", 20, MAX_RESAMPLES)
        check_option(self.scope, "scope", (None, "batch", "population"))
        check_option(self.alternative, "alternative", ("two-sided", "less", "greater"))
        check_option(self.method, "method", ("auto", "percentile", "posterior"))

    @property
    def scopes(self) -> tuple[str, ...]:
        return ("population", "batch") if self.scope is None else (self.scope,)

    @property
    def tail(self) -> float:
        """The chance of a miss on each bounded side."""
        return (1 - self.confidence_level) / (2 if self.alternative == "two-sided" else 1)

    def check_size(self, n_groups: int, n_classes: int) -> None:
        if n_classes > MAX_INTERVAL_CLASSES:
            raise ValueError(
                f"Intervals have a limit of {MAX_INTERVAL_CLASSES} classes, and there are "
                f"{n_classes}. Merge classes, or ask for estimates alone."
            )
        if self.n_resamples * n_groups * n_classes > MAX_REPLICATE_VALUES:
            raise ValueError(
                f"{self.n_resamples:,} resamples x {n_groups:,} groups x {n_classes} classes is "
                f"over the limit of {MAX_REPLICATE_VALUES:,}. Lower n_resamples, or use fewer "
                "groups."
            )


@dataclass
class Replicates:
    """Plausible values of the shares, as (n_groups, n_classes, n_resamples) for each scope."""

    by_scope: dict[str, Array]
    label_share: Array | None = None  # (n_groups,): the part of the variance due to the labels
    # (n_groups,): how often the scores speak for the classes the other way around
    reversal_rate: Array | None = None
    # ``by_scope`` before it was brought into [0, 1], which would hide differences between groups
    unbounded: dict[str, Array] | None = None
    # (n_groups,): what each group was widened for
    misfit: Array = field(default_factory=lambda: np.zeros(1))
    unsupported_share: Array = field(default_factory=lambda: np.zeros(1))
    unwidened: Self | None = None
    # (2, n_groups, n_classes): how far below and above ``unwidened`` the unsupported items may
    # take each share. Among many classes, too few replicates give them all to any one.
    reach: Array | None = None

    @classmethod
    def of(cls, draws: Array, request: Request, reversal_rate: Array | None = None) -> Self:
        """From draws without the target's own noise, followed by those for each scope.

        Draws spread around the nearest possible share, so that an interval never collapses.
        """
        possible = draws
        if draws.min() < 0 or draws.max() > 1:
            middle = np.sort(draws[0], axis=2)[:, :, draws.shape[3] // 2, None]
            possible = draws - (middle - middle.clip(0, 1))
            possible.clip(0, 1, out=possible)
        variances = np.array([each.var(axis=2).sum(axis=1) for each in possible], dtype=float)
        label_share = np.minimum(variances[0] / np.maximum(variances[1:].max(axis=0), 1e-300), 1)
        by_scope, unbounded = (
            dict(zip(request.scopes, d[1:], strict=True)) for d in (possible, draws)
        )
        return cls(by_scope, label_share, reversal_rate, None if possible is draws else unbounded)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        """The groups of several calibrations."""
        if len(parts) == 1:
            return parts[0]
        by_scope, unbounded = (
            {scope: np.concatenate([each[scope] for each in views]) for scope in views[0]}
            for views in zip(*((p.by_scope, p.unbounded or p.by_scope) for p in parts), strict=True)
        )
        shares = [p.label_share for p in parts if p.label_share is not None]
        label_share = np.concatenate(shares) if len(shares) == len(parts) else None
        is_widened = any(p.unwidened for p in parts)
        reaches = [np.zeros((2, *p.shape[:2])) if p.reach is None else p.reach for p in parts]
        return cls(
            by_scope,
            label_share,
            np.concatenate([p.reversals for p in parts]),
            unbounded,
            np.concatenate([p.misfit for p in parts]),
            np.concatenate([p.unsupported_share for p in parts]),
            cls.join([p.unwidened or p for p in parts]) if is_widened else None,
            np.hstack(reaches) if is_widened else None,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.by_scope.values())).shape

    @property
    def reversals(self) -> Array:
        return np.zeros(self.shape[0]) if self.reversal_rate is None else self.reversal_rate

    def difference(self, first: int, second: int) -> Self:
        """One group's shares minus another's."""
        views = (self.unbounded or self.by_scope).items()
        gaps = {scope: (each[[first]] - each[[second]]).clip(-1, 1) for scope, each in views}
        reversals, misfit, unsupported = (
            each[[first, second]].max(keepdims=True)
            for each in (self.reversals, self.misfit, self.unsupported_share)
        )
        drawn = type(self)(gaps, None, reversals, None, misfit, unsupported)
        if self.unwidened is not None and self.reach is not None:
            drawn.unwidened = self.unwidened.difference(first, second)
            drawn.reach = self.reach[:, [first]] - self.reach[::-1, [second]]
        return drawn

    def widest(self) -> Array:
        """The replicates of the scope that varies most in each group."""
        first, *others = self.by_scope.values()
        for other in others:
            is_wider = other.var(axis=2).sum(axis=1) > first.var(axis=2).sum(axis=1)
            first = np.where(is_wider[:, None, None], other, first)
        return first


def _quantile_bounds(values: Array, tails: Array, request: Request) -> tuple[Array, Array]:
    """Bounds from replicates (n_groups, n_classes, n_resamples), without ``tails`` on each side."""
    ordered = np.sort(values, axis=2)
    low, middle, high = (_quantile(ordered, q) for q in (tails, 0 * tails + 0.5, 1 - tails))
    if not request.simultaneous or values.shape[1] == 2:
        return low, high
    # Stretch every class's interval by one factor, until enough replicates lie inside them all.
    gaps = values - middle[..., None]
    above = gaps / np.maximum(high - middle, 1e-3 * ordered[..., -1] + 1e-12)[..., None]
    below = gaps / -np.maximum(middle - low, 1e-3 * ordered[..., -1] + 1e-12)[..., None]
    worst = {"less": above, "greater": below, "two-sided": np.maximum(above, below)}
    factor = np.quantile(worst[request.alternative].max(axis=1), request.confidence_level, axis=1)
    factor = np.maximum(factor, 1)[:, None]
    return middle - factor * (middle - low), middle + factor * (high - middle)


def _quantile(ordered: Array, levels: Array) -> Array:
    # Rank level * (n + 1) has the stated chance of a new draw falling below it.
    last, groups = ordered.shape[2] - 1, np.arange(len(ordered))
    ranks = (levels * (last + 2) - 1).clip(0, last)
    below = np.minimum(ranks.astype(np.intp), last - 1)
    lower, upper = (ordered[groups, :, at].astype(float) for at in (below, below + 1))
    return lower + (ranks - below)[:, None] * (upper - lower)


def share_bounds(
    replicates: Replicates,
    prevalence: Array,
    n_items: Array | None,
    request: Request,
    least: float = 0.0,
) -> tuple[Array, Array]:
    """Bounds in [least, 1] that hold for every scope and contain the estimate.

    ``n_items`` (n_groups,) is the effective size of each batch, if its share moves in steps.
    """
    # Fieller's theorem: a replicate in which the classifier is reversed counts against both tails.
    # If there are too many, no share is ruled out: of many classes, for the poorly known ones.
    is_binary = prevalence.shape[1] == 2
    ends, tails = [prevalence], request.tail - replicates.reversals * is_binary
    for scope, values in replicates.by_scope.items():
        bounds = _quantile_bounds(values, tails, request)
        ends += bounds
        if scope == "batch" and n_items is not None:
            ends += [_round_few(bound, n_items[:, None]) for bound in bounds]
    if replicates.unwidened and replicates.reach is not None:
        # This also keeps a one-sided allowance from pulling in the other bound.
        narrow = share_bounds(replicates.unwidened, prevalence, n_items, request, least)
        ends += list(narrow + replicates.reach)
    low, high = np.min(ends, axis=0).clip(least, 1), np.max(ends, axis=0).clip(least, 1)
    is_lost = replicates.reversals[:, None] > request.tail
    is_lost = is_lost & ((high - low > _POORLY_KNOWN) | is_binary)
    return (
        np.where(is_lost | (request.alternative == "less"), least, low),
        np.where(is_lost | (request.alternative == "greater"), 1.0, high),
    )


def _round_few(share: Array, n_items: Array) -> Array:
    """Round to a whole number of items, where so few are involved that the steps matter."""
    is_few = np.minimum(share, 1 - share) * n_items < 2
    fewer = np.round(np.minimum(share, 1 - share) * n_items) / n_items
    return np.where(is_few, np.where(share < 0.5, fewer, 1 - fewer), share)
