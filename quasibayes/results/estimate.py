"""What every estimate with a covariance offers, under statsmodels' names."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from quasibayes.core.typing import Array
from quasibayes.inference.functions import ParameterFunction
from quasibayes.inference.hypotheses import ChiSquareTest, wald
from quasibayes.inference.sensitivity import Sensitivity
from quasibayes.results import model_checks
from quasibayes.results.ecosystem import Tabulable
from quasibayes.tables.documents import Summary

if TYPE_CHECKING:
    from quasibayes.protocol.objective import BaseObjective


class Estimate(Tabulable, ABC):
    """Labelled estimates, standard errors and normal-theory inference."""

    names: list[str]
    nobs: int
    objective: "BaseObjective"

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The estimates."""

    @abstractmethod
    def cov_params(self) -> pd.DataFrame:
        """Their covariance matrix."""

    @abstractmethod
    def summary(self, alpha: float = 0.05) -> Summary:
        """A report that prints as text and shows as HTML in notebooks."""

    @property
    def bse(self) -> pd.Series:
        """Standard errors."""
        return pd.Series(np.sqrt(np.diag(self.cov_params())), self.names)

    @property
    def tvalues(self) -> pd.Series:
        """Estimates over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided normal p-values for a zero parameter."""
        return 2 * ndtr(-self.tvalues.abs())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """1 - ``alpha`` intervals, with the lower ends in column 0 and the upper in column 1."""
        reach = -ndtri(check_alpha(alpha) / 2) * self.bse
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def wald_test(self, restrictions: Any) -> ChiSquareTest:
        """Test restrictions on the parameters, with the covariance behind ``bse``.

        Parameters
        ----------
        restrictions : str, array-like, (array-like, array-like) or callable
            Linear ones such as ``"a = b, c = 1"``, with backticks around unusual names; a matrix
            R for R theta = 0, or the pair (R, r) for R theta = r; or a function of theta that is
            zero under the null.
        """
        theta = self.params.to_numpy()
        if callable(restrictions):
            function = ParameterFunction(restrictions, self.names, theta)
            slopes = function.gradient(theta, self.bse.to_numpy())
            discrepancy = function(theta[None])[0]
        else:
            slopes, values = _linear_restrictions(restrictions, self.names)
            discrepancy = slopes @ theta - values
        return wald(discrepancy, slopes @ self.cov_params().to_numpy() @ slopes.T)

    def predict(self, data: Any = None) -> pd.Series:
        """Fitted values at ``params`` for new ``data``, or for the rows of the fit.

        A model from a formula takes a data frame; one from arrays takes a matrix of regressors.
        """
        return self.objective.predict(self.params.to_numpy(), data)

    def fitted_moments(self) -> pd.DataFrame:
        """The moments at ``params``: the data's, the model's, their difference and its s.e."""
        return model_checks.fitted_moments(self._at_extremum, self.params.to_numpy())

    def sensitivity(self) -> Sensitivity:
        """How each moment drives each estimate and its variance, at the extremum estimate."""
        return model_checks.sensitivity(self._at_extremum)

    def information_test(self) -> ChiSquareTest:
        """Test a likelihood's information equality, through the trace of inv(H) Omega."""
        return model_checks.information_test(self._at_extremum)

    @property
    def _at_extremum(self) -> Any:
        return getattr(self, "extremum", self)

    def _label(self, matrix: Array) -> pd.DataFrame:
        return pd.DataFrame(matrix, self.names, self.names, copy=True)

    def _interval_columns(self, alpha: float) -> dict[str, pd.Series]:
        ends = self.conf_int(alpha)
        return {f"{50 * alpha:g}%": ends[0], f"{100 - 50 * alpha:g}%": ends[1]}

    def __reduce__(self) -> Any:
        """Pickle through cloudpickle, since the objective may hold lambdas."""
        return _unpickle, (type(self), cloudpickle.dumps(self.__dict__))

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def check_alpha(alpha: float) -> float:
    """Return ``alpha`` if it is a significance level."""
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha is {alpha!r}; pass a level between 0 and 1, such as 0.05 for 95%.")
    return alpha


def _unpickle(cls: type[Estimate], payload: bytes) -> Estimate:
    result = cls.__new__(cls)
    result.__dict__.update(cloudpickle.loads(payload))
    return result


def _linear_restrictions(restrictions: Any, names: list[str]) -> tuple[Array, Array]:
    from formulaic.utils.constraints import LinearConstraints

    if isinstance(restrictions, list) and not all(isinstance(row, str) for row in restrictions):
        restrictions = np.array(restrictions, dtype=float)
    try:
        parsed = LinearConstraints.from_spec(restrictions, variable_names=names)
    except KeyError as error:
        raise ValueError(
            f"The restrictions name {error}, an unknown parameter; use one of {names}, in "
            "backticks if it is no Python name."
        ) from None
    return np.asarray(parsed.constraint_matrix), np.asarray(parsed.constraint_values)
