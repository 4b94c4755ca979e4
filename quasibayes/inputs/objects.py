"""Data of any form that a user's own function will read: tidied, but otherwise left as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series

from .arrays import as_vector
from .containers import DataTable, check_alignment, is_column_list
from .rows import look_up

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean"}
_MOST_NAMED = 3


def read_object(data: Any, **by_row: Any) -> tuple[Any, ...]:
    """Tidy ``data`` for a user's function, with the options that have a value for each row.

    Numbers become int64 or float64, so that arithmetic neither overflows nor rounds; lists of
    numbers become arrays; and a frame loses its blank rows. Tuples, lists and dicts are searched.

    Parameters
    ----------
    data : object
    **by_row
        Weights, clusters and the like: None, array-like, or the name of a column of ``data``.
        ``clusters`` may be a pair of columns or of names.

    Returns
    -------
    tuple
        The data, then each option.
    """
    by_row = {option: look_up(values, data, option) for option, values in by_row.items()}
    labelled = [*_labelled(data, "data"), *_labelled(by_row, "")]
    for rows in {len(values) for _, values in labelled}:
        check_alignment({name: (values, rows) for name, values in labelled if len(values) == rows})
    blank = _blank_rows(data)
    if blank.any():
        data = _without(data, blank)
        by_row = {option: _without(values, blank) for option, values in by_row.items()}
    return widen(data), *by_row.values()


def widen(data: Any) -> Any:
    """``data`` with its numbers in 64 bits."""
    if isinstance(data, pd.DataFrame):
        wide = data.copy(deep=False)
        for position, (_, column) in enumerate(data.items()):
            if (values := _widen_column(column)) is not column:
                wide.isetitem(position, values)
        return wide
    if isinstance(data, pd.Series):
        return _widen_column(data)
    if type(data) is np.ndarray:
        return _widen_array(data)
    if is_into_dataframe(data):
        frame = nw.from_native(data, eager_only=True)
        return frame.with_columns(map(_widen_narwhals, frame.iter_columns())).to_native()
    if is_into_series(data):
        return _widen_narwhals(nw.from_native(data, series_only=True)).to_native()
    if type(data) is list and _holds_numbers(data):
        return np.array(data)
    if type(data) in (list, tuple):
        return type(data)(map(widen, data))
    return {key: widen(value) for key, value in data.items()} if type(data) is dict else data


@contextmanager
def naming_bad_columns(data: Any) -> Iterator[None]:
    """Add to an error any columns of ``data`` that are infinite, missing or misread as text."""
    try:
        yield
    except (ValueError, TypeError, RuntimeError) as error:
        faults = sorted(_faults(data, "data"), key=lambda fault: "missing (NaN)" in fault)
        if not faults:
            raise
        raise ValueError(f"{' '.join(faults[:_MOST_NAMED])}\nThat may be why: {error}") from error


def _parts(data: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        return ((f"{name}[{key!r}]" if name else key, value) for key, value in data.items())
    items = data if isinstance(data, tuple | list) else ()
    return ((f"{name}[{position}]", value) for position, value in enumerate(items))


def _labelled(data: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(data, pd.Series | pd.DataFrame):
        yield name, data
    for label, part in _parts(data, name):
        yield from _labelled(part, label)


def _faults(data: Any, name: str) -> Iterator[str]:
    if is_into_dataframe(data):
        table = DataTable(data)
        for column in dict.fromkeys(table.names):
            yield from _faults(table.column(column), column)
    elif is_into_series(data) or (isinstance(data, np.ndarray) and data.ndim == 1):
        name = getattr(data, "name", None) or name
        try:
            as_vector(data, name)
        except ValueError as error:
            if "numbers." not in str(error):  # words and dates are the user's business
                yield str(error)
        else:
            if np.asarray(data).dtype.kind in "OU":
                yield f"{name!r} holds numbers as text. Convert it to float."
    for label, part in _parts(data, name):
        yield from _faults(part, label)


def _holds_numbers(items: list[Any]) -> bool:
    if items and all(type(item) is list and len(item) == len(items[0]) for item in items):
        return all(map(_holds_numbers, items))
    return bool(items) and all(isinstance(item, int | float | np.number) for item in items)


def _widen_array(array: Any) -> Any:
    if array.dtype == object and pd.api.types.infer_dtype(array.ravel()) in _NUMBERS:
        return np.where(pd.isna(array), np.nan, array).astype(np.float64)
    if array.dtype.kind not in "iuf" or array.dtype.itemsize >= 8:
        return array
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64)


def _widen_column(column: pd.Series) -> pd.Series:
    values = column.to_numpy()  # plain numbers from a nullable or categorical column
    wide = _widen_array(values)
    if wide.dtype.kind not in "biuf" or wide.dtype == column.dtype:
        return column
    return pd.Series(wide, column.index, name=column.name)


def _widen_narwhals(column: Any) -> Any:
    if column.dtype.is_integer() and column.dtype != nw.UInt64:
        return column.cast(nw.Int64)
    return (
        column.cast(nw.Float64)
        if column.dtype.is_numeric() and not column.dtype.is_integer()
        else column
    )


def _blank_rows(data: Any) -> Any:
    if not is_into_dataframe(data) or data.shape[1] < 2:  # alone, a NaN may be a code
        return np.zeros(0, dtype=bool)
    if isinstance(data, pd.DataFrame):
        return data.isna().all(axis=1).to_numpy()
    table = DataTable(data)
    return np.all([table.column(name).isna() for name in table.names], axis=0)


def _without(values: Any, blank: Any) -> Any:
    if is_column_list(values):
        return [_without(column, blank) for column in values]
    if values is None or len(values) != len(blank):
        return values
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.loc[~blank]
    return (np.asarray(values) if isinstance(values, list) else values)[np.flatnonzero(~blank)]
