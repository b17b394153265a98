"""Errors between true and estimated class shares, as the LeQua challenges define them.

Each function takes shares with classes on the last axis, broadcasts the leading axes, and returns
one error per bag. Lower is better.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from skquant._typing import Array
from skquant._validation import as_numbers, refuse_rows

__all__ = ["absolute_error", "kl_divergence", "relative_absolute_error", "squared_error"]

# Loose enough for shares copied from a table with three decimals.
_SUM_TOLERANCE = 0.01
_ROUNDING = 1e-9


def absolute_error(true: ArrayLike, estimated: ArrayLike) -> Array:
    """Mean over classes of ``|estimated - true|``.

    Parameters
    ----------
    true, estimated : array-like of shape (..., n_classes)
        Shares that sum to 1 along the last axis.

    Returns
    -------
    float, or ndarray of shape (...)

    Examples
    --------
    >>> absolute_error([0.75, 0.25], [[0.75, 0.25], [0.5, 0.5]])
    array([0.  , 0.25])
    """
    true, estimated = _check_pair(true, estimated)
    return np.abs(estimated - true).mean(axis=-1)


def squared_error(true: ArrayLike, estimated: ArrayLike) -> Array:
    """Mean over classes of ``(estimated - true) ** 2``.

    Parameters and result are those of :func:`absolute_error`.
    """
    true, estimated = _check_pair(true, estimated)
    return np.square(estimated - true).mean(axis=-1)


def relative_absolute_error(true: ArrayLike, estimated: ArrayLike, *, bag_size: ArrayLike) -> Array:
    """Mean over classes of ``|estimated - true| / true``, after smoothing.

    Parameters
    ----------
    true, estimated : array-like of shape (..., n_classes)
        Shares that sum to 1 along the last axis.
    bag_size : int, or array-like of shape (...)
        Items in each bag. ``1 / (2 * bag_size)`` is added to every share, and the shares are
        rescaled, so that an absent class gives a finite error.

    Returns
    -------
    float, or ndarray of shape (...)

    Examples
    --------
    >>> print(relative_absolute_error([1.0, 0.0], [0.99, 0.01], bag_size=100).round(3))
    1.005
    """
    true, estimated = _smooth_pair(true, estimated, bag_size)
    return (np.abs(estimated - true) / true).mean(axis=-1)


def kl_divergence(true: ArrayLike, estimated: ArrayLike, *, bag_size: ArrayLike) -> Array:
    """Sum over classes of ``true * log(true / estimated)``, after smoothing.

    Parameters and result are those of :func:`relative_absolute_error`.
    """
    return rel_entr(*_smooth_pair(true, estimated, bag_size)).sum(axis=-1)


def _check_shares(values: ArrayLike, name: str) -> Array:
    shares = as_numbers(values, name).astype(float, copy=False)
    remedy = "Pass one share per class on the last axis, such as [0.8, 0.2]."
    if shares.ndim == 0 or shares.shape[-1] < 2:
        raise ValueError(f"{name} has shape {shares.shape}. {remedy}")
    valid = (shares >= -_ROUNDING).all(axis=-1) & (abs(shares.sum(axis=-1) - 1) <= _SUM_TOLERANCE)
    problem = "bag(s) whose shares are negative, are NaN or do not sum to 1"
    refuse_rows(~np.atleast_1d(valid), name, problem, remedy)
    return shares.clip(min=0)


def _check_pair(true: ArrayLike, estimated: ArrayLike) -> tuple[Array, ...]:
    true, estimated = _check_shares(true, "true"), _check_shares(estimated, "estimated")
    try:
        return np.broadcast_arrays(true, estimated)
    except ValueError:
        raise ValueError(
            f"true has shape {true.shape}, but estimated has shape {estimated.shape}. "
            "Pass the same classes and bags in both."
        ) from None


def _smooth_pair(true: ArrayLike, estimated: ArrayLike, bag_size: ArrayLike) -> list[Array]:
    pair = _check_pair(true, estimated)
    sizes = as_numbers(bag_size, "bag_size")
    bags, n_classes = pair[0].shape[:-1], pair[0].shape[-1]
    if sizes.shape not in ((), bags) or not np.all((sizes >= 1) & (sizes < np.inf)):
        raise ValueError(
            f"bag_size must be a number of items, 1 or more, or an array of them of shape {bags}."
        )
    smoothing = 0.5 / sizes[..., None]
    return [(shares + smoothing) / (1 + n_classes * smoothing) for shares in pair]
