"""What the diagnostics' results share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import norm

ASSUMPTIONS = {"curve": "stable calibration curve", "densities": "stable class densities"}


class Verdict(ABC):
    """A result that prints in plain words."""

    @abstractmethod
    def _lines(self) -> list[str]: ...

    def __repr__(self) -> str:
        return "\n".join(self._lines())


@dataclass(frozen=True, eq=False, repr=False)
class Test(Verdict):
    """The result of a significance test."""

    p_value: float
    alpha: float

    @property
    def passed(self) -> bool:
        """Whether the test found no fault, which does not prove that there is none."""
        return self.p_value >= self.alpha


@dataclass(frozen=True, eq=False, repr=False)
class TestOfBoth(Test):
    """A test of each assumption. ``p_value`` is that of the technique's own, or the larger."""

    p_values: dict[str, float]

    @property
    def plausible(self) -> tuple[str, ...]:
        """The assumptions that were not rejected, of "curve" and "densities"."""
        return tuple(name for name, p_value in self.p_values.items() if p_value >= self.alpha)


@contextmanager
def renaming(**names: str) -> Iterator[None]:
    """Make an error that begins with an inner call's argument name the caller's instead."""
    try:
        yield
    except ValueError as error:
        first, _, rest = str(error).partition(" ")
        if first in names:
            error.args = (f"{names[first]} {rest}",)
        raise


def format_p(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def format_key(key: Any) -> str:
    """A group's key as text; a date has no trailing zeros."""
    if isinstance(key, tuple):
        return ", ".join(map(format_key, key))
    return str(np.datetime_as_string(key, "auto") if isinstance(key, np.datetime64) else key)


def natural_order(key: Any) -> Any:
    """A sort key that puts "week 9" before "week 10"."""
    if not isinstance(key, str):
        return key
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", key))]


def class_name(label: Any) -> str:
    return label if isinstance(label, str) else f"class {label}"


def two_sided(z_scores: Any) -> Any:
    return 2 * norm.sf(np.abs(z_scores))


def combine(p_values: Any) -> float:
    """Simes's p-value for the hypothesis that all of several hold."""
    ordered = np.sort(p_values, axis=None)
    return float((ordered * len(ordered) / np.arange(1, len(ordered) + 1)).min(initial=1))
