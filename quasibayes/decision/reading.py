"""Reading a user's distribution or draws as `Marginals`, and labelling what comes back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from quasibayes.core.typing import Array
from quasibayes.decision.fitted import Fitted
from quasibayes.decision.marginals import Atoms, Continuous, Marginals, positional
from quasibayes.empirical.distributions.base import Distribution

_MAX_ATOMS = 10**7

Labeller = Callable[[Array], Any]


def read_distribution(source: Any) -> tuple[Marginals, Labeller]:
    """The marginals of ``source``, and a function that gives one value each the source's shape."""
    if not hasattr(source, "__len__"):  # a result; a data frame may have columns of these names
        source = getattr(source, "marginals", getattr(source, "draws", source))
    if isinstance(source, Marginals):
        index = getattr(source, "index", None)
        return source, lambda values: values if index is None else pd.Series(values, index)
    if isinstance(source, Distribution):
        return Fitted(source), _shaped(source.shape)
    if isinstance(source, type(stats.multivariate_normal())):
        source = stats.norm(source.mean, np.sqrt(np.diag(source.cov)))
    if isinstance(getattr(source, "dist", None), stats.rv_continuous | stats.rv_discrete):
        return _read_scipy(source)
    if not hasattr(source, "__len__"):
        raise TypeError(
            f"Cannot read a distribution from {source!r}. Pass a frozen scipy.stats distribution "
            "such as stats.norm(0, 1), an array or data frame of draws, or a fitted result."
        )
    return _read_draws(source)


def _shaped(shape: tuple[int, ...]) -> Labeller:
    return lambda values: values.reshape(shape) if shape else values.item()


def _read_scipy(frozen: Any) -> tuple[Marginals, Labeller]:
    family = frozen.dist
    arrays = positional(family, frozen.args, frozen.kwds)
    parameters, label = tuple(array.ravel() for array in arrays), _shaped(arrays[0].shape)
    if np.isnan(family.support(*parameters)).any():
        raise ValueError(
            f"The {family.name} distribution has invalid parameters: {frozen.args or frozen.kwds}."
        )
    if isinstance(family, stats.rv_continuous):
        return Continuous(family, parameters), label
    low, high = family.ppf(1e-15, *parameters), family.ppf(1 - 1e-15, *parameters)
    count = (high - low).max() + 1
    if not count * len(low) <= _MAX_ATOMS:
        raise ValueError(
            f"The {family.name} distribution spreads over more than {_MAX_ATOMS:,} points. "
            "Pass draws from it."
        )
    points = low[:, None] + np.arange(count)
    return Atoms(points, family.pmf(points, *(p[:, None] for p in parameters))), label


def _read_draws(source: Any) -> tuple[Marginals, Labeller]:
    draws = np.asarray(source, dtype=float)
    if draws.ndim not in (1, 2) or not draws.size:
        raise ValueError(
            f"Draws have shape {draws.shape}. Pass at least one draw: a vector, or a table with "
            "a row for each draw and a column for each parameter."
        )
    points = np.sort(np.atleast_2d(draws.T), axis=1)
    columns = getattr(source, "columns", None)
    if len(bad := np.flatnonzero(~np.isfinite(points).all(axis=1))):
        name = int(bad[0]) if columns is None else columns[bad[0]]
        raise ValueError(f"Draws in column {name!r} are missing or infinite. Drop those rows.")
    atoms = Atoms(points, np.broadcast_to(1 / len(draws), points.shape))
    if columns is None:
        return atoms, _shaped(draws.shape[1:])
    return atoms, lambda values: pd.Series(values, columns)
