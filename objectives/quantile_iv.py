"""Instrumental-variable quantile regression."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

import quasibayes as qb
from objectives.support.linear import LinearModel, check_tau
from objectives.support.screening import BlockCache, SignScreen, row_blocks, weighted_cross_product
from objectives.support.smoothing import bandwidth, kernel_densities, smoothed_estimate
from quasibayes.core.box import Bounds
from quasibayes.core.typing import Array
from quasibayes.inference.curvature import Curvature
from quasibayes.inference.weighting import inverse_root

_BATCH_VALUES = 1 << 21  # block sums held at once


class QuantileIV(LinearModel, qb.MomentObjective):
    """Quantile IV: the moments E[(tau - 1{y < x'theta}) z] = 0.

    Parameters
    ----------
    y : array-like, shape (N,)
    x : array-like, shape (N, k)
        All regressors, with a column of ones for an intercept.
    z : array-like, shape (N, m), optional
        All instruments, the exogenous regressors included. By default ``x``, which gives plain
        quantile regression.
    tau : float
        The quantile, between 0 and 1.
    weighting : {"cue", "fixed", "two-step", "iterated", "identity"} or array-like
        "fixed" is inv(tau (1 - tau) Z'Z / N); the rest are as in
        :class:`~quasibayes.MomentObjective`.
    weights, clusters, lags, centered
        As in :class:`~quasibayes.SamplingScheme`.
    bounds : mapping of name to (low, high), optional
        The parameter space.
    """

    smooth = False
    weightings = (*qb.MomentObjective.weightings, "fixed")

    def __init__(
        self,
        y: Any,
        x: Any,
        z: Any = None,
        tau: float = 0.5,
        weighting: Any = "cue",
        *,
        weights: Any = None,
        clusters: Any = None,
        lags: int | None = None,
        centered: bool = True,
        bounds: Bounds | None = None,
    ) -> None:
        self.tau: float = check_tau(tau)
        scheme = self._read(y, x, z, weights, clusters, lags=lags, centered=centered)
        super().__init__(self.design.x_names, self.design.z_names, scheme, weighting, bounds=bounds)
        self.efficient |= self.weighting == "fixed" and scheme.pooling is None
        self._z: Array = scheme.weigh(self.design.z)
        k, m = len(self.names), len(self.moment_names)
        work = self.nobs * (k + m * (m + 3) / 2)
        if scheme.pooling is not None:
            work += 5 * m * (scheme.pooling.shape[0] * m + scheme.pooling.nnz)
        self.cost = min(1 + work / 20_000, 100.0)

    def contributions(self, theta: Array) -> Array:
        """(tau - 1{y < x'theta}) z for each observation."""
        return (self.tau - (self.design.y < self.design.x @ theta))[:, None] * self.design.z

    def mean_moments(self, thetas: Array) -> Array:
        """The mean moments g for each row of ``thetas``."""
        return self._centre_moments - self._screen.sums(thetas, self._instruments) / self.nobs

    def moments_and_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S for each row of ``thetas``."""
        if self.scheme.pooling is not None:
            return self._dependent_moments(thetas)
        # (tau - 1{below})^2 = tau^2 + (1 - 2 tau) 1{below}: S too moves only with the signs.
        products = self._centre_products[None]
        if self.tau == 0.5:
            means = self.mean_moments(thetas)
        else:
            features, columns = self._products
            changes = self._screen.sums(thetas, features) / self.nobs
            means = self._centre_moments - changes[:, : len(columns)]
            products = products + ((1 - 2 * self.tau) * changes)[:, columns]
        covariances = self.scheme.from_products(products, means)
        return means, np.broadcast_to(covariances, (len(thetas), *covariances.shape[1:]))

    def jacobian(self, theta: Array) -> Array:
        """Powell's kernel estimate of G, with a normal kernel and Silverman's bandwidth."""
        residuals = self.design.y - self.design.x @ theta
        densities = kernel_densities(residuals, bandwidth(residuals))
        return -weighted_cross_product(self._z, densities, self.design.x) / self.nobs

    def influence(self, theta: Array) -> Array:
        """The matrix A with estimate - truth = A g to first order, of shape (k, m)."""
        root = self.weight_root(theta)
        slopes = root.T @ self.jacobian(theta)
        sizes = np.linalg.norm(slopes, axis=0)
        return -np.linalg.pinv(slopes / sizes) @ root.T / sizes[:, None]

    def initial_root(self) -> Array:
        """A root of the "fixed" weights, inv(tau (1 - tau) Z'Z / N)."""
        return self._fixed_weights

    def estimate_with(self, root: Array, previous: Array | None) -> tuple[Array, float]:
        """The minimiser of the smoothed moments, which unlike that of the steps is unique."""
        return smoothed_estimate(self.design.y, self.design.x, self._z, self.tau, root)[0], 0.1

    def pilot(self) -> tuple[Array, Array]:
        """The smoothed estimate, with its covariance for independent rows."""
        theta, root = self._pilot
        misfit = self.nobs * np.square(self._centre_moments @ self._fixed_weights).sum()
        if len(self.moment_names) > len(theta) and misfit > 10 + 2 * len(self.moment_names):
            # Where the moments cannot all hold, the weights decide the estimate.
            theta = self.estimate_with(self.weight_root(theta), None)[0]
        return theta, root @ root.T

    def describe(self, estimate: qb.ExtremumResult) -> qb.Summary:
        """The quantile, the variables and the weighting."""
        kind = "quantile IV" if self.design.z is not self.design.x else "quantile regression"
        facts = {**self._design_facts(), **super().describe(estimate).facts}
        return qb.Summary(f"{kind}, tau = {self.tau:g}", facts, [], self._tie_notes(estimate.theta))

    def _tie_notes(self, theta: Array) -> list[str]:
        """A warning if the rows nearest the fitted quantile sit on mass points of the outcome."""
        y = self.design.y
        distances = np.abs(y - self.design.x @ theta)
        near = y[distances <= np.quantile(distances, 0.1)]
        values, counts = np.unique(y, return_counts=True)
        common = values[counts > max(0.05 * self.nobs, 5)]
        if np.isin(near, common).mean() < 0.5:
            return []
        return [
            f"The outcome has heavy ties at this quantile ({len(values):,} distinct values). "
            "Quantile moments assume a continuous outcome: estimates may fall between its values, "
            "and intervals may miss."
        ]

    @cached_property
    def _fixed_weights(self) -> Array:
        covariance = self.tau * (1 - self.tau) * (self._z.T @ self._z) / self.nobs
        return inverse_root(covariance, self.moment_names)

    @cached_property
    def _pilot(self) -> tuple[Array, Array]:
        """The smoothed estimate, and a root of its covariance for independent rows."""
        root = self._fixed_weights
        theta, jacobian = smoothed_estimate(self.design.y, self.design.x, self._z, self.tau, root)
        units = np.diag(1 / np.linalg.norm(root.T @ jacobian, axis=0))
        curvature = Curvature.from_moments(units, jacobian @ units, root, np.eye(len(root)))
        return theta, curvature.root / np.sqrt(self.nobs)

    @cached_property
    def _screen(self) -> SignScreen:
        return SignScreen(self.design.y, self.design.x, *self._pilot)

    @cached_property
    def _centre_moments(self) -> Array:
        return (self.tau - self._screen.below) @ self._z / self.nobs

    @cached_property
    def _centre_products(self) -> Array:
        squares = np.square(self.tau - self._screen.below)
        return weighted_cross_product(self._z, squares, self._z) / self.nobs

    @cached_property
    def _instruments(self) -> BlockCache:
        return self._screen.by_block(self._z.__getitem__)

    @cached_property
    def _products(self) -> tuple[BlockCache, Array]:
        """Each row's z and z z', and the feature that holds each entry of z z'."""
        sizes = (np.abs(self._z[rows]) for rows in row_blocks(self.nobs))
        overlap = sum(block.T @ block for block in sizes)
        m = len(self.moment_names)
        # A product with the intercept, or a dummy's square, is a column of z already.
        known = np.full((m, m), -1)
        for j, column in enumerate(self._z.T):
            if (column == 1).all():
                known[j] = known[:, j] = np.arange(m)
            elif ((column == 0) | (column == 1)).all():
                known[j, j] = j
        left, right = np.nonzero(np.triu(overlap) * (known < 0))
        # Exclusive dummies have a zero product: one feature serves all such pairs.
        apart = np.argwhere(np.equal(overlap, 0))[:1]
        left, right = np.append(left, apart[:, 0]), np.append(right, apart[:, 1])
        columns = np.where(known < 0, m + len(left) - 1, known)
        columns[left, right] = columns[right, left] = m + np.arange(len(left))
        return self._screen.by_block(partial(_with_products, self._z, left, right)), columns

    def _dependent_moments(self, thetas: Array) -> tuple[Array, Array]:
        centre, pooled = self._pooled
        means, covariances = [], []
        for rows in row_blocks(len(thetas), max(1, _BATCH_VALUES // max(centre.size, self.nobs))):
            flips = self._screen.flips(thetas[rows])
            means.append(self._centre_moments - flips @ self._z / self.nobs)
            blocks = centre - (flips @ pooled).toarray().reshape(-1, *centre.shape)
            covariances.append(self.scheme.from_blocks(blocks, means[-1]))
        return np.concatenate(means), np.concatenate(covariances)

    @cached_property
    def _pooled(self) -> tuple[Array, sparse.csr_array]:
        """The block sums at the centre, and each row's share in them, of shape (N, blocks x m)."""
        pooling, m = self.scheme.pooling.tocoo(), len(self.moment_names)
        values = pooling.data[:, None] * self._z[pooling.col]
        places = np.repeat(pooling.col, m), (m * pooling.row[:, None] + np.arange(m)).ravel()
        shares = sparse.csr_array((values.ravel(), places), shape=(self.nobs, pooling.shape[0] * m))
        return ((self.tau - self._screen.below) @ shares).reshape(-1, m), shares


def _with_products(z: Array, left: Array, right: Array, rows: Array) -> Array:
    block = np.ascontiguousarray(z[rows].T)
    return np.vstack([block, block[left] * block[right]]).T
