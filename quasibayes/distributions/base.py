"""The methods of a frozen SciPy distribution, which priors and posteriors share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quasibayes.core.typing import Array, Seed
from quasibayes.distributions.laws import Function, Law
from quasibayes.distributions.numerical import NODES_PER_UNIT
from quasibayes.distributions.samples.base import Sample, require

_BLOCK_VALUES = 2**19


class Distribution(ABC):
    """One distribution, or one for each unit, with the methods of a frozen scipy distribution.

    Arguments broadcast against `shape`, so the last axis of a result runs over units. Units are
    taken in blocks, and memory beyond the result does not grow with their number.
    """

    @property
    def shape(self) -> tuple[int, ...]:
        """``()`` for one distribution and ``(n,)`` for n of them."""
        return ()

    @property
    @abstractmethod
    def width(self) -> int:
        """Roughly how many numbers describe one unit's distribution."""

    @abstractmethod
    def law(self, units: slice) -> Law:
        """The distributions of a block of units."""

    def evaluate(self, quantity: Callable[..., Array], *arguments: Any, width: int = 1) -> Any:
        """Compute ``quantity(law, *arguments)``, in blocks sized for at least `width` per unit."""
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        for array in arrays:
            require(~np.isnan(array), array, "an argument is missing")
        shape = np.broadcast_shapes(self.shape, *(array.shape for array in arrays))
        n = int(np.prod(self.shape))
        arrays = [np.broadcast_to(array, shape).reshape(-1, n) for array in arrays]
        result = np.empty(shape).reshape(-1, n)
        width = max(width, self.width)
        step = int(np.clip(_BLOCK_VALUES // width, 1, n))
        depth = max(_BLOCK_VALUES // (width * step), 1)
        for start in range(0, n, step):
            units = slice(start, start + step)
            law = self.law(units)
            for top in range(0, len(result), depth):
                block = slice(top, top + depth), units
                result[block] = quantity(law, *(array[block] for array in arrays))
        return result.reshape(shape)[()]

    def _integrate(self, quantity: Callable[..., Array], *arguments: Any) -> Any:
        """Leave room for quadrature, which even a conjugate posterior needs here."""
        return self.evaluate(quantity, *arguments, width=NODES_PER_UNIT)

    def mean(self) -> Any:
        """Mean."""
        return self.evaluate(lambda law: law.mean())

    def var(self) -> Any:
        """Variance."""
        return self.evaluate(lambda law: law.var())

    def std(self) -> Any:
        """Standard deviation."""
        return np.sqrt(self.var())

    def probability(self, low: Any, high: Any) -> Any:
        """Probability that low <= theta <= high."""
        return np.clip(self.evaluate(lambda law, *ends: law.probability(*ends), low, high), 0, 1)

    def cdf(self, x: Any) -> Any:
        """Probability that theta <= x."""
        return self.probability(-np.inf, x)

    def sf(self, x: Any) -> Any:
        """Probability that theta > x."""
        return self.probability(np.nextafter(np.asarray(x, dtype=float), np.inf), np.inf)

    def pdf(self, x: Any) -> Any:
        """Density; at a point mass, its probability."""
        return self.evaluate(lambda law, x: law.pdf(x), x)

    def ppf(self, q: Any) -> Any:
        """The smallest x at which ``cdf(x) >= q``."""
        q = np.asarray(q, dtype=float)
        require((q >= 0) & (q <= 1), q, "a quantile's level must be between 0 and 1")
        return self.evaluate(lambda law, q: law.ppf(q), q)

    def median(self) -> Any:
        """Median."""
        return self.ppf(0.5)

    def expect(self, func: Function, lb: Any = -np.inf, ub: Any = np.inf) -> Any:
        """Integral of an elementwise function of theta over lb <= theta <= ub.

        Quadrature takes `func` to be smooth; split the range at a kink or a jump.
        """
        return self._integrate(lambda law, *ends: law.expect(func, *ends), lb, ub)

    def shortfall(self, threshold: Any) -> Any:
        """Expectation of max(threshold - theta, 0)."""
        return self._integrate(lambda law, x: law.shortfall(x), threshold)

    def excess(self, threshold: Any) -> Any:
        """Expectation of max(theta - threshold, 0)."""
        return self._integrate(lambda law, x: law.excess(x), threshold)

    def rvs(self, size: int | tuple[int, ...] | None = None, random_state: Seed = None) -> Any:
        """Draw values. As in scipy, `size` is the result's shape: ``(draws, n)`` for n units."""
        uniform = np.random.default_rng(random_state).random(self.shape if size is None else size)
        if self.shape and uniform.shape[-1:] != self.shape:
            raise ValueError(f"size is {size}, but its last axis must be the {self.shape[0]} units")
        return self.evaluate(lambda law, uniform: law.draw(uniform), uniform)


@dataclass(frozen=True, eq=False, repr=False)
class _NoData(Sample):
    """A flat likelihood, under which the posterior is the prior."""

    nothing: Any

    def log_likelihood(self, theta: Array) -> Array:
        return np.zeros_like(theta)

    def estimate(self) -> tuple[Array, Array]:
        return self.nothing, self.nothing

    def conjugate(self, family: str, **parameters: float) -> tuple[Array, dict[str, Any]]:
        return self.nothing, parameters


class Prior(Distribution):
    """A distribution of theta that a sample can update."""

    #: Whether it has a density, and so no point masses.
    continuous = False

    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The smallest and largest values of theta."""

    @abstractmethod
    def update(self, sample: Sample) -> Law:
        """The posteriors of a column of observations."""

    @abstractmethod
    def cost(self, sample: Sample) -> int:
        """Roughly how many numbers `update` holds for each observation."""

    @property
    def width(self) -> int:
        """Roughly how many numbers describe the prior."""
        return self.cost(_NoData([0.0]))

    def law(self, units: slice) -> Law:
        """The prior itself."""
        return self.update(_NoData([0.0]))
