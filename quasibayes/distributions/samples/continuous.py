"""Normal, folded normal and scaled chi-square observations."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from scipy import special

from quasibayes.core.typing import Array
from quasibayes.distributions.samples.base import Sample, require

_BAD_SE = "se is a standard deviation and must be positive; drop or correct that row"


def _normal_log_density(z: Array, mean: Any, sd: Array) -> Array:
    # In place, because fitting a prior spends most of its time here.
    result = z - mean
    result *= np.sqrt(0.5) / sd
    result *= result
    result *= -1
    result -= np.log(np.sqrt(2 * np.pi) * sd)
    return result


@dataclass(frozen=True, eq=False, repr=False)
class NormalSample(Sample):
    """Observations z ~ N(theta, se^2).

    Parameters
    ----------
    z : float or array_like
        The estimates.
    se : float or array_like
        Their standard deviations, not their variances.
    """

    z: Any
    se: Any

    def check(self) -> None:
        """Require positive standard errors."""
        require(self.se > 0, self.se, _BAD_SE)

    def log_likelihood(self, theta: Array) -> Array:
        """Log density of z."""
        return _normal_log_density(self.z, theta, self.se)

    def cdf(self, theta: Array) -> Array:
        """Probability of a value at most z."""
        return special.ndtr((self.z - theta) / self.se)

    def estimate(self) -> tuple[Array, Array]:
        """Return z and se."""
        return self.z, self.se

    def conjugate(self, family: str, **parameters: float) -> tuple[Array, dict[str, Any]] | None:
        """Update a normal prior."""
        if family != "norm":
            return None
        mean, sd = parameters["loc"], parameters["scale"]
        total = np.hypot(sd, self.se)
        posterior = {
            "loc": (sd / total) ** 2 * self.z + (self.se / total) ** 2 * mean,
            "scale": sd / total * self.se,
        }
        return _normal_log_density(self.z, mean, total), posterior


@dataclass(frozen=True, eq=False, repr=False)
class StandardNormalSample(NormalSample):
    """Observations z ~ N(theta, 1), such as z-scores."""

    se: Any = field(default=1.0, init=False)


@dataclass(frozen=True, eq=False, repr=False)
class FoldedNormalSample(Sample):
    """Absolute values z = |x| of x ~ N(theta, se^2).

    They say nothing about the sign of theta, so default grids describe the prior of |theta|.
    """

    z: Any
    se: Any = 1.0

    def check(self) -> None:
        """Require absolute values and positive standard errors."""
        require(self.z >= 0, self.z, "z is an absolute value; pass abs(z)")
        require(self.se > 0, self.se, _BAD_SE)

    def log_likelihood(self, theta: Array) -> Array:
        """Log density of z."""
        return np.logaddexp(*(_normal_log_density(z, theta, self.se) for z in (self.z, -self.z)))

    def cdf(self, theta: Array) -> Array:
        """Probability of a value at most z."""
        size = np.abs(theta)
        return special.ndtr((self.z - size) / self.se) - special.ndtr((-self.z - size) / self.se)

    def estimate(self) -> tuple[Array, Array]:
        """Return z and se."""
        return self.z, self.se

    def summands(self) -> list[Sample]:
        """The signed value was z or -z."""
        return [NormalSample(self.z, self.se), NormalSample(-self.z, self.se)]

    def span(self, margin: float = 0) -> tuple[float, float]:
        """Start at zero, since folding moves observations away from it."""
        return 0.0, super().span(margin)[1]


@dataclass(frozen=True, eq=False, repr=False)
class ScaledChiSquareSample(Sample):
    """Sample variances s2 ~ theta chi2(df) / df, where theta is the true variance."""

    s2: Any
    df: Any
    support: ClassVar = (0.0, np.inf)

    def check(self) -> None:
        """Require positive variances and degrees of freedom."""
        require(self.s2 > 0, self.s2, "s2 is a sample variance and must be positive")
        require(self.df > 0, self.df, "df must be positive")

    def _ratio(self, theta: Array) -> Array:
        return self.df / 2 * self.s2 / np.maximum(theta, self.s2 * 1e-200)

    def log_likelihood(self, theta: Array) -> Array:
        """Log density of s2."""
        half, ratio = self.df / 2, self._ratio(theta)
        return half * np.log(ratio) - ratio - special.gammaln(half) - np.log(self.s2)

    def cdf(self, theta: Array) -> Array:
        """Probability of a value at most s2."""
        return special.gammainc(self.df / 2, self._ratio(theta))

    def estimate(self) -> tuple[Array, Array]:
        """Return s2 and its standard error."""
        return self.s2, self.s2 * np.sqrt(2 / self.df)

    def conjugate(self, family: str, **parameters: float) -> tuple[Array, dict[str, Any]] | None:
        """Update an inverse gamma prior."""
        if family != "invgamma" or parameters["loc"] != 0:
            return None
        shape, scale, half = parameters["a"], parameters["scale"], self.df / 2
        odds = half * self.s2 / scale
        log_kernel = half * np.log(odds) - (shape + half) * np.log1p(odds)
        log_marginal = log_kernel - special.betaln(shape, half) - np.log(self.s2)
        return log_marginal, {"a": shape + half, "scale": scale + half * self.s2}
