"""Several fitted models side by side."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.results.estimate import MARK_NOTE
from quasibayes.tables.cells import Grid, format_cell
from quasibayes.tables.documents import Table
from quasibayes.tables.formats import Format


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Table):
    """Estimates of several models, each with its standard error in brackets beneath.

    Attributes
    ----------
    params, bse : DataFrame
        A row for each parameter and a column for each model; NaN where a model lacks it.
    nobs : Series
        Each model's number of observations.
    note : str
        The footnote for the flagged parameters of our fits.
    """

    params: pd.DataFrame
    bse: pd.DataFrame
    nobs: pd.Series
    note: str = ""

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers as printed: rows ``(name, "estimate")``, ``(name, "se")`` and N."""
        rows = {
            (name, statistic): values.loc[name]
            for name in self.params.index
            for statistic, values in (("estimate", self.params), ("se", self.bse))
        }
        return pd.DataFrame({**rows, ("N", ""): self.nobs}).T

    def _grid(self) -> Grid:
        return Grid.from_frame(self.frame, footer=1)

    def _write(self, output: Format) -> str:
        table = super()._write(output)
        return f"{table}\n\n{output.note(self.note)}" if self.note else table


def compare(results: Mapping[Any, Any]) -> Comparison:
    """Put fitted models side by side.

    Parameters
    ----------
    results : mapping
        Column label to a result from quasibayes, statsmodels or linearmodels, or anything with
        ``params`` and either ``bse`` or ``std_errors``. Parameters are matched by name, with
        ``const`` read as ``Intercept``; unnamed ones are ``x0``, ``x1``, ... by position.

    Returns
    -------
    Comparison
        It prints as a table, and has ``to_latex``, ``to_html``, ``to_markdown`` and ``to_frame``.
    """
    if not isinstance(results, Mapping):
        raise TypeError(
            "compare takes a mapping of labels to results, as in compare({'2SLS': result}), not "
            f"a {type(results).__name__}."
        )
    if not results:
        raise ValueError("There is nothing to compare: the mapping of results is empty.")
    models = {label: _estimates(label, result, results) for label, result in results.items()}
    names = list(dict.fromkeys(name for model in models.values() for name in model.index))
    params, bse = (
        pd.DataFrame({label: model[part] for label, model in models.items()}, index=names)
        for part in ("estimate", "se")
    )
    counts = {label: getattr(result, "nobs", None) for label, result in results.items()}
    nobs = pd.Series(counts, dtype=float)
    flags = {label: getattr(result, "flagged", ()) for label, result in results.items()}
    cells = pd.DataFrame(
        {label: _cells(model, names, nobs[label], flags[label]) for label, model in models.items()},
        index=[*(stub for name in names for stub in (name, "")), "N"],
    )
    note = MARK_NOTE if any(flags.values()) else ""
    return Comparison(cells, params=params, bse=bse, nobs=nobs, note=note)


def _estimates(label: Any, result: Any, results: Mapping[Any, Any]) -> pd.DataFrame:
    params = getattr(result, "params", None)
    errors = getattr(result, "bse" if hasattr(result, "bse") else "std_errors", None)
    if params is None or errors is None:
        raise TypeError(
            f"{label!r} is a {type(result).__name__}, not a fitted result: it needs params and "
            "either bse or std_errors. Fit the model first."
        )
    if np.ndim(params) != 1 or np.shape(errors) != np.shape(params):
        raise ValueError(
            f"{label!r} must have a vector of params with one standard error each, but their "
            f"shapes are {np.shape(params)} and {np.shape(errors)}."
        )
    if isinstance(params, pd.Series):
        names = [str(name) for name in params.index]
        if len(set(names)) < len(names):
            raise ValueError(f"{label!r} repeats a parameter name, so rows cannot be matched.")
        errors = errors.loc[params.index] if isinstance(errors, pd.Series) else errors
    else:
        names = _positional_names(result, results)
    if "Intercept" not in names:
        names = ["Intercept" if name == "const" else name for name in names]
    return pd.DataFrame(np.column_stack([params, errors]), names, ["estimate", "se"], dtype=float)


def _positional_names(result: Any, results: Mapping[Any, Any]) -> list[str]:
    """Number the parameters as our own array models do; statsmodels may count from one."""
    names = [f"x{j}" for j in range(len(result.params))]
    own = list(getattr(getattr(result, "model", None), "exog_names", None) or ())
    others = (getattr(other, "params", None) for other in results.values())
    by_position = any(isinstance(each, pd.Series) and "x0" in each.index for each in others)
    if "const" in own[: len(names)] and not by_position:
        names[own.index("const")] = "const"
    return names


def _cells(
    model: pd.DataFrame, names: list[str], nobs: float, flagged: Collection[str]
) -> list[str]:
    pairs = {
        name: (format_cell(b), f"({format_cell(se)})" + "!" * (name in flagged))
        for name, b, se in model.itertuples()
    }
    cells = [cell for name in names for cell in pairs.get(name, ("", ""))]
    return [*cells, "n/a" if np.isnan(nobs) else format_cell(round(nobs))]
