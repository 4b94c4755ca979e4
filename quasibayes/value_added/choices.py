"""Yes-or-no decisions about units, within a capacity."""

from typing import Any

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.decision.losses import LinearLoss, ThresholdLoss, ZeroOneLoss

_LOSSES = {"zero_one": ZeroOneLoss, "linear": LinearLoss}


def threshold_loss(name: str, threshold: float, **costs: float) -> ThresholdLoss:
    """The threshold loss of that name."""
    if not isinstance(name, str) or name not in _LOSSES:
        raise ValueError(f"loss is {name!r}; use 'zero_one' or 'linear'.")
    return _LOSSES[name](threshold, **costs)


def read_capacity(capacity: Any, count: int) -> int:
    """The most units that may get a yes, from a number of units or a share of them."""
    if capacity is None:
        return count
    if isinstance(capacity, float | np.floating) and 0 <= capacity <= 1:
        return int(capacity * count * (1 + 1e-12))
    if isinstance(capacity, int | float | np.integer) and capacity >= 0 and capacity % 1 == 0:
        return int(capacity)
    raise ValueError(
        f"capacity is {capacity!r}; give a whole number of units, or a share such as 0.1."
    )


def choose(gain: Array, limit: int, tiebreak: Array) -> Array:
    """Flag the units whose yes lowers the expected loss, up to the ``limit`` that gain most.

    Losses add over units, so this minimises the total. Probabilities near one tie in floating
    point; the larger ``tiebreak`` then wins.
    """
    chosen = gain > 0
    if chosen.sum() <= limit:
        return chosen
    cut = np.partition(gain, -limit - 1)[-limit - 1]
    chosen, tied = gain > cut, np.flatnonzero(gain == cut)
    chosen[tied[np.argsort(-tiebreak[tied], kind="stable")[: limit - chosen.sum()]]] = True
    return chosen
