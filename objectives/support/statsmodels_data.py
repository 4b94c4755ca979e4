"""Columns that go with a statsmodels model's rows: weights, clusters, offsets and exposures."""

from typing import Any

import numpy as np
import pandas as pd

import quasibayes as qb
from quasibayes.modelling import Array


def align_option(model: Any, option: str, values: Any) -> Any:
    """Look up column names in the model's data, and drop the rows that statsmodels dropped."""
    rows = len(model.endog) + len(dropped := getattr(model.data, "missing_row_idx", []))
    if isinstance(values, str):
        return qb.inputs.read_object(_kept_data(model), **{option: values})[1]
    if isinstance(values, list | tuple) and len(values) <= 3:
        return [align_option(model, option, each) for each in values]
    if not len(dropped) or np.shape(values)[:1] != (rows,):
        return values
    values = values if isinstance(values, pd.Series | pd.DataFrame) else np.asarray(values)
    return values.take(np.delete(np.arange(rows), dropped), axis=0)


def new_offset(model: Any, theta: Array, data: Any, index: Any) -> Any:
    """The offset plus the log of the exposure for the rows of ``data``, whose x'b is ``index``.

    statsmodels keeps only the values, so the column that they came from is found by comparison.
    """
    total: Any = 0.0
    for option in ("offset", "exposure"):
        if (values := getattr(model, option, None)) is not None and np.any(values):
            values = np.asarray(values, dtype=float)  # an exposure is stored as its log
            found = _from_columns(option, values, _kept_data(model), data)
            total += values[_fitted_rows(model, theta, index, option)] if found is None else found
    return total


def _kept_data(model: Any) -> Any:
    frame = getattr(model.data, "frame", None)
    if frame is None:
        return model.data.orig_exog
    frame = pd.DataFrame({name: frame[name] for name in getattr(frame, "columns", frame)})
    return frame.take(np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", [])))


def _from_columns(option: str, values: Array, old: Any, new: Any) -> Array | None:
    """Read the term from the column that gave it in the fit, or else from one named ``option``."""
    names = list(new if isinstance(new, dict) else getattr(new, "columns", ()))
    old = old if isinstance(old, pd.DataFrame) else pd.DataFrame()
    with np.errstate(all="ignore"):
        sources = [
            (name, transform)
            for name, column in old.select_dtypes("number").items()
            for transform in (np.positive, np.log)
            if name in names and np.allclose(transform(_floats(column)), values, 1e-6, 1e-12)
        ]
        if option in names and option not in old:
            sources = [(option, np.log if option == "exposure" else np.positive)]
        terms = [transform(_floats(new[name])) for name, transform in sources]
    if not all(np.allclose(term, terms[0], equal_nan=True) for term in terms):
        raise ValueError(
            f"Each of the columns {[name for name, _ in sources[:6]]} gave the {option} in the "
            "fit, but they disagree in the new data. Keep one of them."
        )
    return terms[0] if terms else None


def _fitted_rows(model: Any, theta: Array, index: Any, option: str) -> Array:
    """The positions of the new rows among those of the fit, which they must repeat."""
    own = model.exog @ theta[: model.exog.shape[1]]
    labels, rows = model.data.row_labels, np.arange(len(own))
    if isinstance(index, pd.Series) and labels is not None and labels.is_unique:
        rows = labels.get_indexer(index.index)
    expected = np.where(rows < 0, np.nan, own[rows])
    if len(rows) != len(index) or not np.allclose(expected, index, equal_nan=True):
        raise ValueError(
            f"The model has an {option}, which the new data do not give. Pass a DataFrame with the "
            f"column that it came from, or with a new column named {option!r}."
        )
    return rows


def _floats(column: Any) -> Array:
    return qb.inputs.as_vector(column, "the column", allow_inf=True, allow_missing=True)
