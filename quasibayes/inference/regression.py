"""Cross products and least squares, in memory that does not grow with the rows."""

from collections.abc import Iterator

import numpy as np

from quasibayes.core.typing import Array


def row_blocks(count: int, size: int = 16_384) -> Iterator[slice]:
    """Slices that cover ``count`` rows, so that no temporary is as large as the data."""
    return (slice(first, first + size) for first in range(0, count, size))


def weighted_cross_product(left: Array, weights: Array, right: Array) -> Array:
    """``left.T @ diag(weights) @ right``."""
    return sum(  # type: ignore[return-value]
        (left[rows].T * weights[rows]) @ right[rows] for rows in row_blocks(len(weights))
    )


def regress(outcomes: Array, regressors: Array, weights: Array) -> Array:
    """Weighted least-squares coefficients, a column for each outcome, whatever the units."""
    gram = weighted_cross_product(regressors, weights, regressors)
    sizes = np.sqrt(np.diag(gram))[:, None]
    cross = weighted_cross_product(regressors, weights, outcomes) / sizes
    return np.linalg.solve(gram / sizes / sizes.T, cross) / sizes
