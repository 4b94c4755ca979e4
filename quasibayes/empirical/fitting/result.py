"""The result of fitting a prior."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from quasibayes.core.records import save_record, stored
from quasibayes.core.typing import Array
from quasibayes.distributions.frozen import ScipyPrior
from quasibayes.distributions.posterior import Posterior
from quasibayes.distributions.priors import as_prior
from quasibayes.distributions.samples.base import Sample


@stored("prior fit")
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

    def __post_init__(self) -> None:
        if isinstance(self.prior, ScipyPrior) and self.prior.source is None and self.prior.family:
            vars(self)["prior"] = self.prior.frozen  # as it was before it was saved

    @property
    def fitted_prior(self) -> Any:
        """`prior`, under the name by which a fit is accepted wherever a distribution is."""
        return self.prior

    def posterior(self, sample: Sample) -> Posterior:
        """Plug-in posteriors, which ignore the error in the fitted prior."""
        return Posterior(sample, self.prior)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result to a file that `quasibayes.load` opens."""
        frozen = hasattr(self.prior, "dist")
        save_record(replace(self, prior=as_prior(self.prior)) if frozen else self, path)

    def _figures(self) -> str:
        return f"loglik={self.loglik:.3f}, nobs={self.nobs:.10g}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(prior={as_prior(self.prior)}, {self._figures()})"


@stored("nonparametric fit")
@dataclass(frozen=True, eq=False, repr=False)
class NonparametricFit(PriorFit):
    """A `PriorFit` with a bound on how far its likelihood is from the maximum.

    Attributes
    ----------
    gap : float
        No prior in the class has a log-likelihood above ``loglik + gap``.
    grid : ndarray or list
        The candidate points, or components.
    weights : ndarray
        The weight of each; `prior` keeps only those that are positive.
    """

    gap: float
    grid: Any
    weights: Array

    def _figures(self) -> str:
        return f"{super()._figures()}, gap={self.gap:.2g}"
