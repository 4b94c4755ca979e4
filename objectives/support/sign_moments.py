"""The quantile moments (tau - 1{y < x'theta}) z and their covariance, for batches of theta."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

import quasibayes as qb
from objectives.support.screening import BlockCache, SignScreen
from quasibayes.modelling import Array, cached, row_blocks, weighted_cross_product

_BATCH_VALUES = 1 << 21  # block sums held at once


@dataclass(frozen=True, eq=False)
class SignMoments:
    """The moments of the instruments ``z``, already weighted, on the signs of ``screen``."""

    screen: SignScreen
    z: Array
    tau: float
    scheme: qb.SamplingScheme

    def means(self, thetas: Array) -> Array:
        """The mean moments g for each row of ``thetas``."""
        return self._centre - self.screen.sums(thetas, self._instruments) / len(self.z)

    def with_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S for each row of ``thetas``."""
        if self.scheme.pooling is not None:
            return self._dependent(thetas)
        # (tau - 1{below})^2 = tau^2 + (1 - 2 tau) 1{below}: S too moves only with the signs.
        products = self._centre_products[None]
        if self.tau == 0.5:
            means = self.means(thetas)
        else:
            features, columns = self._products
            changes = self.screen.sums(thetas, features) / len(self.z)
            means = self._centre - changes[:, : len(columns)]
            products = products + ((1 - 2 * self.tau) * changes)[:, columns]
        covariances = self.scheme.from_products(products, means)
        return means, np.broadcast_to(covariances, (len(thetas), *covariances.shape[1:]))

    @cached
    def _centre(self) -> Array:
        return (self.tau - self.screen.below) @ self.z / len(self.z)

    @cached
    def _centre_products(self) -> Array:
        squares = np.square(self.tau - self.screen.below)
        return weighted_cross_product(self.z, squares, self.z) / len(self.z)

    @cached
    def _instruments(self) -> BlockCache:
        return self.screen.by_block(self.z.__getitem__)

    @cached
    def _products(self) -> tuple[BlockCache, Array]:
        """Each row's z and z z', and the feature that holds each entry of z z'."""
        nobs, m = self.z.shape
        sizes = (np.abs(self.z[rows]) for rows in row_blocks(nobs))
        overlap = sum(block.T @ block for block in sizes)
        # A product with the intercept, or a dummy's square, is a column of z already.
        known = np.full((m, m), -1)
        for j, column in enumerate(self.z.T):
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
        return self.screen.by_block(partial(_with_products, self.z, left, right)), columns

    def _dependent(self, thetas: Array) -> tuple[Array, Array]:
        (centre, pooled), nobs = self._pooled, len(self.z)
        means, covariances = [], []
        for rows in row_blocks(len(thetas), max(1, _BATCH_VALUES // max(centre.size, nobs))):
            flips = self.screen.flips(thetas[rows])
            means.append(self._centre - flips @ self.z / nobs)
            blocks = centre - (flips @ pooled).toarray().reshape(-1, *centre.shape)
            covariances.append(self.scheme.from_blocks(blocks, means[-1]))
        return np.concatenate(means), np.concatenate(covariances)

    @cached
    def _pooled(self) -> tuple[Array, sparse.csr_array]:
        """The block sums at the centre, and each row's share in them, of shape (N, blocks x m)."""
        pooling, (nobs, m) = self.scheme.pooling.tocoo(), self.z.shape
        values = pooling.data[:, None] * self.z[pooling.col]
        places = np.repeat(pooling.col, m), (m * pooling.row[:, None] + np.arange(m)).ravel()
        shares = sparse.csr_array((values.ravel(), places), shape=(nobs, pooling.shape[0] * m))
        return ((self.tau - self.screen.below) @ shares).reshape(-1, m), shares


def moment_cost(scheme: qb.SamplingScheme, k: int, m: int) -> float:
    """The ``cost`` of an objective with ``k`` regressors and ``m`` instruments."""
    work = scheme.nobs * (k + m * (m + 3) / 2)
    if scheme.pooling is not None:
        work += 5 * m * (scheme.pooling.shape[0] * m + scheme.pooling.nnz)
    return min(1 + work / 20_000, 100.0)


def _with_products(z: Array, left: Array, right: Array, rows: Array) -> Array:
    block = np.ascontiguousarray(z[rows].T)
    return np.vstack([block, block[left] * block[right]]).T
