"""Checks on the numbers and functions that users pass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quasibayes.core.typing import Array


def check_positive(**values: float) -> None:
    """Refuse any value that is not one positive, finite number."""
    for name, value in values.items():
        if np.ndim(value) or not 0 < value < np.inf:
            raise ValueError(f"{name} is {value!r}; it must be one positive, finite number.")


def check_count(minimum: int, **values: int) -> None:
    """Refuse any value that is not an integer of at least ``minimum``."""
    for name, value in values.items():
        if not isinstance(value, int | np.integer) or value < minimum:
            raise ValueError(f"{name} is {value!r}; it must be an integer of at least {minimum}.")


def check_defined(values: Any, what: str) -> Any:
    """Pass expected losses through, unless one is NaN."""
    if np.isnan(values).any():
        raise ValueError(
            f"{what} is undefined or does not converge. Check that the rule and the loss give a "
            "number everywhere; with heavy tails, use a bounded loss."
        )
    return values


def elementwise(function: Callable[..., Any], *arguments: Any) -> Array:
    """Apply a user's function to arrays, one element at a time if it only takes numbers."""
    arrays = np.broadcast_arrays(*arguments)
    try:
        values = np.asarray(function(*arrays), dtype=float)
    except (TypeError, ValueError):  # written with `if`, `max` or `math`
        values = None
    if values is None or values.shape != arrays[0].shape:
        return np.vectorize(function, otypes=[float])(*arrays)
    return values
