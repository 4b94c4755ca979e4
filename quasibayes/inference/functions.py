"""Users' functions of the parameters, and their derivatives."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.core.typing import Array

HUGE = 1e150  # stands for an overflow


class Parameters(np.ndarray):
    """A parameter vector indexed by name or position: ``theta["price"]``, ``theta[1]``."""

    positions: Mapping[str, int] = {}

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            if key not in self.positions:
                raise KeyError(f"{key!r} is not a parameter; use one of {list(self.positions)}.")
            key = self.positions[key]
        return self.view(np.ndarray)[key]


class ParameterFunction:
    """A user's function of theta, which returns a number, a vector or a mapping of numbers."""

    def __init__(self, function: Callable[[Any], Any], names: list[str], example: Array) -> None:
        self._function = function
        self._positions = {name: position for position, name in enumerate(names)}
        value = self._call(example)
        if hasattr(value, "keys"):
            self.labels = [str(label) for label in value.keys()]  # noqa: SIM118 (a Series too)
        else:
            self.labels = [f"f{j}" for j in range(np.size(value))] if np.ndim(value) else ["f"]

    def __call__(self, thetas: Array) -> Array:
        """The function's values, of shape (batch, outputs)."""
        with np.errstate(all="ignore"):
            values = [self._call(theta) for theta in thetas]
        if isinstance(values[0], Mapping):
            values = [list(value.values()) for value in values]
        rows = np.array(values, dtype=float).reshape(len(thetas), -1)
        finite = np.isfinite(rows).all(axis=1)
        if not finite.all():
            at = dict(zip(self._positions, thetas[finite.argmin()].tolist(), strict=True))
            raise ValueError(
                f"The function is not finite at theta = {at}. Restrict the parameters, by bounds "
                "or a prior, to where it is defined."
            )
        return rows

    def far(self, thetas: Array) -> Array:
        """Finite values at points so far out that the function may overflow or be undefined.

        An undefined value is replaced by that of the nearest row that has one.
        """
        rows = np.full((len(thetas), len(self.labels)), np.nan)
        for row, theta in zip(rows, thetas, strict=True):
            with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
                value = self._call(theta)
                row[:] = np.ravel(list(value.values()) if isinstance(value, Mapping) else value)
        return pd.DataFrame(rows).ffill().bfill().fillna(0).to_numpy().clip(-HUGE, HUGE)

    def gradient(self, theta: Array, errors: Array, share: float = 1e-4) -> Array:
        """Central differences, of shape (outputs, k), with steps a ``share`` of the errors."""
        steps = share * np.where(
            theta == 0, errors, np.minimum(errors, np.abs(theta) + 1e-3 * errors)
        )
        return (self(theta + np.diag(steps)) - self(theta - np.diag(steps))).T / (2 * steps)

    def _call(self, theta: Array) -> Any:
        named = theta.copy().view(Parameters)
        named.positions = self._positions
        return self._function(named)
