"""Poisson and binomial observations."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import special

from quasibayes.core.typing import Array
from quasibayes.distributions.samples.base import Sample, require

# Added to a count in its standard error, which would otherwise vanish at zero.
_PSEUDO_COUNT = 1 / 16


def _require_count(values: Array, name: str) -> None:
    whole = (values >= 0) & (values == np.floor(values))
    require(whole, values, f"{name} must be a whole number from 0 up: a count, not a rate")


@dataclass(frozen=True, eq=False, repr=False)
class PoissonSample(Sample):
    """Counts k ~ Poisson(theta x exposure), where theta is a rate."""

    k: Any
    exposure: Any = 1.0
    support: ClassVar = (0.0, np.inf)
    discrete: ClassVar = True

    def check(self) -> None:
        """Require whole counts and positive exposures."""
        _require_count(self.k, "k")
        require(self.exposure > 0, self.exposure, "exposure must be positive; drop that row")

    def log_likelihood(self, theta: Array) -> Array:
        """Log probability of k."""
        constant = self.k * np.log(self.exposure) - special.gammaln(self.k + 1)
        return special.xlogy(self.k, theta) - theta * self.exposure + constant

    def cdf(self, theta: Array) -> Array:
        """Probability of at most k events."""
        return special.pdtr(self.k, theta * self.exposure)

    def estimate(self) -> tuple[Array, Array]:
        """Return the observed rate and its standard error."""
        return self.k / self.exposure, np.sqrt(self.k + _PSEUDO_COUNT) / self.exposure

    def conjugate(self, family: str, **parameters: float) -> tuple[Array, dict[str, Any]] | None:
        """Update a gamma prior."""
        if family != "gamma" or parameters["loc"] != 0:
            return None
        shape, odds = parameters["a"], parameters["scale"] * self.exposure
        log_ways = -special.betaln(shape, self.k + 1) - np.log(shape + self.k)
        log_marginal = log_ways + self.k * np.log(odds) - (shape + self.k) * np.log1p(odds)
        return log_marginal, {"a": shape + self.k, "scale": parameters["scale"] / (1 + odds)}


@dataclass(frozen=True, eq=False, repr=False)
class BinomialSample(Sample):
    """Counts k of successes in n trials, where theta is the probability of success."""

    k: Any
    n: Any
    support: ClassVar = (0.0, 1.0)
    discrete: ClassVar = True

    def check(self) -> None:
        """Require whole numbers with k at most n."""
        _require_count(self.k, "k")
        _require_count(self.n, "n")
        require(self.n > 0, self.n, "n must be at least one trial; drop that row")
        require(self.k <= self.n, self.k, "k exceeds n; the order is BinomialSample(k, n)")

    def _log_ways(self) -> Array:
        return -special.betaln(self.k + 1, self.n - self.k + 1) - np.log1p(self.n)

    def log_likelihood(self, theta: Array) -> Array:
        """Log probability of k."""
        failures = special.xlog1py(self.n - self.k, -theta)
        return special.xlogy(self.k, theta) + failures + self._log_ways()

    def cdf(self, theta: Array) -> Array:
        """Probability of at most k successes."""
        short = special.betainc(np.maximum(self.n - self.k, 1), self.k + 1, 1 - theta)
        return np.where(self.k < self.n, short, 1.0)

    def estimate(self) -> tuple[Array, Array]:
        """Return the observed share and its standard error."""
        share = self.k / self.n
        return share, np.sqrt(self.k * (1 - share) + _PSEUDO_COUNT) / self.n

    def largest_value(self) -> float:
        """The largest number of trials."""
        return float(self.n.max())

    def conjugate(self, family: str, **parameters: float) -> tuple[Array, dict[str, Any]] | None:
        """Update a beta prior."""
        if family != "beta" or (parameters["loc"], parameters["scale"]) != (0, 1):
            return None
        a, b = parameters["a"], parameters["b"]
        posterior = {"a": a + self.k, "b": b + (self.n - self.k)}
        log_ratio = special.betaln(*posterior.values()) - special.betaln(a, b)
        return self._log_ways() + log_ratio, posterior
