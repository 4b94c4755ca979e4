"""Data of any form that a user's own function will read: tidied, but otherwise left as it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series
from numpy.lib.recfunctions import structured_to_unstructured

from .arrays import as_vector
from .columns import NotNumericError
from .containers import DataTable, check_alignment
from .rows import look_up

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean"}
_MOST_NAMED = 3


def read_object(data: Any, **by_row: Any) -> tuple[Any, ...]:
    """Tidy ``data`` for a user's function, with the options that have a value for each row.

    Numbers become int64 or float64, so that arithmetic neither overflows nor rounds; lists of
    numbers become arrays; and rows that are blank in a frame, or have a masked value, are dropped.
    Tuples, lists and dicts are searched.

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
    parts = [*_leaves(data, "data"), *_leaves(by_row, "")]
    labelled = [(name, part) for name, part in parts if isinstance(part, pd.Series | pd.DataFrame)]
    for rows in {len(values) for _, values in labelled}:
        check_alignment({name: (values, rows) for name, values in labelled if len(values) == rows})
    masks = {name: _masked_rows(part) for name, part in parts if np.ma.isMaskedArray(part)}
    flags = {n: rows for n, rows in ({"data": _blank_rows(data)} | masks).items() if rows.any()}
    if flags:
        check_alignment({name: (rows, len(rows)) for name, rows in flags.items()})
        unwanted = np.any(list(flags.values()), axis=0)
        data, by_row = _without(data, unwanted), _without(by_row, unwanted)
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
    if np.ma.isMaskedArray(data) and not _masked_rows(data).any():
        return _widen_array(data.data)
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
        # Missing values come last: they are common in columns that the function never reads.
        found = (fault for lenient in (True, False) for fault in _faults(data, "data", lenient))
        faults = list(dict.fromkeys(found))
        if not faults:
            raise
        raise ValueError(f"{' '.join(faults[:_MOST_NAMED])}\nThat may be why: {error}") from error


def _parts(data: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict):
        return ((f"{name}[{key!r}]" if name else key, value) for key, value in data.items())
    items = data if isinstance(data, tuple | list) else ()
    return ((f"{name}[{position}]", value) for position, value in enumerate(items))


def _leaves(data: Any, name: str) -> Iterator[tuple[str, Any]]:
    if hasattr(data, "shape") and data.shape:
        yield name, data
    for label, part in _parts(data, name):
        yield from _leaves(part, label)


def _faults(data: Any, name: str, allow_missing: bool) -> Iterator[str]:
    if is_into_dataframe(data):
        table = DataTable(data)
        for column in dict.fromkeys(table.names):
            yield from _faults(table.column(column), column, allow_missing)
    elif is_into_series(data) or (isinstance(data, np.ndarray) and data.ndim == 1):
        name = getattr(data, "name", None) or name
        try:
            as_vector(data, name, allow_missing=allow_missing)
        except NotNumericError:
            pass  # the user's function may want words or dates
        except ValueError as error:
            yield str(error)
        else:
            if np.asarray(data).dtype.kind in "OU":
                yield f"{name!r} holds numbers as text. Convert it to float."
    for label, part in _parts(data, name):
        yield from _faults(part, label, allow_missing)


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


def _masked_rows(array: Any) -> Any:
    mask = np.atleast_1d(np.ma.getmaskarray(array))
    mask = structured_to_unstructured(mask) if mask.dtype.names else mask
    return mask.any(axis=tuple(range(1, mask.ndim)))


def _without(values: Any, unwanted: Any) -> Any:
    """Drop the flagged rows from every part of ``values`` that has one value per row."""
    if isinstance(values, range) and len(values) == len(unwanted):
        values = np.array(values)
    if type(values) is dict:
        return {key: _without(value, unwanted) for key, value in values.items()}
    if type(values) in (list, tuple):
        if len(values) == len(unwanted):
            return type(values)(compress(values, ~unwanted))
        return type(values)(_without(value, unwanted) for value in values)
    if getattr(values, "shape", ())[:1] != unwanted.shape:
        return values
    if isinstance(values, pd.Series | pd.DataFrame):
        return values.loc[~unwanted]
    return values[np.flatnonzero(~unwanted)]
