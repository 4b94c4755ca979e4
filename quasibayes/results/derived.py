"""Inference for any function of the parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quasibayes.core.typing import Array
from quasibayes.inference.functions import ParameterFunction
from quasibayes.tables.documents import Table

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult

_HUGE = 1e300


@dataclass(frozen=True, eq=False, repr=False)
class Derived:
    """A function of the parameters, by its posterior and by the delta method.

    Attributes
    ----------
    draws : DataFrame
        The function at each draw.
    estimate, se, lower, upper : Series
        Its posterior mean, standard error and interval, corrected as the fit's ``bse`` is.
    extremum, delta_se : Series
        Its value at the extremum estimate, and the delta-method standard error there.
    """

    draws: pd.DataFrame
    estimate: pd.Series
    se: pd.Series
    lower: pd.Series
    upper: pd.Series
    extremum: pd.Series
    delta_se: pd.Series

    def table(self) -> Table:
        """One row for each value of the function."""
        columns = ["estimate", "se", "lower", "upper", "extremum", "delta_se"]
        return Table(pd.DataFrame({name: getattr(self, name) for name in columns}))

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table().to_html()


def derive(
    result: "FitResult", function: Callable[[Any], Any], alpha: float, replaced: dict[str, Any]
) -> Derived:
    """Push a fit's draws and its extremum estimate through ``function``.

    ``replaced`` is the fit's record of the intervals that it replaced at this ``alpha``.
    """
    extremum, thetas = result.extremum, result.chains.reshape(-1, len(result.names))
    mapped = ParameterFunction(function, result.names, extremum.theta)
    values = mapped(thetas)
    mean = values.mean(axis=0)

    # Stretch the draws as bse stretches the posterior in the direction that the function follows.
    spreads = thetas.std(axis=0).clip(min=1e-300)
    centred = (thetas - thetas.mean(axis=0)) / spreads
    slopes = np.linalg.lstsq(centred, values - mean)[0].T
    raw = (centred @ slopes.T).std(axis=0, ddof=1)
    stretch = _linear_errors(slopes / spreads, result.cov_params()) / raw.clip(min=1e-300)
    lower, upper = mean + stretch * (np.quantile(values, [alpha / 2, 1 - alpha / 2], axis=0) - mean)

    if replaced["intervals"]:
        flagged = np.isin(result.names, list(replaced["intervals"]))
        mixed = np.where(flagged, thetas[:50], thetas[-50:])
        tolerant = ParameterFunction(partial(_or_else, function, mean), result.names, thetas[0])
        depends = (tolerant(mixed) != values[-50:]).any(axis=0)
        least, most = _range_over_region(tolerant, replaced, extremum.theta)
        lower = np.where(depends, np.minimum(lower, least), lower)
        upper = np.where(depends, np.maximum(upper, most), upper)

    gradient = mapped.gradient(extremum.theta, spreads)
    columns = (
        mean,
        stretch * values.std(axis=0, ddof=1),
        lower,
        upper,
        mapped(extremum.theta[None])[0],
        _linear_errors(gradient, extremum.cov_params()),
    )
    series = (pd.Series(column, mapped.labels) for column in columns)
    return Derived(pd.DataFrame(values, columns=mapped.labels), *series)


def _range_over_region(
    function: ParameterFunction, region: dict[str, Any], estimate: Array
) -> tuple[Array, Array]:
    """The least and greatest values; infinite where they still grow at the remote points."""
    near = function(np.array(region["points"] or [estimate]))
    both = np.vstack([near, function(np.array(region["remote"]))]) if region["remote"] else near
    least, most = both.min(axis=0), both.max(axis=0)
    margin = 0.1 * np.ptp(near, axis=0)
    return (
        np.where((least < near.min(axis=0) - margin) | (least <= -_HUGE), -np.inf, least),
        np.where((most > near.max(axis=0) + margin) | (most >= _HUGE), np.inf, most),
    )


def _or_else(function: Callable[[Any], Any], default: Array, theta: Array) -> Array:
    """The function's finite values, at points so far out that it may overflow or be undefined."""
    try:
        value = function(theta)
    except (ArithmeticError, ValueError):
        return default
    values = np.array(list(value.values()) if isinstance(value, Mapping) else value, float).ravel()
    return np.where(np.isnan(values), default, values.clip(-_HUGE, _HUGE))


def _linear_errors(slopes: Array, covariance: pd.DataFrame) -> Array:
    return np.sqrt(np.abs((slopes @ covariance.to_numpy() * slopes).sum(axis=1)))
