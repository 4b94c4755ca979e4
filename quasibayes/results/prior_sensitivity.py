"""How the posterior moves when the prior is narrowed and widened."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quasibayes.core.box import Box
from quasibayes.core.typing import Array, Seed
from quasibayes.distributions.joint_prior import Prior
from quasibayes.intervals.screen import edge_shares, flat_priors
from quasibayes.protocol.objective import CriterionError
from quasibayes.tables.documents import Summary, Table

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult

_WIDTHS = {"halved": 0.5, "as fitted": 1.0, "4 x wider": 4.0, "20 x wider": 20.0}
_REFIT_ESS = 1000
_LEAST_KEPT = 0.25  # share of the effective draws that reweighting must leave
_MOVED = 0.5  # posterior standard deviations


@dataclass(frozen=True, eq=False)
class _Stretched:
    """A distribution spread ``width`` times as far about ``centre``, within its old support."""

    distribution: Any
    centre: Array
    width: float
    ends: tuple[Array, Array]

    def logpdf(self, values: Array) -> Array:
        return self.distribution.logpdf(self.centre + (values - self.centre) / self.width)

    def rvs(self, size: int, random_state: np.random.Generator) -> Array:
        if hasattr(self.distribution, "rvs"):
            draws = self.distribution.rvs(size=size, random_state=random_state)
        else:
            draws = self.distribution.sample(size, rng=random_state)
        return self.centre + self.width * (draws - self.centre)

    def support(self) -> tuple[Array, Array]:
        return self.ends


def prior_sensitivity(result: "FitResult", seed: Seed) -> Summary:
    """Tabulate each posterior mean and standard deviation under priors of several widths."""
    rng, frames, notes = np.random.default_rng(seed), {}, []
    result.objective.criterion(result.extremum.theta)  # a loaded result says here that it cannot
    for label, width in _WIDTHS.items():
        try:
            draws, support, converged = _draws(result, width, rng)
        except (CriterionError, ValueError) as error:
            notes.append(
                f"The fit with the prior {label} failed, so its rows are left out. {error}"
            )
            continue
        if not converged:
            notes.append(f"The chains did not converge with the prior {label}; its rows are rough.")
        columns = {
            "low": support.low,
            "high": support.high,
            "mean": draws.mean(axis=0),
            "sd": draws.std(axis=0, ddof=1),
            "at edges": edge_shares(draws, support).sum(axis=0),
        }
        frames[label] = pd.DataFrame(columns, result.names)
    table = pd.concat(frames, names=["prior", "parameter"]).swaplevel().loc[result.names]
    legend = '"at edges" is the share of the draws within half a standard deviation of an edge.'
    return Summary("Prior sensitivity", {}, [Table(table)], [*_verdicts(table), *notes, legend])


def _draws(result: "FitResult", width: float, rng: np.random.Generator) -> tuple[Array, Box, bool]:
    """Draws under the prior made ``width`` times as wide, its support, and if they converged."""
    from quasibayes.fitting import ConvergenceWarning, fit  # which imports this module

    draws = result.chains.reshape(-1, len(result.names))
    if width == 1:
        return draws, result.prior.support, result.diagnostics.converged
    stated = _stretch(result, width, rng)
    if width < 1:
        prior = JointPrior.read(stated, result.names, result.objective.box)
        ratios = prior.logpdf(draws) - result.prior.logpdf(draws)
        weights = np.exp(ratios - ratios.max(initial=-1e300))
        if weights.sum() ** 2 > _LEAST_KEPT * len(draws) * (weights @ weights):
            places = (np.arange(len(draws)) + 0.5) / len(draws) * weights.sum()
            resampled = draws[np.searchsorted(weights.cumsum(), places)]
            return resampled, prior.support, result.diagnostics.converged
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        refit = fit(result.objective, stated, ess=_REFIT_ESS, scale=result.scale, seed=rng)
    return refit.draws.to_numpy(), refit.prior.support, refit.diagnostics.converged


def _stretch(result: "FitResult", width: float, rng: np.random.Generator) -> dict[Any, Any]:
    """The ``prior`` argument. Boxes grow about their middle, and shrink towards the estimate."""
    prior, flat = result.prior, flat_priors(result.prior)
    low, high = prior.support.low, prior.support.high
    stated: dict[Any, Any] = {}
    for j in np.flatnonzero(flat):
        anchor = (low[j] + high[j]) / 2
        if width < 1:
            anchor = np.clip(result.extremum.theta[j], low[j], high[j])
        stated[prior.names[j]] = anchor + width * (np.array([low[j], high[j]]) - anchor)
    for factor in prior.factors:
        if not flat[factor.columns].all():
            centre = np.median(factor.sample(10_000, rng), axis=0).squeeze()
            ends = low[factor.columns], high[factor.columns]
            group = tuple(prior.names[j] for j in factor.columns)
            stated[group] = _Stretched(factor.distribution, centre, width, ends)
    return stated


def _verdicts(table: pd.DataFrame) -> list[str]:
    sentences = []
    for name in table.index.unique("parameter"):
        means, spreads = table.loc[name, "mean"], table.loc[name, "sd"]
        if np.ptp(means) > _MOVED * spreads["as fitted"] or spreads.max() > 1.5 * spreads.min():
            sentences.append(
                f"The prior matters for {name}: its mean runs from {means.min():.4g} to "
                f"{means.max():.4g}, and its sd from {spreads.min():.4g} to {spreads.max():.4g}."
            )
    return sentences or [
        "The data decide every parameter: no mean moves by half a standard deviation, and no "
        "standard deviation grows by half."
    ]
