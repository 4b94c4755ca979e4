"""What the objectives with an outcome, regressors and instruments share."""

import inspect
from numbers import Real
from typing import Any, Self

import pandas as pd

import quasibayes as qb
from quasibayes.core.typing import Array
from quasibayes.inputs import Design, caller_context, design_from_arrays, design_from_formula


class LinearModel:
    """Reads a design from arrays or a formula. A subclass's ``__init__`` calls :meth:`_read`."""

    design: Design

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *arguments: Any,
        weights: Any = None,
        clusters: Any = None,
        **options: Any,
    ) -> Self:
        """Build the model from a formula such as ``"y ~ x + C(group) + [d ~ z1 + z2]"``.

        Parameters
        ----------
        formula : str
            A bracket holds the endogenous regressors and their excluded instruments. The
            intercept is implicit and named ``Intercept``.
        data : DataFrame
            pandas or polars. Rows with a missing value in any variable used are dropped.
        weights, clusters : str or array-like, optional
            A column's name, or its values.
        *arguments, **options
            The constructor's arguments after ``y``, ``x`` and ``z``.
        """
        design = design_from_formula(
            formula,
            data,
            numeric={"weights": weights},
            labels={"clusters": clusters},
            context=caller_context(),
        )
        unused = [None for name in inspect.signature(cls).parameters if name in ("x", "z")]
        return cls(design, *unused, *arguments, **options)  # type: ignore[call-arg]

    def predict(self, theta: Array, data: Any = None) -> pd.Series:
        """The index x'theta for new ``data``, or for the rows of the fit."""
        x, index = (
            (self.design.x, self.design.index) if data is None else self.design.regressors(data)
        )
        return pd.Series(x @ theta, index, name=self.design.y_name)

    def _read(
        self, y: Any, x: Any, z: Any, weights: Any, clusters: Any, **variance: Any
    ) -> qb.SamplingScheme:
        """Set ``design`` from the arrays, or from a ready one passed as ``y``."""
        if not isinstance(y, Design):
            y = design_from_arrays(
                y, x, z, numeric={"weights": weights}, labels={"clusters": clusters}
            )
        qb.inputs.check_identified(y)
        self.design = y
        return qb.SamplingScheme(len(y.y), **y.extras, **variance)

    def _design_facts(self) -> dict[str, str]:
        facts = {"Outcome": self.design.y_name}
        if self.design.endogenous:
            facts["Endogenous"] = ", ".join(self.design.endogenous)
        if self.design.dropped:
            facts["Dropped"] = f"{self.design.dropped:,} rows with missing values"
        return facts


def check_tau(tau: float) -> float:
    """Return ``tau`` if it is one quantile."""
    if not isinstance(tau, Real) or not 0 < tau < 1:
        raise ValueError(
            f"tau is {tau!r}; pass one quantile in (0, 1), such as 0.5 for the median."
        )
    return float(tau)
