"""The Calibrate-Extrapolate paper's generators and scenarios."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.integrate import fixed_quad
from scipy.special import expit
from scipy.stats import beta

from skquant._typing import Array, Seed
from skquant._validation import (
    check_between,
    check_integer,
    check_option,
    check_rng,
)

_HIGH_SCORES = (10.0, 2.0)
_LOW_SCORES = (2.0, 5.0)
_BASE_MIXTURE, _TARGET_MIXTURE = 0.2, 0.6
_SETTINGS: dict[str, dict[str, Any]] = {
    "intrinsic-strong": {},
    # The paper's text leaves the noise out, but its tables were made with it.
    "intrinsic-weak": {"positive": (7.0, 6.0), "noise": 0.1},
    "extrinsic-strong": {"slope": 25.0, "intercept": -15.0},
    "extrinsic-weak": {"slope": 0.5, "intercept": -1.0},
}
SCENARIOS = tuple(_SETTINGS)


@dataclass(frozen=True, eq=False)
class Scenario:
    """A base and a target data set, with their true shares.

    Attributes
    ----------
    base_scores, base_labels : ndarray of shape (n_base,)
    target_scores, target_labels : ndarray of shape (n_target,)
    base_prevalence, target_prevalence : ndarray of shape (2,)
        Exact shares of classes 0 and 1 in the population, not among the drawn items.
    assumption : {"curve", "densities"}
        The property that the base and the target have in common.
    """

    base_scores: Array
    base_labels: Array
    target_scores: Array
    target_labels: Array
    base_prevalence: Array
    target_prevalence: Array
    assumption: str


def make_scenario(
    name: str, *, n_base: int = 20_000, n_target: int = 20_000, random_state: Seed = None
) -> Scenario:
    """Draw one of the paper's four scenarios.

    Parameters
    ----------
    name : {"intrinsic-strong", "intrinsic-weak", "extrinsic-strong", "extrinsic-weak"}
        The generator, and how well its scores separate the classes.
    n_base, n_target : int
        Numbers of items.
    random_state : int, Generator or RandomState, optional

    Examples
    --------
    >>> data = make_scenario("extrinsic-strong", random_state=0)
    >>> data.assumption, data.target_prevalence.round(4)
    ('curve', array([0.4073, 0.5927]))
    """
    settings = _SETTINGS[check_option(name, "name", SCENARIOS)]
    sizes = check_integer(n_base, "n_base", 1), check_integer(n_target, "n_target", 1)
    rng = check_rng(random_state)
    mixtures = _BASE_MIXTURE, _TARGET_MIXTURE
    intrinsic = name.startswith("intrinsic")
    generate = make_intrinsic if intrinsic else make_extrinsic
    base, target = (
        generate(size, mixture, random_state=rng, **settings)
        for size, mixture in zip(sizes, mixtures, strict=True)
    )
    shares = [mix if intrinsic else _extrinsic_share(mix, **settings) for mix in mixtures]
    base_truth, target_truth = (np.array([1 - share, share]) for share in shares)
    return Scenario(*base, *target, base_truth, target_truth, "densities" if intrinsic else "curve")


def make_intrinsic(
    n_items: int = 20_000,
    prevalence: float = _BASE_MIXTURE,
    *,
    positive: tuple[float, float] = _HIGH_SCORES,
    negative: tuple[float, float] = _LOW_SCORES,
    noise: float = 0.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Draw each item's class, then its score from that class's beta density.

    Parameters
    ----------
    n_items : int
    prevalence : float
        Share of class 1. Changing it leaves the class densities as they are.
    positive, negative : (float, float)
        Beta shape parameters of the scores in class 1 and in class 0.
    noise : float
        Share of scores replaced by uniform noise.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    scores, labels : ndarray of shape (n_items,)

    Examples
    --------
    >>> scores, labels = make_intrinsic(100_000, 0.6, random_state=0)
    >>> print(labels.mean().round(2))
    0.6
    """
    n_items, rng = check_integer(n_items, "n_items", 1), check_rng(random_state)
    labels = (rng.random(n_items) < _check_share(prevalence, "prevalence")).astype(int)
    shapes = np.array([_check_shapes(negative, "negative"), _check_shapes(positive, "positive")])
    scores = rng.beta(*shapes[labels].T)
    noisy = rng.random(n_items) < _check_share(noise, "noise")
    scores[noisy] = rng.random(np.count_nonzero(noisy))
    return scores, labels


def make_extrinsic(
    n_items: int = 20_000,
    mixture: float = _BASE_MIXTURE,
    *,
    high: tuple[float, float] = _HIGH_SCORES,
    low: tuple[float, float] = _LOW_SCORES,
    slope: float = 25.0,
    intercept: float = -15.0,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Draw each item's score from a mixture of two betas, then its class from a sigmoid curve.

    Parameters
    ----------
    n_items : int
    mixture : float
        Weight of the ``high`` component. Changing it leaves the curve as it is.
    high, low : (float, float)
        Beta shape parameters of the two components.
    slope, intercept : float
        The curve is ``expit(slope * score + intercept)``. The paper prints the opposite sign,
        but its tables follow this one.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    scores, labels : ndarray of shape (n_items,)
    """
    rng = check_rng(random_state)
    high, low = _check_shapes(high, "high"), _check_shapes(low, "low")
    mixture = _check_share(mixture, "mixture")
    scores, _ = make_intrinsic(n_items, mixture, positive=high, negative=low, random_state=rng)
    curve = expit(check_between(slope, "slope") * scores + check_between(intercept, "intercept"))
    return scores, (rng.random(n_items) < curve).astype(int)


def _extrinsic_share(mixture: float, slope: float, intercept: float) -> float:
    """Integrate the curve over the score density, with a rule that is exact to rounding here."""

    def positive_density(scores: Array) -> Array:
        high, low = beta.pdf(scores, *_HIGH_SCORES), beta.pdf(scores, *_LOW_SCORES)
        return (mixture * high + (1 - mixture) * low) * expit(slope * scores + intercept)

    return float(fixed_quad(positive_density, 0, 1, n=100)[0])


def _check_share(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(
            f"{name} must be one number from 0 to 1, got {value!r}. For a share per class, "
            "use make_intrinsic_multiclass or make_extrinsic_multiclass."
        )
    return float(value)


def _check_shapes(shapes: Any, name: str) -> tuple[float, float]:
    if np.shape(shapes) != (2,):
        raise ValueError(f"{name} must be a pair of beta shape parameters, got {shapes!r}.")
    return check_between(shapes[0], name, 0), check_between(shapes[1], name, 0)
