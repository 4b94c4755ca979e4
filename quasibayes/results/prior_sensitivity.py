"""How the posterior moves when the prior is narrowed and widened."""

import numpy as np
import pandas as pd

from quasibayes.core.typing import Array, Seed
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.execution.evaluator import Evaluator
from quasibayes.optimization.minimum import Minimum
from quasibayes.protocol.objective import CriterionError
from quasibayes.sampling.posterior import Settings, draw_posterior
from quasibayes.tables.documents import Summary, Table

_WIDTHS = {"halved": 0.5, "as fitted": 1.0, "4 x wider": 4.0, "20 x wider": 20.0}
_REFIT_ESS = 1000
_LEAST_KEPT = 0.25  # share of the effective draws that reweighting must leave
_MOVED = 0.5  # posterior standard deviations


def prior_sensitivity(
    evaluate: Evaluator,
    minimum: Minimum,
    fitted: JointPrior,
    draws: Array,
    scale: float,
    seed: Seed,
) -> Summary:
    """Tabulate each posterior mean and standard deviation under priors of several widths."""
    rng, frames, notes = np.random.default_rng(seed), {}, []
    settings = Settings(_REFIT_ESS, scale, 1_000_000)
    for label, width in _WIDTHS.items():
        prior = fitted.stretched(width, minimum.local.at.theta, evaluate.objective.box, rng)
        thetas = draws if width == 1 else _reweighted(draws, fitted, prior) if width < 1 else None
        if thetas is None:
            try:
                refit = draw_posterior(evaluate, minimum.pilot, prior, settings, rng)
            except (CriterionError, ValueError) as error:
                notes.append(
                    f"The fit with the prior {label} failed, so its rows are left out. {error}"
                )
                continue
            if not refit.diagnostics.converged:
                notes.append(
                    f"The chains did not converge with the prior {label}; its rows are rough."
                )
            thetas = refit.chains.reshape(-1, len(prior.names))
        box, spreads = prior.support, thetas.std(axis=0, ddof=1)
        at_edges = (thetas < box.low + spreads / 2) | (thetas > box.high - spreads / 2)
        columns = {"low": box.low, "high": box.high, "mean": thetas.mean(axis=0), "sd": spreads}
        frames[label] = pd.DataFrame(columns | {"at edges": at_edges.mean(axis=0)}, prior.names)
    table = pd.concat(frames, names=["prior", "parameter"]).swaplevel().loc[fitted.names]
    legend = '"at edges" is the share of the draws within half a standard deviation of an edge.'
    return Summary("Prior sensitivity", {}, [Table(table)], [*_verdicts(table), *notes, legend])


def _reweighted(draws: Array, old: JointPrior, new: JointPrior) -> Array | None:
    """The draws resampled for a narrower prior; None if too few survive."""
    ratios = new.logpdf(draws) - old.logpdf(draws)
    weights = np.exp(ratios - ratios.max(initial=-1e300))
    if not weights.sum() ** 2 > _LEAST_KEPT * len(draws) * (weights @ weights):
        return None
    places = (np.arange(len(draws)) + 0.5) / len(draws) * weights.sum()
    return draws[np.searchsorted(weights.cumsum(), places)]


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
