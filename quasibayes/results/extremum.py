"""The extremum estimate and its inference."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from quasibayes.core.typing import Array
from quasibayes.inference.curvature import Curvature
from quasibayes.inference.hypotheses import ChiSquareTest
from quasibayes.protocol.objective import BaseObjective
from quasibayes.results.estimate import Estimate
from quasibayes.tables.documents import Summary, Table


@dataclass(frozen=True, eq=False, repr=False)
class ExtremumResult(Estimate):
    """The minimiser of a criterion: GMM, the MLE or an M-estimate.

    Attributes
    ----------
    theta : ndarray
        The estimate; ``params`` is the same with labels.
    criterion : float
        Q_N there.
    j_test : ChiSquareTest
        The test of overidentifying restrictions, or why it does not apply.
    curvature : Curvature
        H and Omega there.
    jacobian : ndarray or None
        The derivative of the moments, of shape (m, k).
    basis : ndarray
        Directions about one standard error long, along which differences are taken.
    smooth : bool
        Whether the criterion has derivatives.
    objective : BaseObjective
    """

    names: list[str]
    nobs: int
    theta: Array
    criterion: float
    j_test: ChiSquareTest
    curvature: Curvature
    jacobian: Array | None
    basis: Array
    smooth: bool
    objective: BaseObjective

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return pd.Series(self.theta, self.names, copy=True)

    @property
    def standard_errors(self) -> pd.DataFrame:
        """The ``laplace`` and ``sandwich`` standard errors."""
        covariances = {
            "laplace": self.curvature.laplace(self.nobs),
            "sandwich": self.curvature.sandwich(self.nobs),
        }
        return pd.DataFrame({k: np.sqrt(np.diag(v)) for k, v in covariances.items()}, self.names)

    def cov_params(self) -> pd.DataFrame:
        """The sandwich, or inv(H)/N for an objective that offers no score variance."""
        if self.curvature.meat is None:
            return self._label(self.curvature.laplace(self.nobs))
        return self._label(self.curvature.sandwich(self.nobs))

    def summary(self, alpha: float = 0.05) -> Summary:
        """Estimates with their standard errors, 1 - ``alpha`` intervals and the J test."""
        model = self.objective.describe(self)
        columns = {"estimate": self.params, "s.e.": self.bse, "z": self.tvalues, "p": self.pvalues}
        source = "the sandwich inv(H) Omega inv(H)/N"
        if self.curvature.meat is None:
            source = "inv(H)/N, which assumes the information equality"
        return Summary(
            f"Extremum estimate: {model.title}",
            {"Observations": f"{self.nobs:,}", **model.facts, "Criterion": f"{self.criterion:.6g}"},
            [Table(pd.DataFrame(columns | self._interval_columns(alpha))), *model.tables],
            [f"Standard errors come from {source}.", *self.test_notes(), *model.notes],
        )

    def test_notes(self) -> list[str]:
        """The J test in words, where the objective has moments."""
        if self.jacobian is None:
            return []
        notes, test = [f"{self.j_test}."], self.j_test
        if not test.df and chdtrc(len(self.names), test.statistic) < 1e-3:
            notes.append(
                f"The moments should reach zero but do not (statistic {test.statistic:.4g}). A "
                "bound, the prior or a discrete outcome may prevent it; if not, try another start."
            )
        return notes

    def __repr__(self) -> str:
        table = Table(pd.DataFrame({"estimate": self.params, "s.e.": self.bse}))
        return f"ExtremumResult (criterion {self.criterion:.6g}, N = {self.nobs:,})\n{table}"
