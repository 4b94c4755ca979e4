"""Checks of the arguments that many functions share."""

import math
from numbers import Integral, Real
from typing import Any


def check_alpha(alpha: float) -> float:
    """Return ``alpha`` if it is a significance level."""
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha is {alpha!r}; pass a level between 0 and 1, such as 0.05 for 95%.")
    return float(alpha)


def check_positive(value: Any, name: str) -> float:
    """Return ``value`` if it is a positive, finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; pass a positive number.")
    return float(value)


def check_count(value: Any, name: str, least: int = 1) -> int:
    """Return ``value`` if it is a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} is {value!r}; pass a whole number of at least {least}.")
    return int(value)
