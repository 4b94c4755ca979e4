"""The printed summary of a value-added fit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from quasibayes.decision.reading import read_marginals
from quasibayes.tables.documents import Summary, Table

if TYPE_CHECKING:
    from quasibayes.value_added.result import ValueAdded

_METHODS = {
    "bayes": "full Bayes",
    "reml": "REML plug-in",
    "ml": "ML plug-in",
    "npmle": "nonparametric plug-in",
}
_SUSPICIOUS = 0.005  # for each of the two precision tests
_PRECISION_NOTES = {
    "mean": "The estimates rise or fall with their standard errors (p = {:.1g}), which the model "
    "rules out, so noisy units are shrunk towards the wrong value. Add the log of the standard "
    "error, or of the unit's size, to the formula.",
    "spread": "The estimates' spread changes with their standard errors more than the model "
    "allows (p = {:.1g}). Check the standard errors, or fit precise and noisy units separately.",
}
_ZERO_NOTE = (
    "tau is estimated at zero: the estimates vary about the regression no more than their "
    "standard errors explain, so each is shrunk all the way to it. That does not show that the "
    "units are alike; method='bayes' averages over the values of tau that the data allow."
)


def summarise(result: "ValueAdded", alpha: float) -> Summary:
    """Facts, the hyperparameters' table, and notes on what may be wrong."""
    units = result.marginals.units
    facts = {"Estimates": units.y_name, "Method": _METHODS[result.method]}
    facts["Units"] = f"{result.nobs:,}"
    counts = {
        "Dropped as missing": units.dropped,
        "Known exactly": np.sum(units.se == 0),
        "Without information": np.sum(~units.informative),
    }
    facts |= {name: f"{count:,}" for name, count in counts.items() if count}

    table = pd.concat({"estimate": result.params, "sd": result.bse}, axis=1)
    table = table.join(result.conf_int(alpha).set_axis(["lower", "upper"], axis=1))
    notes = [f"Intervals hold {100 * (1 - alpha):g}%. tau is the sd of units about the regression."]
    if result.hyperprior is None:
        table.loc["tau", "estimate"] = result.tau
        notes += [_ZERO_NOTE] * (result.tau == 0)
    else:
        tau, _ = read_marginals(result.tau_posterior)
        ends = [tau.ppf(level).item() for level in (alpha / 2, 1 - alpha / 2)]
        population = result.marginals.population
        sd = np.sqrt(population.weights @ (population.tau - result.tau) ** 2)
        table.loc["tau"] = [result.tau, sd, *ends]
        table["prior"] = result.hyperprior.describe()
    for name, pvalue in result.precision_check()["pvalue"].items():
        if pvalue < _SUSPICIOUS:
            notes.append(_PRECISION_NOTES[name].format(pvalue))
    return Summary("Value added", facts, [Table(table)], notes)
