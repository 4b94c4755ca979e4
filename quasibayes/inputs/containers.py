"""Any column or table as pandas Series, without copying numbers and without pyarrow."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping, Set
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_into_series

from quasibayes.core.typing import Array


def is_table(values: Any) -> bool:
    """Tell whether ``values`` holds named columns."""
    if isinstance(values, np.ndarray):
        return values.dtype.names is not None
    return isinstance(values, pd.DataFrame | Mapping) or is_into_dataframe(values)


def tidy(text: object) -> str:
    """Strip padding, and spell accented letters in one way."""
    return unicodedata.normalize("NFC", str(text)).strip()


def listing(names: Iterable[Any], most: int = 6) -> str:
    """Quote the first few names for a message, and count the others."""
    quoted = [repr(name) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + more


def is_column_list(values: Any) -> bool:
    """Tell a short list or tuple of long columns from a list of values or of rows."""
    return (
        isinstance(values, list | tuple)
        and len(values) > 0
        and all(np.ndim(each) > 0 and len(each) > len(values) for each in values)
    )


def row_index(*inputs: Any, rows: int) -> pd.Index:
    """Return the index of the first pandas object among ``inputs``, or else row numbers."""
    labelled = (each.index for each in inputs if isinstance(each, pd.Series | pd.DataFrame))
    return next(labelled, pd.RangeIndex(rows))


def to_array(values: Any, name: str) -> Array:
    """Convert a list or an array to an array of at least one dimension; masked cells are NaN."""
    if values is None or isinstance(values, str | Set):
        raise TypeError(f"{name} must be an array, a list or a column of values, not {values!r}.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(np.ma.getmaskarray(values), np.nan, values.astype(object).data)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length; make them equal.") from error
    if array.dtype.kind in "US":  # NumPy would turn the NaN in ["a", nan] into a word
        array = np.asarray(values, dtype=object)
    if array.ndim == 0 and not np.isscalar(array[()]):
        raise TypeError(f"{name} must be an array, a list or a column, not a {type(values)}.")
    return np.atleast_1d(array)


def to_series(values: Any, name: str) -> pd.Series:
    """Convert one column, in whatever container, to a pandas Series."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values, copy=False)
    if is_into_series(values):
        return _from_narwhals(nw.from_native(values, series_only=True))
    if is_table(values):
        table = DataTable(values, name)
        if len(table.names) != 1:
            raise ValueError(f"{name} must be one column, but it has {len(table.names)}.")
        return table.column(table.names[0])
    array = to_array(values, name)
    if array.ndim > 2 or (array.ndim == 2 and 1 not in array.shape):
        raise ValueError(f"{name} must be one column, but it has shape {array.shape}.")
    return pd.Series(array.reshape(-1), copy=False)


def _from_narwhals(series: nw.Series) -> pd.Series:
    if isinstance(series.dtype, nw.Enum):
        levels = list(series.dtype.categories)
        return pd.Series(pd.Categorical(series.to_list(), categories=levels), name=series.name)
    if series.dtype == nw.Categorical:
        return pd.Series(pd.Categorical(series.to_list()), name=series.name)
    if series.dtype.is_integer() and series.null_count():  # floats would merge long identifiers
        return pd.Series(pd.array(series.to_list()), name=series.name)
    return pd.Series(series.to_numpy(), name=series.name, copy=False)


class DataTable:
    """A pandas or polars frame, or a mapping of columns, read one column at a time."""

    def __init__(self, data: Any, name: str = "data") -> None:
        if not is_table(data):
            raise TypeError(
                f"{name} must be a pandas or polars DataFrame or a mapping of columns, not a "
                f"{type(data).__name__}. Read a file first, and call collect() on a lazy frame."
            )
        self._name = name
        if isinstance(data, np.ndarray):
            data = {field: data[field] for field in data.dtype.names or ()}
        if isinstance(data, Mapping):
            columns = {str(key): to_series(value, str(key)) for key, value in data.items()}
            originals = dict(zip(columns, data.values(), strict=True))
            rows = check_alignment({key: (originals[key], len(columns[key])) for key in columns})
            self._data: Any = columns
            self._keys = list(columns)
            self.index = row_index(*data.values(), rows=rows)
        else:
            self._data = data if isinstance(data, pd.DataFrame) else nw.from_native(data)
            self._keys = list(self._data.columns)
            self.index = row_index(data, rows=len(self._data))
        self.names = [str(key) for key in self._keys]

    def __contains__(self, name: str) -> bool:
        return bool(self._positions(name))

    def _positions(self, name: str) -> list[int]:
        exact = [j for j, each in enumerate(self.names) if each == name]
        return exact or [j for j, each in enumerate(self.names) if tidy(each) == tidy(name)]

    def column(self, name: str) -> pd.Series:
        """Return the column of that name."""
        positions = self._positions(name)
        if not positions:
            raise self.unknown_column(name)
        if len(positions) > 1:
            raise ValueError(f"{self._name} has several columns named {name!r}; rename them.")
        column = self._data[self._keys[positions[0]]]
        if isinstance(column, nw.Series):
            column = _from_narwhals(column)
        return column if isinstance(self._data, pd.DataFrame) else _with_index(column, self.index)

    def unknown_column(self, name: str) -> ValueError:
        """Return the error for a name that is not here, with what the user may have meant."""
        return ValueError(f"{self._name} has no column {name!r}. {self._suggestion(name)}")

    def _suggestion(self, name: str) -> str:
        if len(self.names) == 1 and any(mark in self.names[0] for mark in ";\t|,"):
            return f"Its only column is {self.names[0]!r}: read the file with the right sep=."
        if 2 * sum(each.startswith("Unnamed: ") for each in self.names) >= len(self.names) > 1:
            return "Most columns are unnamed: read the file with skiprows= to reach its header."
        folded = {tidy(each).casefold(): each for each in self.names}
        nearest = [folded[key] for key in difflib.get_close_matches(name.casefold(), folded)]
        if nearest:
            return f"The nearest names are {listing(nearest)}."
        return f"Its columns are {listing(self.names)}."


def _with_index(column: pd.Series, index: pd.Index) -> pd.Series:
    return pd.Series(column.array, index=index, name=column.name, copy=False)


def check_alignment(inputs: Mapping[str, tuple[Any, int]]) -> int:
    """Return the common length of ``{name: (values, length)}``; refuse rows that differ."""
    first, rows = next(((name, length) for name, (_, length) in inputs.items()), ("", 0))
    indexes = {}
    for name, (values, length) in inputs.items():
        if length != rows:
            raise ValueError(
                f"{first} has {rows:,} rows but {name} has {length:,}. Their lengths must agree, "
                "with one row per observation."
            )
        if isinstance(values, pd.Series | pd.DataFrame):
            indexes[name] = values.index
    first = next(iter(indexes), "")
    for name, index in indexes.items():
        if not index.equals(indexes[first]):
            raise ValueError(
                f"The indexes of {first} and {name} disagree, so their rows may not be the same "
                "observations. Align them with .loc or reindex, or pass .to_numpy() to match "
                "rows by position."
            )
    return rows
