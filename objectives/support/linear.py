"""What the objectives with an outcome, regressors and instruments share."""

import inspect
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

import quasibayes as qb
from quasibayes.inputs import Design, caller_context, design_from_arrays, design_from_formula
from quasibayes.modelling import Array, listed, weighted_cross_product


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
        y = qb.inputs.drop_redundant_instruments(y)
        qb.inputs.check_identified(y)
        self.design = y
        return qb.SamplingScheme(len(y.y), **y.extras, **variance)

    def _design_facts(self) -> dict[str, str]:
        facts = {"Outcome": self.design.y_name}
        if self.design.endogenous:
            facts["Endogenous"] = ", ".join(self.design.endogenous)
        if self.design.dropped:
            facts["Dropped"] = f"{self.design.dropped:,} rows with missing values"
        if self.design.redundant:
            facts["Redundant instruments"] = f"{listed(self.design.redundant)} (dropped)"
        return facts

    @property
    def _endogenous(self) -> Array:
        return np.isin(self.design.x_names, self.design.endogenous)


def control_instruments(design: Design, controls: Array) -> tuple[Array, Array]:
    """The position among the instruments of each marked regressor, and a mask of the others."""
    step = max(1, len(design.y) // 200)  # a few rows rule out most pairs

    def position(j: int) -> int:
        column = design.x[:, j]
        *others, last = np.flatnonzero((design.z[::step] == column[::step, None]).all(axis=0))
        return int(next((i for i in others if np.array_equal(design.z[:, i], column)), last))

    order = np.array([position(j) for j in np.flatnonzero(controls).tolist()], dtype=int)
    return order, ~np.isin(np.arange(len(design.z_names)), order)


def relative_spread(
    residuals: Array, regressors: Array, weights: Array, centre: Array
) -> Callable[[Array], Array]:
    """The residuals' standard deviation at other coefficients, over that at ``centre``."""
    weighted = weights * residuals
    cross, sums = -weighted @ regressors, np.append(weighted.sum(), -weights @ regressors)
    gram = np.block(
        [
            [weighted @ residuals, cross],
            [cross[:, None], weighted_cross_product(regressors, weights, regressors)],
        ]
    )
    return partial(_relative_spread, gram - np.outer(sums, sums) / len(weights), centre)


def _relative_spread(gram: Array, centre: Array, values: Array) -> Array:
    loadings = np.column_stack([np.ones(len(values)), values - centre])
    return np.sqrt(((loadings @ gram * loadings).sum(axis=1) / gram[0, 0]).clip(min=1e-12))


def check_tau(tau: float) -> float:
    """Return ``tau`` if it is one quantile."""
    if not isinstance(tau, Real) or not 0 < tau < 1:
        raise ValueError(
            f"tau is {tau!r}; pass one quantile in (0, 1), such as 0.5 for the median."
        )
    return float(tau)
