"""Vectors and matrices of float64 from whatever holds the user's numbers."""

from collections.abc import Sized
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_series

from quasibayes.core.typing import Array

from .columns import check_values, read_numbers
from .containers import (
    DataTable,
    check_alignment,
    is_column_list,
    is_table,
    row_index,
    to_array,
    to_series,
)


def as_vector(
    values: Any, name: str, *, allow_inf: bool = False, allow_missing: bool = False
) -> Array:
    """Read one column of numbers.

    Parameters
    ----------
    values : array_like
        A list, array, column vector, Series or one-column frame. Float64 data is not copied.
    name : str
        What error messages call the values.
    allow_inf, allow_missing : bool
        Whether to let infinities and missing values (as NaN) through.

    Returns
    -------
    ndarray of float64, shape (N,)
    """
    column = to_series(values, name)
    _check_not_empty(len(column), name)
    if isinstance(column.name, str) and column.name not in ("", name):
        name = f"{name} ({column.name})"
    vector = read_numbers(column, name)
    check_values(vector, name, column.index, allow_inf=allow_inf, allow_missing=allow_missing)
    return vector


def as_matrix(values: Any, name: str, *, allow_missing: bool = False) -> tuple[Array, list[str]]:
    """Read columns of numbers, and their names.

    Parameters
    ----------
    values : array_like
        A frame, a mapping of columns, a 2-d array or list, or one column. Float64 data that
        lies in one block is not copied.
    name : str
        What error messages call the values, and the stem of the names of unnamed columns.
    allow_missing : bool
        Whether to let missing values through, as NaN.

    Returns
    -------
    matrix : ndarray of float64, shape (N, k)
    names : list of str
        The columns' own names, or else ``name0``, ``name1``, ...
    """
    matrix, names, index = _read_table(values, name) if is_table(values) else _read(values, name)
    _check_not_empty(matrix.size, name)
    if not np.isfinite(matrix).all():
        for column, label in zip(matrix.T, names, strict=True):
            check_values(column, label, index, allow_inf=False, allow_missing=allow_missing)
    return matrix, names


def check_indexes(**named_inputs: Any) -> None:
    """Raise ValueError if the inputs' lengths or pandas indexes disagree.

    Parameters
    ----------
    **named_inputs
        The inputs as the user gave them. None and scalars are skipped. A dict or a list of
        columns, such as two-way clusters, is checked column by column.
    """
    inputs: dict[str, tuple[Any, int]] = {}
    for name, values in named_inputs.items():
        if isinstance(values, dict) or is_column_list(values):
            parts = values.items() if isinstance(values, dict) else enumerate(values)
            inputs |= {f"{name}[{key!r}]": (each, len(each)) for key, each in parts}
        elif isinstance(values, Sized) and getattr(values, "ndim", 1) > 0:
            inputs[name] = (values, len(values))
    check_alignment(inputs)


def _read_table(values: Any, name: str) -> tuple[Array, list[str], pd.Index]:
    table = DataTable(values, name)
    names = table.names
    if names == [str(j) for j in range(len(names))]:
        names = [name + number for number in names]
    frame = isinstance(values, pd.DataFrame) and values.columns.is_unique
    if frame and all(dtype == np.float64 for dtype in values.dtypes):
        return values.to_numpy(), names, table.index
    matrix = np.empty((len(table.index), len(names)), order="F")
    for j, key in enumerate(table.names):
        matrix[:, j] = read_numbers(table.column(key), names[j])
    return matrix, names, table.index


def _read(values: Any, name: str) -> tuple[Array, list[str], pd.Index]:
    if is_into_series(values):
        column = to_series(values, name)
        label = f"{name}0" if column.name in (None, "") else str(column.name)
        return read_numbers(column, label)[:, None], [label], column.index
    array = to_array(values, name)
    if array.ndim > 2:
        raise ValueError(f"{name} must have rows and columns, but it has shape {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    names = [f"{name}{j}" for j in range(array.shape[1])]
    if array.dtype.kind not in "biuf":
        return _read_table(dict(zip(names, array.T, strict=True)), name)
    return array.astype(np.float64, copy=False), names, row_index(rows=len(array))


def _check_not_empty(size: int, name: str) -> None:
    if size == 0:
        raise ValueError(f"{name} is empty: it has no values. Check the filter that produced it.")
