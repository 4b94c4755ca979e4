"""Linear estimands that describe the prior itself."""

from dataclasses import dataclass
from typing import Any

from quasibayes.core.typing import Array
from quasibayes.distributions.priors import as_prior
from quasibayes.distributions.samples.base import read_numbers
from quasibayes.empirical.estimands.base import NO_DENSITY, LinearEstimand


@dataclass(frozen=True, eq=False)
class PriorDensity(LinearEstimand):
    """The prior's density at `x`, a number or a column; at a point mass, its probability."""

    x: Any

    def __post_init__(self) -> None:
        vars(self)["x"] = read_numbers(self.x, "x")[()]

    def __call__(self, prior: Any) -> Any:
        """Evaluate the density."""
        return as_prior(prior).pdf(self.x)

    def at(self, atoms: Array) -> Array:
        """Refuse, since the mass at one point of a grid says nothing about a density."""
        raise ValueError(NO_DENSITY)


@dataclass(frozen=True)
class PriorMean(LinearEstimand):
    """E[theta]."""

    def __call__(self, prior: Any) -> Any:
        """Evaluate the mean."""
        return as_prior(prior).mean()


@dataclass(frozen=True)
class PriorSecondMoment(LinearEstimand):
    """E[theta^2]."""

    def __call__(self, prior: Any) -> Any:
        """Evaluate the second moment."""
        prior = as_prior(prior)
        return prior.var() + prior.mean() ** 2
