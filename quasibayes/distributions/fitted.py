"""Priors and posteriors, seen as `Marginals`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.distributions.laws import ConjugateLaw, DiscreteLaw, MixtureLaw
from quasibayes.distributions.marginals import Atoms, Continuous, Marginals
from quasibayes.numerics.quadrature import Integrand, integrate

_UNITS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Fitted(Marginals):
    """Passes each question to ``distribution``, which does the posterior arithmetic."""

    distribution: Any

    def __len__(self) -> int:
        return int(np.prod(self.distribution.shape))

    def mean(self) -> Array:
        """Means."""
        return np.ravel(self.distribution.mean())

    def var(self) -> Array:
        """Variances."""
        return np.ravel(self.distribution.var())

    def ppf(self, q: float) -> Array:
        """Quantiles."""
        return np.ravel(self.distribution.ppf(q))

    def tails(self, threshold: Array | float, power: int) -> Array:
        """Partial moments below and above ``threshold``, as two rows."""
        source = self.distribution
        if power:
            return np.vstack([source.shortfall(threshold), source.excess(threshold)])
        return np.vstack([source.cdf(np.nextafter(threshold, -np.inf)), source.sf(threshold)])

    def expect(self, function: Integrand, units: Array) -> tuple[Array, Array]:
        """Sums over atoms, and quadrature that adapts to the kinks and jumps of ``function``."""
        result = np.empty((2, len(units)))
        for block in np.unique(units // _UNITS_AT_ONCE):
            start = block * _UNITS_AT_ONCE
            law = self.distribution.law(slice(start, start + _UNITS_AT_ONCE))
            asked = np.flatnonzero(units // _UNITS_AT_ONCE == block)
            result[:, asked] = _expect(law, _renumbered(function, asked), units[asked] - start)
        return result[0], result[1]


def _renumbered(function: Integrand, numbers: Array) -> Integrand:
    return lambda theta, i: function(theta, numbers[i])


def _expect(law: Any, function: Integrand, units: Array) -> Any:
    if isinstance(law, MixtureLaw):
        parts = np.array([_expect(part, function, units) for part in law.parts])
        return np.sum(parts * law.weights[:, None, units], axis=0)
    if isinstance(law, DiscreteLaw):
        weights = law.weights.T
        return Atoms(np.broadcast_to(law.atoms, weights.shape), weights).expect(function, units)
    if isinstance(law, ConjugateLaw):
        _, *parameters = np.broadcast_arrays(law.log_marginal, *law.parameters.values())
        return Continuous(law.family, tuple(parameters)).expect(function, units)

    def integrand(theta: Array, i: Array) -> Array:
        with np.errstate(all="ignore"):  # a density may be infinite at the end of its support
            log_joint = law.prior.logpdf(theta) + law.sample[units[i]].log_likelihood(theta)
            density = np.exp(log_joint - law.shift[units[i]])
            return np.where((density > 0) & (density < np.inf), function(theta, i) * density, 0)

    return integrate(integrand, law.edges.T[units])
