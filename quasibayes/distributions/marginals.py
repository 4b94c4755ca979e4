"""One view of every kind of distribution that a decision can rest on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.numerics.quadrature import Integrand, at_scores, normal_expectation

_CELLS = 2**20


class Marginals(ABC):
    """Several one-dimensional distributions. Every method gives one value for each."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def mean(self) -> Array:
        """Means."""

    @abstractmethod
    def var(self) -> Array:
        """Variances."""

    @abstractmethod
    def ppf(self, q: float) -> Array:
        """Quantiles at level ``q``."""

    @abstractmethod
    def expect(self, function: Integrand, units: Array) -> tuple[Array, Array]:
        """Mean of ``function(theta, i)`` under distribution ``units[i]``, and its error."""

    def tails(self, threshold: Array | float, power: int) -> Array:
        """Partial moments below and above a threshold t, as two rows.

        With ``power=0`` these are P(theta < t) and P(theta > t); with ``power=1``,
        E max(t - theta, 0) and E max(theta - t, 0).
        """
        size = len(self)
        units = np.tile(np.arange(size), 2)
        cut, sign = np.broadcast_to(threshold, size)[units], np.repeat([-1.0, 1.0], size)
        return self.expect(
            lambda theta, i: positive_power(sign[i] * (theta - cut[i]), power), units
        )[0].reshape(2, size)


def positive_power(gap: Array, power: int) -> Array:
    """Indicator that ``gap`` is positive (power 0), or its positive part (power 1)."""
    return np.maximum(gap, 0.0) if power else (gap > 0).astype(float)


@dataclass(frozen=True, eq=False)
class Atoms(Marginals):
    """Draws or discrete distributions: a row of sorted ``points`` and of ``weights`` for each."""

    points: Array
    weights: Array

    def __len__(self) -> int:
        return len(self.points)

    def mean(self) -> Array:
        """Weighted means."""
        return np.vecdot(self.points, self.weights)

    def var(self) -> Array:
        """Weighted variances."""
        return np.vecdot((self.points - self.mean()[:, None]) ** 2, self.weights)

    def ppf(self, q: float) -> Array:
        """Quantiles; where a whole interval qualifies, its midpoint."""
        mass, rows = np.cumsum(self.weights, axis=1)[:, :-1], np.arange(len(self))
        slack = 1e-9 * min(q, 1 - q)
        low, high = (mass < q - slack).sum(axis=1), (mass <= q + slack).sum(axis=1)
        return (self.points[rows, low] + self.points[rows, high]) / 2

    def expect(self, function: Integrand, units: Array) -> tuple[Array, Array]:
        """Exact weighted sums."""
        blocks = min(len(units), 1 + len(units) * self.points.shape[1] // _CELLS)
        sums = np.concatenate(
            [
                np.vecdot(function(self.points[units[i]], i[:, None]), self.weights[units[i]])
                for i in np.array_split(np.arange(len(units)), blocks)
            ]
        )
        return sums, np.zeros(len(units))


@dataclass(frozen=True, eq=False)
class Continuous(Marginals):
    """A continuous SciPy ``family`` with a vector for each of its positional ``parameters``."""

    family: Any
    parameters: tuple[Array, ...]

    def __len__(self) -> int:
        return np.broadcast(0, *self.parameters).size

    def mean(self) -> Array:
        """Means, from SciPy."""
        return np.ravel(self.family.mean(*self.parameters))

    def var(self) -> Array:
        """Variances, from SciPy."""
        return np.ravel(self.family.var(*self.parameters))

    def ppf(self, q: float) -> Array:
        """Quantiles, from SciPy."""
        return np.ravel(self.family.ppf(q, *self.parameters))

    def expect(self, function: Integrand, units: Array) -> tuple[Array, Array]:
        """Adaptive quadrature over normal scores."""

        def scored(z: Array, i: Array) -> Array:
            return function(at_scores(self.family, z, *(p[units[i]] for p in self.parameters)), i)

        return normal_expectation(scored, len(units))

    def tails(self, threshold: Array | float, power: int) -> Array:
        """Probabilities from SciPy; partial means by quadrature."""
        if power:
            finite_moment(self.mean(), "mean")
            return super().tails(threshold, power)
        return np.vstack(
            [f(threshold, *self.parameters) for f in (self.family.cdf, self.family.sf)]
        )


def finite_moment(values: Array, name: str) -> Array:
    """Pass a moment through, or say that the loss needs one that does not exist."""
    if not np.isfinite(values).all():
        raise ValueError(
            f"The distribution has no finite {name}, so this loss has no finite expectation. "
            "Use a bounded loss, or a distribution with lighter tails."
        )
    return values
