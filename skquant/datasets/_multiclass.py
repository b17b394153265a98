"""Generators for any number of classes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from skquant._typing import Array, Seed
from skquant._validation import (
    MAX_CLASSES,
    check_between,
    check_integer,
    check_rng,
    check_scores,
)


def make_intrinsic_multiclass(
    n_items: int,
    prevalence: ArrayLike,
    *,
    separation: float = 2.5,
    temperature: float = 1.0,
    bias: ArrayLike | None = None,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Draw each item's class, then one probability per class from that class's density.

    Parameters
    ----------
    n_items : int
    prevalence : array-like of shape (n_classes,)
        Class shares, summing to 1. Changing them leaves the class densities as they are.
    separation : float
        The classifier sees one standard normal feature per class, and that of the item's own
        class is raised by this much. Larger values give a better classifier.
    temperature : float
        The scores are ``softmax(logits / temperature + bias)``, so below 1 they are
        overconfident. By default they are calibrated for data with equal shares.
    bias : array-like of shape (n_classes,), optional
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    scores : ndarray of shape (n_items, n_classes)
    labels : ndarray of shape (n_items,)

    Examples
    --------
    >>> scores, labels = make_intrinsic_multiclass(500, [0.7, 0.2, 0.1], temperature=0.5)
    >>> scores.shape
    (500, 3)
    """
    shares = _check_shares(prevalence, "prevalence")
    logits, labels = _draw_logits(n_items, shares, separation, check_rng(random_state))
    return _miscalibrate(logits, temperature, bias), labels


def make_extrinsic_multiclass(
    n_items: int,
    mixture: ArrayLike,
    *,
    separation: float = 2.5,
    temperature: float = 1.0,
    bias: ArrayLike | None = None,
    random_state: Seed = None,
) -> tuple[Array, Array]:
    """Draw each item's scores from a mixture, then its class from a softmax curve.

    Parameters
    ----------
    n_items : int
    mixture : array-like of shape (n_classes,)
        Weights, summing to 1, of components that each lean toward one class. Changing them
        shifts the scores and leaves the curve as it is. The class shares lie between these
        weights and equal shares.
    separation, temperature, bias, random_state
        As in :func:`make_intrinsic_multiclass`. By default the scores are calibrated for any
        ``mixture``.

    Returns
    -------
    scores : ndarray of shape (n_items, n_classes)
    labels : ndarray of shape (n_items,)
    """
    rng = check_rng(random_state)
    logits, _ = _draw_logits(n_items, _check_shares(mixture, "mixture"), separation, rng)
    # The largest Gumbel-perturbed logit is a draw from the softmax.
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return _miscalibrate(logits, temperature, bias), labels


def _draw_logits(
    n_items: int, shares: Array, separation: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw components, and each item's log-likelihood under every component."""
    separation = check_between(separation, "separation", 0)
    components = rng.choice(len(shares), check_integer(n_items, "n_items", 1), p=shares)
    features = rng.standard_normal((n_items, len(shares)))
    features[np.arange(n_items), components] += separation
    return separation * features, components


def _miscalibrate(logits: Array, temperature: float, bias: ArrayLike | None) -> Array:
    offsets = np.zeros(logits.shape[1]) if bias is None else check_scores(bias, "bias")
    if offsets.shape != logits.shape[1:]:
        raise ValueError(f"bias has shape {offsets.shape}. Pass one value per class.")
    return softmax(logits / check_between(temperature, "temperature", 0) + offsets, axis=1)


def _check_shares(values: Any, name: str) -> Array:
    shares = check_scores(np.atleast_1d(values), name)
    on_simplex = shares.min() >= 0 and np.isclose(shares.sum(), 1)
    if shares.ndim != 1 or not 2 <= len(shares) <= MAX_CLASSES or not on_simplex:
        raise ValueError(f"{name} must hold 2 to {MAX_CLASSES} non-negative shares that sum to 1.")
    return shares / shares.sum()
