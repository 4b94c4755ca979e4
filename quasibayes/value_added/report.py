"""The printed summary of a value-added fit."""

import numpy as np
import pandas as pd

from quasibayes.tables.documents import Summary, Table
from quasibayes.value_added.units import Units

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


def summarise(
    method: str, units: Units, table: pd.DataFrame, pvalues: pd.Series, alpha: float
) -> Summary:
    """Facts, the hyperparameters' ``table``, and notes on what may be wrong."""
    facts = {"Estimates": units.y_name, "Method": _METHODS[method], "Units": f"{len(units.y):,}"}
    counts = {
        "Dropped as missing": units.dropped,
        "Known exactly": np.sum(units.se == 0),
        "Without information": np.sum(~units.informative),
    }
    facts |= {name: f"{count:,}" for name, count in counts.items() if count}
    notes = [f"Intervals hold {100 * (1 - alpha):g}%. tau is the sd of units about the regression."]
    notes += [_ZERO_NOTE] * bool(table.loc["tau", "estimate"] == 0)
    for name, pvalue in pvalues.items():
        if pvalue < _SUSPICIOUS:
            notes.append(_PRECISION_NOTES[str(name)].format(pvalue))
    return Summary("Value added", facts, [Table(table)], notes)
