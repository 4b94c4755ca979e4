"""The result of fitting a prior."""

from dataclasses import dataclass
from typing import Any

from quasibayes.core.typing import Array
from quasibayes.distributions.posterior import Posterior
from quasibayes.distributions.priors import as_prior
from quasibayes.distributions.samples.base import Sample


@dataclass(frozen=True, eq=False, repr=False)
class PriorFit:
    """A prior fitted by maximum marginal likelihood.

    Attributes
    ----------
    prior : distribution
        The fitted prior, for estimands and for `quasibayes.decision`.
    loglik : float
        The total marginal log-likelihood.
    nobs : float
        The number of observations, counts included.
    """

    prior: Any
    loglik: float
    nobs: float

    @property
    def fitted_prior(self) -> Any:
        """`prior`, under the name by which a fit is accepted wherever a distribution is."""
        return self.prior

    def posterior(self, sample: Sample) -> Posterior:
        """Plug-in posteriors, which ignore the error in the fitted prior."""
        return Posterior(sample, self.prior)

    def _figures(self) -> str:
        return f"loglik={self.loglik:.3f}, nobs={self.nobs:.10g}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(prior={as_prior(self.prior)}, {self._figures()})"


@dataclass(frozen=True, eq=False, repr=False)
class NonparametricFit(PriorFit):
    """A `PriorFit` with a certificate.

    Attributes
    ----------
    gap : float
        No prior in the class has a log-likelihood above ``loglik + gap``.
    grid : ndarray
        The candidate points, or components.
    weights : ndarray
        The weight of each; `prior` keeps only those that are positive.
    """

    gap: float
    grid: Array
    weights: Array

    def _figures(self) -> str:
        return f"{super()._figures()}, gap={self.gap:.2g}"
