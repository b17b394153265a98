"""From replicates to bounds."""

from dataclasses import dataclass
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

    @classmethod
    def of(cls, draws: Array, request: Request, reversal_rate: Array | None = None) -> Self:
        """From draws without the target's own noise, followed by those for each scope."""
        variances = np.array([each.var(axis=2).sum(axis=1) for each in draws], dtype=float)
        label_share = np.minimum(variances[0] / np.maximum(variances[1:].max(axis=0), 1e-300), 1)
        return cls(dict(zip(request.scopes, draws[1:], strict=True)), label_share, reversal_rate)

    def widest(self) -> Array:
        """The replicates of the scope that varies most in each group."""
        first, *others = self.by_scope.values()
        for other in others:
            is_wider = other.var(axis=2).sum(axis=1) > first.var(axis=2).sum(axis=1)
            first = np.where(is_wider[:, None, None], other, first)
        return first


def quantile_bounds(values: Array, request: Request) -> tuple[Array, Array]:
    """Bounds from replicates (n_groups, n_classes, n_resamples), on both sides."""
    ordered = np.sort(values, axis=2)
    low, middle, high = (_quantile(ordered, q) for q in (request.tail, 0.5, 1 - request.tail))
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


def _quantile(ordered: Array, level: float) -> Array:
    # Rank level * (n + 1) has the stated chance of a new draw falling below it.
    last = ordered.shape[2] - 1
    rank = min(max(level * (last + 2) - 1, 0), last)
    below = min(int(rank), last - 1)
    lower, upper = ordered[..., below].astype(float), ordered[..., below + 1].astype(float)
    return lower + (rank - below) * (upper - lower)


def share_bounds(
    replicates: Replicates, prevalence: Array, n_items: Array | None, request: Request
) -> tuple[Array, Array]:
    """Bounds in [0, 1] that hold for every scope and contain the estimate.

    ``n_items`` (n_groups,) is the effective size of each batch, if its share moves in steps.
    """
    ends = [prevalence]
    for scope, values in replicates.by_scope.items():
        bounds = quantile_bounds(values, request)
        ends += bounds
        if scope == "batch" and n_items is not None:
            ends += [_round_few(bound, n_items[:, None]) for bound in bounds]
    low, high = np.min(ends, axis=0).clip(0, 1), np.max(ends, axis=0).clip(0, 1)
    if replicates.reversal_rate is not None:
        # Fieller's theorem: if the labels cannot rule out a useless classifier, they rule out no
        # share. Of many classes, this concerns those that are poorly known already.
        is_lost = replicates.reversal_rate[:, None] > request.tail
        is_lost = is_lost & ((high - low > _POORLY_KNOWN) | (low.shape[1] == 2))
        low, high = np.where(is_lost, 0.0, low), np.where(is_lost, 1.0, high)
    return open_one_side(low, high, request, 0.0)


def _round_few(share: Array, n_items: Array) -> Array:
    """Round to a whole number of items, where so few are involved that the steps matter."""
    is_few = np.minimum(share, 1 - share) * n_items < 2
    fewer = np.round(np.minimum(share, 1 - share) * n_items) / n_items
    return np.where(is_few, np.where(share < 0.5, fewer, 1 - fewer), share)


def open_one_side(low: Array, high: Array, request: Request, least: float) -> tuple[Array, Array]:
    if request.alternative == "less":
        low = np.full_like(low, least)
    elif request.alternative == "greater":
        high = np.ones_like(high)
    return low, high
