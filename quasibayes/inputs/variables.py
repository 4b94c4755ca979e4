"""The columns and the caller's objects that a formula's factors refer to."""

import builtins
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from narwhals.dependencies import is_into_series

from quasibayes.core.typing import Array

from .arrays import check_indexes
from .columns import check_values, read_labels, read_numbers, read_variable
from .containers import DataTable, to_series
from .parsing import Reads


class Variables:
    """Each factor's columns, read once and in full.

    A name is a column of the table, else one of the caller's objects, else a built-in transform.
    """

    def __init__(
        self, table: DataTable, reads: Mapping[str, Reads], context: Mapping[str, Any]
    ) -> None:
        self.index = table.index
        self.reads = reads
        self.objects: dict[str, Any] = {}
        self.declared: set[str] = set()  # columns stored as categories
        self._columns: dict[tuple[str, bool], pd.Series] = {}
        for expression, factor in reads.items():
            for name in factor.functions:
                if callable(context.get(name)):
                    self.objects[name] = context[name]
            for name, as_label in _uses(factor):
                if (name, as_label) not in self._columns:
                    self._resolve(name, as_label, table, context, alone=name == expression)

    def _resolve(
        self, name: str, as_label: bool, table: DataTable, context: Mapping[str, Any], alone: bool
    ) -> None:
        if name in table:
            column = table.column(name)
        elif _is_column(context.get(name), len(self.index)):
            column = to_series(context[name], name)
            check_indexes(**{"the data": pd.DataFrame(index=self.index), name: context[name]})
        elif not alone and name in context:
            self.objects[name] = context[name]
            return
        elif not alone and (name in TRANSFORMS or hasattr(builtins, name)):
            return
        else:
            raise table.unknown_column(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            self.declared.add(name)
        if column.dtype.kind == "O" and as_label:
            column = pd.Series(read_labels(column))
        elif not as_label:
            column = read_variable(column, name)
        if column.dtype.kind == "f":
            values = read_numbers(column, name) if as_label else column.to_numpy()
            check_values(values, name, self.index, allow_inf=False, allow_missing=True)
        self._columns[name, as_label] = column

    def missing(self) -> list[tuple[str, Array]]:
        """Flag the missing rows of each column that has any and that no term fills itself."""
        needed = {use for f in self.reads.values() if not f.handles_missing for use in _uses(f)}
        flags = ((use[0], pd.isna(c.array)) for use, c in self._columns.items() if use in needed)
        return [(name, flagged) for name, flagged in flags if flagged.any()]

    def column(self, name: str) -> pd.Series:
        """Return all rows of a column that stands alone in the formula."""
        return self._columns[name, False]

    def of_factor(self, expression: str, keep: Array | slice) -> dict[str, pd.Series]:
        """Return the kept rows of a factor's columns, numbers as float64 so that none overflows."""
        factor, columns = self.reads[expression], {}
        for name, as_label in _uses(factor):
            if (name, as_label) not in self._columns:
                continue
            values = self._columns[name, as_label].array[keep]
            if isinstance(values, pd.Categorical) and name not in self.declared:
                values = np.asarray(values)  # text stays text for the user's expression
            elif values.dtype.kind in "biuf" and not as_label:
                values = np.asarray(values, dtype=np.float64)
                if name in factor.flags and np.isin(values, (0, 1)).all():
                    values = values.astype(bool)
            columns[name] = pd.Series(values, name=name)
        return columns


def _uses(factor: Reads) -> list[tuple[str, bool]]:
    return [(name, False) for name in factor.values] + [(name, True) for name in factor.labels]


def _is_column(value: Any, rows: int) -> bool:
    if isinstance(value, np.ndarray):
        return value.shape in ((rows,), (rows, 1))
    return (isinstance(value, list) or is_into_series(value)) and len(value) == rows
