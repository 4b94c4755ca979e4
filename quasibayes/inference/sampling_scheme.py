"""Means and their variances under sampling weights, clusters and serial correlation."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from quasibayes.core.typing import Array
from quasibayes.inputs import as_vector, check_indexes, label_codes


class SamplingScheme:
    """How the rows were sampled, and so how to average them.

    Parameters
    ----------
    nobs : int
        Number of rows, N.
    weights : array-like, optional
        Non-negative sampling weights. Their units do not matter.
    clusters : array-like, optional
        A label for each row. Rows with one label may be correlated.
    lags : int, optional
        Lags of the Bartlett (Newey-West) HAC estimator, for rows in time order.
    centered : bool
        Whether to subtract the mean before taking the variance.

    Attributes
    ----------
    weights : ndarray
        The weights, scaled to a mean of one.
    pooling : sparse matrix or None
        Sums rows into blocks whose cross products give the variance: clusters, or the moving
        windows whose overlap makes Bartlett's kernel. None for independent rows.
    """

    def __init__(
        self,
        nobs: int,
        *,
        weights: Any = None,
        clusters: Any = None,
        lags: int | None = None,
        centered: bool = True,
    ) -> None:
        if clusters is not None and lags is not None:
            raise ValueError(
                "clusters and lags were both given; choose one (clusters allow any serial "
                "correlation within a cluster)."
            )
        if not isinstance(centered, bool | np.bool_):
            raise TypeError(f"centered is {centered!r}; pass True or False.")
        check_indexes(weights=weights, clusters=clusters)
        self.nobs, self.lags, self.centered = nobs, lags, bool(centered)
        self.weighted = weights is not None
        self.weights = _read_weights(weights, nobs) if self.weighted else np.ones(nobs)
        self.pooling: Any = None
        self.cluster_count: int | None = None
        if clusters is not None:
            self.pooling = _cluster_sums(clusters, nobs)
            self.cluster_count = self.pooling.shape[0]
        elif lags is not None:
            self.pooling = _window_sums(lags, nobs)

    @property
    def simple(self) -> bool:
        """Whether rows are independent and equally weighted."""
        return self.pooling is None and not self.weighted

    def mean(self, rows: Array) -> Array:
        """Weighted mean of ``rows``, of shape (N,), (N, m) or (batch, N, m)."""
        return self.weights @ rows / self.nobs

    def weigh(self, rows: Array) -> Array:
        """Multiply ``rows``, of shape (..., N, m), by their weights."""
        return rows * self.weights[:, None] if self.weighted else rows

    def covariance(self, rows: Array, mean: Array | None = None) -> Array:
        """Variance of sqrt(N) times the mean of ``rows``, of shape (..., N, m)."""
        mean = self.mean(rows) if mean is None else mean
        rows = self.weigh(rows)
        if self.pooling is None:
            return self.from_products(rows.mT @ rows / self.nobs, mean)
        by_row = np.moveaxis(rows, -2, 0)
        blocks = (self.pooling @ by_row.reshape(self.nobs, -1)).reshape(-1, *by_row.shape[1:])
        return self.from_blocks(np.moveaxis(blocks, 0, -2), mean)

    def from_products(self, products: Array, mean: Array) -> Array:
        """The variance for independent rows, from the mean cross product of weighted rows."""
        return products - mean[..., :, None] * mean[..., None, :] if self.centered else products

    def from_blocks(self, blocks: Array, mean: Array) -> Array:
        """The variance for dependent rows, from ``pooling`` times the weighted rows."""
        if self.centered:
            blocks = blocks - (self.pooling @ np.ones(self.nobs))[:, None] * mean[..., None, :]
        return blocks.mT @ blocks / self.nobs

    def __str__(self) -> str:
        kind = "robust"
        if self.cluster_count is not None:
            kind = f"{self.cluster_count:,} clusters"
        elif self.lags is not None:
            kind = f"HAC, {self.lags} lags"
        return kind + ", weighted" * self.weighted + ", uncentred" * (not self.centered)

    def __repr__(self) -> str:
        return f"SamplingScheme({self.nobs:,} rows, {self})"


def _check_length(values: Any, nobs: int, name: str) -> None:
    if len(values) != nobs:
        raise ValueError(f"{name} has {len(values):,} values for {nobs:,} rows; give one a row.")


def _read_weights(weights: Any, nobs: int) -> Array:
    values = as_vector(weights, "weights")
    _check_length(values, nobs, "weights")
    if values.min() < 0 or values.max() == 0:
        raise ValueError(
            f"weights range from {values.min():g} to {values.max():g}; they must be "
            "non-negative and not all zero."
        )
    return values / values.mean()


def _cluster_sums(clusters: Any, nobs: int) -> Any:
    codes = label_codes(clusters, "clusters")
    _check_length(codes, nobs, "clusters")
    if codes.min() < 0:
        raise ValueError(f"clusters is missing in row {codes.argmin()}; label or drop that row.")
    codes, labels = pd.factorize(codes)
    if len(labels) < 2:
        raise ValueError("clusters holds one label, so no variance exists; use finer clusters.")
    return sparse.csc_array((np.ones(nobs), (codes, np.arange(nobs))))


def _window_sums(lags: int, nobs: int) -> Any:
    if isinstance(lags, bool) or not isinstance(lags, Integral) or not 0 <= lags < nobs:
        raise ValueError(f"lags is {lags!r}; pass a whole number from 0 to {nobs - 1}.")
    return sparse.diags_array(
        np.full(lags + 1, (lags + 1) ** -0.5),
        offsets=-np.arange(lags + 1),
        shape=(nobs + lags, nobs),
        format="csc",
    )
