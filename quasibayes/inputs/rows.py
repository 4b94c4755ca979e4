"""Which rows are complete, and the optional columns (weights, clusters) that travel with them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.core.typing import Array

from .arrays import as_vector
from .columns import check_spelling, read_labels
from .containers import to_series


def given(options: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in (options or {}).items() if value is not None}


def label_codes(values: Any, name: str) -> Array:
    """Number a column of group labels from zero, with -1 where a label is missing.

    Labels that differ only in case, and Stata's "." for a missing one, are errors.
    """
    labels = read_labels(to_series(values, name))
    if labels.categories.inferred_type == "string":
        if "." in labels.categories:
            raise ValueError(
                f"{name!r} holds '.', Stata's missing value; read the file with na_values='.'."
            )
        check_spelling(labels.categories, name, "pass integer codes")
    return labels.codes


class Extras:
    """Optional numeric and label columns, read before it is known which rows stay."""

    def __init__(
        self, numeric: Mapping[str, Any], labels: Mapping[str, Any], allow_inf: Collection[str]
    ) -> None:
        self._numbers = {
            name: as_vector(values, name, allow_inf=name in allow_inf, allow_missing=True)
            for name, values in numeric.items()
        }
        self._codes = {name: label_codes(values, name) for name, values in labels.items()}

    def missing(self) -> dict[str, Array]:
        """Flag each column's missing rows."""
        numbers = {name: np.isnan(values) for name, values in self._numbers.items()}
        return numbers | {name: codes < 0 for name, codes in self._codes.items()}

    def take(self, keep: Array | slice) -> dict[str, Array]:
        """Return the kept rows, with the labels that remain numbered from zero."""
        numbers = {name: values[keep] for name, values in self._numbers.items()}
        return numbers | {
            name: pd.factorize(codes[keep], sort=True)[0] for name, codes in self._codes.items()
        }


def complete_rows(missing: Collection[tuple[str, Array]]) -> Array | slice:
    """Select the rows that no named column flags; a full slice, which copies nothing, if all."""
    counts = {name: np.count_nonzero(flags) for name, flags in missing if flags.any()}
    if not counts:
        return slice(None)
    keep = ~np.logical_or.reduce([flags for _, flags in missing])
    if not keep.any():
        worst = sorted(counts, key=counts.__getitem__, reverse=True)[:5]
        raise ValueError(
            f"No rows are left: each of the {len(keep):,} has a missing value ("
            + ", ".join(f"{name!r} in {counts[name]:,}" for name in worst)
            + "). Leave out or fill the emptiest columns."
        )
    return keep
