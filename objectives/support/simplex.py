"""Exact quantile regression, by simplex steps on the rows that lie near a first guess."""

import numpy as np

from quasibayes.modelling import Array


class QuantileSolver:
    """Minimises the weighted check loss for any outcome and quantile on fixed regressors.

    Rows far from the guess keep their sign, so they add only a constant to the gradient. The
    signs are checked afterwards, and more rows are taken in until they hold: any guess gives the
    exact answer, and a good one gives it quickly.

    Parameters
    ----------
    x : ndarray, shape (N, k)
    weights : ndarray, shape (N,)
    """

    def __init__(self, x: Array, weights: Array) -> None:
        self._used = weights > 0
        self._weights = weights[self._used]
        x = x[self._used] * self._weights[:, None]
        self._triangle = np.asarray(np.linalg.qr(x, mode="r"))
        self._x = x @ np.linalg.inv(self._triangle)  # orthonormal, whatever the units
        self._leverage = np.sqrt(np.einsum("ij,ij->i", self._x, self._x)).clip(min=1e-150)
        # A fixed, tiny shift of the outcome parts ties, on which simplex steps could cycle.
        self._jitter = 1e-9 * np.random.default_rng(0).uniform(-1, 1, len(x))

    def solve(self, y: Array, tau: float, guess: Array) -> Array:
        """The coefficients of the ``tau`` quantile of ``y``."""
        x, (nobs, k) = self._x, self._x.shape
        exact = y[self._used] * self._weights - x @ (self._triangle @ guess)
        residuals = exact + self._jitter * np.abs(exact).mean()
        keys, count = np.abs(residuals) / self._leverage, int(3 * np.sqrt(nobs * k)) + 10 * k
        while True:
            near = np.argpartition(keys, count)[:count] if count < nobs else np.arange(nobs)
            signs = tau - (residuals < 0)
            signs[near] = 0
            basis = _descend(x[near], residuals[near], tau, signs @ x)
            if basis is not None:
                rows = near[basis]
                after = residuals - x @ np.linalg.solve(x[rows], residuals[rows])
                if (after * signs >= 0).all():
                    change = np.linalg.solve(x[rows], exact[rows])
                    return guess + np.linalg.solve(self._triangle, change)
            if count >= nobs:
                raise ValueError(
                    "The quantile regression has no unique solution: the regressors or fitted "
                    "instruments are collinear on the rows with positive weight. Remove one."
                )
            count *= 4


def _pivots(x: Array) -> Array | None:
    """The k rows that a pivoted QR would choose; None if they are collinear.

    SciPy's QR wakes a second pool of BLAS threads, which then slows NumPy's by a quarter.
    """
    rows, least = [], 1e-24 * np.einsum("ij,ij->i", x, x).max()
    for _ in range(x.shape[1]):
        lengths = np.einsum("ij,ij->i", x, x)
        rows.append(best := lengths.argmax())
        if not lengths[best] > least:
            return None
        x = x - np.outer(x @ x[best], x[best] / lengths[best])
    return np.array(rows)


def _descend(x: Array, y: Array, tau: float, pull: Array) -> Array | None:
    """The k rows that the solution fits exactly; None if these rows cannot hold it.

    ``pull`` is the sum of (tau - 1{below}) x over all other rows.
    """
    k, sizes = x.shape[1], np.abs(y)
    closeness = 1 / (sizes + 1e-3 * sizes.mean() + 1e-100)
    basis = _pivots(x * closeness[:, None])
    if basis is None:
        return None
    for _ in range(200 * k + 1000):
        edges = np.linalg.inv(x[basis])
        residuals = y - x @ (edges @ y[basis])
        signs = tau - (residuals < 0)
        signs[basis] = 0
        gains = (signs @ x + pull) @ edges
        # The loss's slope on releasing each basic row downwards, and then upwards.
        slopes = np.concatenate([1 - tau - gains, tau + gains])
        best = slopes.argmin()
        if slopes[best] > -1e-9:
            return basis
        speeds = x @ edges[:, best % k] * (1 if best < k else -1)
        speeds[basis] = 0
        crossing = np.flatnonzero((speeds * signs > 0) & (np.abs(speeds) > 1e-10))
        crossing = crossing[np.argsort(residuals[crossing] / speeds[crossing])]
        last = np.searchsorted(np.abs(speeds[crossing]).cumsum(), -slopes[best])
        if last == len(crossing):
            return None
        basis[best % k] = crossing[last]
    return None
