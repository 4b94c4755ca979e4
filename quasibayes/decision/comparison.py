"""Rules side by side: dominance, worst-case risk and Bayes risk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from quasibayes.core.typing import Seed
from quasibayes.decision.frequentist import SIMULATIONS, Risk, risk
from quasibayes.decision.integrated import integrated_risk
from quasibayes.decision.losses import LossLike
from quasibayes.decision.models import STANDARD_NORMAL, Model
from quasibayes.decision.rules import RuleLike
from quasibayes.tables.documents import Summary, Table

_ERRORS_TO_DIFFER = 4


@dataclass(frozen=True, eq=False, repr=False)
class RuleComparison:
    """Risks of several rules at the same values of theta.

    Attributes
    ----------
    risks : dict of str to Risk
    bayes_risk : Series or None
        The integrated risks, if a prior was given.
    """

    risks: dict[str, Risk]
    bayes_risk: pd.Series | None

    def to_frame(self) -> pd.DataFrame:
        """The risk curves: a row for each theta and a column for each rule."""
        return pd.DataFrame({name: each.to_frame()["risk"] for name, each in self.risks.items()})

    @property
    def worst_case(self) -> pd.Series:
        """Each rule's largest risk over the given values of theta."""
        return self.to_frame().max()

    @property
    def dominates(self) -> pd.DataFrame:
        """True where the row's rule is never worse than the column's, and somewhere better.

        Only the given values of theta count, and only differences beyond numerical error.
        """
        value = np.array([each.value for each in self.risks.values()])
        error = np.array([each.error for each in self.risks.values()])
        margin = _ERRORS_TO_DIFFER * np.hypot(error[:, None], error) + 1e-8 * abs(value)
        better = (value[:, None] < value - margin).any(axis=2)
        return pd.DataFrame(better & ~better.T, list(self.risks), list(self.risks))

    def summary(self) -> Summary:
        """A row for each rule, with the minimax and Bayes choices above."""
        dominates = self.dominates
        table = pd.DataFrame({"worst-case risk": self.worst_case})
        facts = {"Values of theta": str(len(self.to_frame()))}
        facts["Least worst-case risk"] = self.worst_case.idxmin()
        if self.bayes_risk is not None:
            table["Bayes risk"] = self.bayes_risk
            facts["Least Bayes risk"] = self.bayes_risk.idxmin()
        table["dominated by"] = [", ".join(dominates.index[dominates[name]]) for name in dominates]
        table["method"] = [each.method for each in self.risks.values()]
        return Summary("Comparison of decision rules", facts, [Table(table)])

    def __repr__(self) -> str:
        return repr(self.summary())


def compare_rules(
    rules: Mapping[str, RuleLike],
    theta: ArrayLike,
    model: Model = STANDARD_NORMAL,
    loss: LossLike = "quadratic",
    *,
    prior: Any = None,
    simulations: int = SIMULATIONS,
    seed: Seed = None,
) -> RuleComparison:
    """Compare named rules over a range of theta, and under a prior if one is given.

    The arguments are those of `risk` and `integrated_risk`. All rules meet the same simulated
    data.
    """
    if not isinstance(rules, Mapping) or not rules:
        raise TypeError(f"rules is {rules!r}; name each rule, as in {{'raw': Linear()}}.")
    stream = int(np.random.default_rng(seed).integers(2**63))
    risks, averages = {}, {}
    for name, rule in rules.items():
        risks[str(name)] = risk(rule, theta, model, loss, simulations=simulations, seed=stream)
        if prior is not None:
            average = integrated_risk(
                rule, prior, model, loss, simulations=simulations, seed=stream
            )
            averages[str(name)] = average.value
    return RuleComparison(risks, pd.Series(averages) if averages else None)
