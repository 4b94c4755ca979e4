"""The wording and layout of a fit's summary."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from quasibayes.tables.documents import Summary, Table

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult


def summarize(result: "FitResult", interval: dict[str, pd.Series], doubts: list[str]) -> Summary:
    """Put a fit, with the given interval columns and notes on them, into tables and notes."""
    model, checks = result.objective.describe(result.extremum), result.diagnostics
    likelihood = result.objective.kind == "likelihood"
    estimates = {
        "mean": result.params,
        "median": result.draws.median(),
        "s.e.": result.bse,
        **interval,
        "MLE" if likelihood else "extremum": result.extremum.params,
    }
    theorem = "Bernstein-von Mises" if likelihood else "Chernozhukov-Hong"
    errors = result.standard_errors.rename(columns={"laplace": f"laplace ({theorem})"})
    sampling = {
        "ESS": checks.ess.map("{:,.0f}".format),
        "R-hat": checks.rhat.map("{:.3f}".format),
        "MCSE": checks.mcse,
        "prior": result.prior.describe(),
    }
    walkers, steps, _ = result.chains.shape
    facts = {
        "Observations": f"{result.nobs:,}",
        **model.facts,
        **({} if result.scale == 1 else {"Scale": f"{result.scale:g}"}),
        "Draws": f"{walkers} x {steps:,}",
        "Evaluations": f"{checks.evaluations:,}",
        "Converged": "yes" if checks.converged else "NO",
    }
    return Summary(
        f"{'Posterior' if likelihood else 'Quasi-posterior'}: {model.title}",
        facts,
        [
            Table(pd.DataFrame(estimates), "Estimates"),
            Table(errors, "Standard errors"),
            Table(pd.DataFrame(sampling), "Sampling"),
            *model.tables,
        ],
        [
            *checks.notes(),
            *doubts,
            _source_note(result),
            *result.extremum.test_notes(),
            *model.notes,
        ],
    )


def _source_note(result: "FitResult") -> str:
    objective = result.objective
    if not np.isfinite(result.adjusted).all():
        times = "" if result.scale == 1 else " times sqrt(scale)"
        return (
            f"bse is the posterior standard deviation{times}. That assumes the information "
            "equality, which cannot be checked: the objective offers no score variance."
        )
    if result.bse_source == "posterior":
        return (
            "bse is the posterior standard deviation, because efficient weights make the "
            "information equality hold by construction."
        )
    if result.bse_source == "sandwich":
        return "bse is the sandwich standard error, because these draws cannot be adjusted to it."
    reason = {
        "likelihood": "it stays valid if the likelihood is misspecified",
        "loss": "the posterior spread of a loss is no standard error",
        "moments": "these weights are not efficient, so the posterior spread is no standard error",
        "criterion": "the information equality is not known to hold",
    }[objective.kind]
    if objective.efficient:
        reason = f"scale={result.scale:g} divides the posterior's variance by {result.scale:g}"
    note = f"bse is the adjusted standard error, because {reason}."
    raised = result.bse.index[~(result.bse <= 1.001 * result.standard_errors["adjusted"])]
    if len(raised):
        inefficient = objective.kind == "moments" and not objective.efficient
        source = "sandwich" if inefficient else "posterior"
        note += f" For {', '.join(raised)} that is too small, and the {source}'s takes its place."
    return note
