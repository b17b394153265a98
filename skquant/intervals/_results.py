"""Estimates with their intervals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from skquant._extras import import_extra
from skquant._scores.zones import in_utc
from skquant._typing import Array
from skquant.intervals._bounds import Replicates, Request, share_bounds

_SCOPES = {None: "these items or their population", "batch": "these items"}
_PRINTED_ROWS = 40
_FOR_MISFIT, _FOR_UNSUPPORTED = ", widened for misfit", ", widened for scores without labels"


def format_share(share: float, low: float = np.nan, high: float = np.nan) -> str:
    """``11.8% [10.2, 13.5]``, with more digits where the interval or the share is small."""
    size = min(abs(share) or 1, 1 - abs(share) or 1) if np.isnan(low) else high - low
    digits = int(np.clip(1 - np.floor(np.log10(100 * size)), 1, 4)) if size > 0 else 1
    bounds = "" if np.isnan(low) else f" [{100 * low:.{digits}f}, {100 * high:.{digits}f}]"
    return f"{100 * share:.{digits}f}%{bounds}"


@dataclass(frozen=True, eq=False, repr=False)
class _Shares:
    prevalence: Array
    low: Array
    high: Array
    classes: Array
    assumption: str
    confidence_level: float
    scope: str | None
    n_labels: int
    n_items: Any
    total_weight: Any
    replicates: Array | None
    label_share: Any
    _: KW_ONLY
    misfit: Any = 0.0
    unsupported_share: Any = 0.0
    _draws: Replicates | None = None
    _request: Request | None = None

    def _unwidened(self) -> Self:
        """The result if the assumption were exact, which is what tests of the assumption need."""
        drawn = self._draws and self._draws.unwidened
        if drawn is None or self._request is None:
            return self
        shape = self.prevalence.shape
        low, high = share_bounds(drawn, np.atleast_2d(self.prevalence), None, self._request)
        replicates = drawn.widest().transpose(2, 0, 1).reshape(-1, *shape)
        return replace(
            self, low=low.reshape(shape), high=high.reshape(shape), replicates=replicates
        )

    @property
    def at_boundary(self) -> Array:
        """Which estimates are exactly 0 or 1, a sign that the assumption may not hold."""
        return (self.prevalence <= 0) | (self.prevalence >= 1)

    @property
    def totals(self) -> tuple[Array, Array, Array]:
        """The estimate and bounds as numbers of items, or as amounts of exposure if weighted."""
        weight = np.asarray(self.total_weight)[..., None]
        return self.prevalence * weight, self.low * weight, self.high * weight

    def _describe(self, rows: list[tuple[str, Any]], items: str) -> list[str]:
        is_widened = np.logical_or(*self._causes)
        width = max(len(name) for name, _ in rows[:_PRINTED_ROWS])
        lines = [
            f"{name:<{width}}  {format_share(self.prevalence[at], self.low[at], self.high[at])}"
            + ("  (on the boundary)" if self.at_boundary[at] else "")
            + ("  (widened)" if np.ndim(at) and is_widened[at[0]] else "")
            for name, at in rows[:_PRINTED_ROWS]
        ]
        if len(rows) > _PRINTED_ROWS:
            lines.append(f"... and {len(rows) - _PRINTED_ROWS:,} more")
        kind = "Estimates"
        if self.replicates is not None:
            scope = _SCOPES.get(self.scope, "the population")
            kind = f"{100 * self.confidence_level:g}% intervals for {scope}"
        lines.append(f"{kind}, assuming {self.assumption}.")
        return [*lines, *self.widening, f"{self.n_labels:,} labels{items}."]

    @property
    def _causes(self) -> tuple[Array, Array]:
        """Where misfit, and unsupported items enough to show in the width, widened an interval."""
        widths = (self.high - self.low).max(axis=-1)
        return np.greater(self.misfit, 0), self.unsupported_share > widths / 20

    @property
    def widening(self) -> list[str]:
        """Why intervals were widened, in a sentence for each cause."""
        most = format_share(float(np.max(np.nan_to_num(self.unsupported_share))))
        has_groups = np.size(self.misfit) > 1
        some = f"up to {most}" if has_groups else most
        causes = (
            "for misfit: the scores do not look like a mixture of the labeled classes'",
            f"because {some} of the items have scores that no label is near",
        )
        lines = []
        for is_widened, cause in zip(self._causes, causes, strict=True):
            where = f" in {is_widened.sum():,} of {is_widened.size:,} groups" * has_groups
            lines += [f"Widened{where} {cause}."] * bool(is_widened.any())
        return lines


@dataclass(frozen=True, eq=False, repr=False)
class PrevalenceInterval(_Shares):
    """Each class's share with its interval. Print it for a summary.

    Attributes
    ----------
    prevalence, low, high : ndarray of shape (n_classes,)
    classes : ndarray of shape (n_classes,)
    assumption : str
    confidence_level : float
    scope : {"batch", "population", None}
    n_labels, n_items : int
    total_weight : float
        The items' total exposure, or their number.
    replicates : ndarray of shape (n_resamples, n_classes)
    label_share : float or None
        The part of the variance that more labels would remove, before any widening.
    misfit : float
        How far the scores lie from every mixture of the class densities, beyond chance: a
        chi-square distance from 0 to 2. Above 0, the interval was widened for it.
    unsupported_share : float
        The share of the items at scores that no label is near. The interval allows them any class.
    """

    @property
    def advice(self) -> str:
        """Whether more labels or more items would narrow the interval."""
        if self.label_share is None or not (self.high > self.low).any():
            return ""
        if self.misfit + self.unsupported_share > (self.high - self.low).max() / 5:
            return "Labeling a random sample of these items would narrow this most."
        if 1 / 3 < self.label_share < 2 / 3:
            return "More labels and more items would both narrow this."
        return f"More {'labels' if self.label_share > 0.5 else 'items'} would narrow this most."

    def __repr__(self) -> str:
        rows = [(str(label), k) for k, label in enumerate(self.classes)]
        lines = self._describe(rows, f", {self.n_items:,} items")
        return f"{chr(10).join(lines)} {self.advice}".rstrip()


@dataclass(frozen=True, eq=False, repr=False)
class GroupEstimates(_Shares):
    """Each group's shares, with the attributes of :class:`PrevalenceInterval` for each group.

    Attributes
    ----------
    groups : ndarray of shape (n_groups,)
        The sorted keys; tuples if there are several keys.
    prevalence, low, high : ndarray of shape (n_groups, n_classes)
        The bounds are NaN if intervals were skipped.
    n_items, total_weight, label_share, misfit, unsupported_share : ndarray of shape (n_groups,)
    replicates : ndarray of shape (n_resamples, n_groups, n_classes), or None
    """

    groups: Array
    key_names: Sequence[str]

    def _position(self, group: Any) -> int:
        wanted = in_utc(group)
        for position, key in enumerate(map(in_utc, self.groups)):
            if (isinstance(key, tuple) or np.ndim(wanted) == 0) and key == wanted:
                return position
        raise ValueError(f"There is no group {group!r}. The first is {self.groups[0]!r}.")

    def difference(self, a: Any, b: Any) -> PrevalenceInterval:
        """The shares of group ``a`` minus those of ``b``; shared calibration error cancels."""
        i, j = self._position(a), self._position(b)
        gap = self.prevalence[i] - self.prevalence[j]
        low = high = np.full(len(gap), np.nan)
        replicates, widening = None, {}
        if self._draws is not None and self._request is not None:
            gaps = self._draws.difference(i, j)
            (low,), (high,) = share_bounds(gaps, gap[None], None, self._request, least=-1.0)
            replicates = gaps.widest()[0].T
            widening = {"misfit": gaps.misfit[0], "unsupported_share": gaps.unsupported_share[0]}
        settings = (self.classes, self.assumption, self.confidence_level, self.scope, self.n_labels)
        n_items = int(self.n_items[i] + self.n_items[j])
        return _Difference(gap, low, high, *settings, n_items, np.nan, replicates, None, **widening)

    def _assumptions(self) -> Array:
        endings = ("", _FOR_MISFIT, _FOR_UNSUPPORTED, f"{_FOR_MISFIT} and scores without labels")
        kinds = np.dot([1, 2], self._causes)
        return np.array([self.assumption + ending for ending in endings])[kinds]

    def to_dict(self) -> dict[str, Array]:
        """Columns with a row for each group and class."""
        n_groups, n_classes = self.prevalence.shape
        keys: Any = [self.groups] if len(self.key_names) == 1 else zip(*self.groups, strict=True)
        results = {
            "class": np.tile(self.classes, n_groups),
            "assumption": self._assumptions().repeat(n_classes),
            "prevalence": self.prevalence.ravel(),
            "low": self.low.ravel(),
            "high": self.high.ravel(),
            "n": self.n_items.repeat(n_classes),
        }
        names = [f"group_{name}" if name in results else name for name in self.key_names]
        return {n: np.repeat(k, n_classes) for n, k in zip(names, keys, strict=True)} | results

    def to_frame(self) -> Any:
        """:meth:`to_dict` as a pandas data frame."""
        return import_extra("pandas", "pandas").DataFrame(self.to_dict())

    def __repr__(self) -> str:
        shown = list(enumerate(self.classes))[-1 if len(self.classes) == 2 else 0 :]
        rows = [
            (f"{group}  {label}", (g, k))
            for g, group in enumerate(self.groups)
            for k, label in shown
        ]
        items = f", {self.n_items.sum():,} items in {len(self.groups):,} groups"
        return "\n".join(self._describe(rows, items))


class _Difference(PrevalenceInterval):
    @property
    def at_boundary(self) -> Array:
        return np.abs(self.prevalence) >= 1
