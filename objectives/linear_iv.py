"""Linear instrumental-variable regression."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import quasibayes as qb
from objectives.support.first_stage import first_stage
from objectives.support.linear import LinearModel
from objectives.support.screening import row_blocks, weighted_cross_product
from quasibayes.core.box import Bounds
from quasibayes.core.typing import Array
from quasibayes.inference.weighting import inverse_root

_MAX_PRODUCTS = 3000  # (k + 1) m; past this, the sufficient statistics outgrow the data
_WEAK_F = 10


class LinearIV(LinearModel, qb.MomentObjective):
    """Linear IV: the moments E[(y - x'theta) z] = 0.

    Both g and its covariance are polynomials in theta, so after one pass over the data an
    evaluation costs the same at any N.

    Parameters
    ----------
    y : array-like, shape (N,)
    x : array-like, shape (N, k)
        All regressors, with a column of ones for an intercept.
    z : array-like, shape (N, m), optional
        All instruments, the exogenous regressors included. By default ``x``, which gives OLS.
    weighting : {"cue", "2sls", "two-step", "iterated", "identity"} or array-like
        "2sls" is inv(s^2 Z'Z / N), and is the first step of "two-step" and "iterated". The rest
        are as in :class:`~quasibayes.MomentObjective`.
    homoskedastic : bool
        Use the classical covariance s^2 Z'Z / N. "cue" is then LIML, and its statistic is
        Anderson and Rubin's. ``centered`` takes s^2 from the residuals' part that the
        instruments do not explain, with N - m degrees of freedom.
    weights, clusters, lags, centered
        As in :class:`~quasibayes.SamplingScheme`.
    bounds : mapping of name to (low, high), optional
        The parameter space.
    """

    smooth = True
    weightings = (*qb.MomentObjective.weightings, "2sls")

    def __init__(
        self,
        y: Any,
        x: Any,
        z: Any = None,
        weighting: Any = "cue",
        *,
        homoskedastic: bool = False,
        weights: Any = None,
        clusters: Any = None,
        lags: int | None = None,
        centered: bool = True,
        bounds: Bounds | None = None,
    ) -> None:
        scheme = self._read(y, x, z, weights, clusters, lags=lags, centered=centered)
        if homoskedastic and not scheme.simple:
            raise ValueError(
                "homoskedastic=True rules out weights, clusters and lags; drop one or the other."
            )
        design = self.design
        super().__init__(design.x_names, design.z_names, scheme, weighting, bounds=bounds)
        self.homoskedastic = homoskedastic
        self.efficient |= homoskedastic and self.weighting == "2sls"

        self._zz, self._zx = (
            weighted_cross_product(design.z, scheme.weights, right) / self.nobs
            for right in (design.z, design.x)
        )
        self._whitener = inverse_root(self._zz, self.moment_names)
        self._zy = (scheme.weights * design.y) @ design.z / self.nobs
        self._centre = self.estimate_with(self._whitener, None)[0]
        self._residuals = design.y - design.x @ self._centre
        self._deviation = np.sqrt(scheme.mean(self._residuals**2))
        if self._deviation <= 1e-12 * np.abs(design.y).max():
            raise ValueError(
                "The regressors fit the outcome exactly, so there is no error to model. Check "
                "that the outcome varies and is not among the regressors."
            )
        self._centre_moments = (scheme.weights * self._residuals) @ design.z / self.nobs
        products = (len(self.names) + 1) * len(self.moment_names)
        self._direct = products > _MAX_PRODUCTS and not homoskedastic
        self.cost = min(8 + products**2 / 20_000, 100)  # one bowl or one ridge needs few particles

    def contributions(self, theta: Array) -> Array:
        """(y - x'theta) z for each observation."""
        return (self.design.y - self.design.x @ theta)[:, None] * self.design.z

    def mean_moments(self, thetas: Array) -> Array:
        """The mean moments g for each row of ``thetas``."""
        return self._centre_moments - (thetas - self._centre) @ self._zx.T

    def moments_and_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S for each row of ``thetas``."""
        if self._direct:
            return super().moments_and_covariances(thetas)
        means, m = self.mean_moments(thetas), len(self.moment_names)
        shifts = (thetas - self._centre) @ self._x_factor.T
        loadings = np.column_stack([np.ones(len(thetas)), -shifts])
        pairs = (loadings[:, :, None] * loadings[:, None, :]).reshape(len(thetas), -1)
        if not self.homoskedastic:
            return means, (pairs @ self._fourth_moments).reshape(-1, m, m)
        variances = pairs @ self._second_moments
        if self.scheme.centered:
            explained = np.square(means @ self._whitener).sum(axis=1)
            variances = (variances - explained) * self.nobs / (self.nobs - m)
        return means, variances[:, None, None] * self._zz

    def moment_covariance(self, theta: Array) -> Array:
        """S at one theta, without the set-up that a batch repays."""
        if self.homoskedastic or self.weighting == "cue":
            return super().moment_covariance(theta)
        return self.scheme.covariance(self.contributions(theta))

    def jacobian(self, theta: Array) -> Array:
        """-Z'X / N."""
        return -self._zx

    def initial_root(self) -> Array:
        """A root of the 2SLS weights."""
        return self._whitener / self._deviation

    def estimate_with(self, root: Array, previous: Array | None) -> tuple[Array, float]:
        """The closed form."""
        orthogonal, triangle = np.linalg.qr(root.T @ self._zx)
        return np.linalg.solve(triangle, self._zy @ root @ orthogonal), 1e-8

    def pilot(self) -> tuple[Array, Array]:
        """2SLS with its classical covariance."""
        root = np.linalg.inv(np.linalg.qr(self.initial_root().T @ self._zx, mode="r"))
        return self._centre, root @ root.T / self.nobs

    def first_stage(self) -> pd.DataFrame:
        """The instruments' strength for each endogenous regressor.

        The columns are the partial R-squared, Shea's version, which allows for the other
        endogenous regressors, and the F statistic under this model's variance estimator.
        """
        return first_stage(self.design, self.scheme, self.homoskedastic)

    def describe(self, estimate: qb.ExtremumResult) -> qb.Summary:
        """The variables, the weighting and the first stage."""
        facts = {**self._design_facts(), **super().describe(estimate).facts}
        if self.homoskedastic:
            facts["Variance"] = "homoskedastic"
        if not self.design.endogenous:
            return qb.Summary("linear regression", facts)
        stage = self.first_stage()
        weak = ", ".join(stage.index[stage["F"] < _WEAK_F])
        notes = [f"The instruments are weak for {weak} (F < {_WEAK_F}); see robust_conf_set."]
        return qb.Summary(
            "linear IV", facts, [qb.Table(stage, "First stage")], notes if weak else []
        )

    @cached_property
    def _x_factor(self) -> Array:
        """R such that x inv(R) is orthonormal, which keeps the polynomials well conditioned."""
        return np.linalg.cholesky(self.design.x.T @ self.design.x / self.nobs).T

    def _terms(self, rows: slice) -> Array:
        """The residual at the centre above the orthonormal regressors, of shape (k + 1, rows)."""
        return np.vstack(
            [self._residuals[rows], np.linalg.inv(self._x_factor).T @ self.design.x[rows].T]
        )

    @cached_property
    def _second_moments(self) -> Array:
        terms = self._terms(slice(None))
        return (terms @ terms.T / self.nobs).ravel()

    @cached_property
    def _fourth_moments(self) -> Array:
        """The covariance of every term times every instrument, of shape ((k + 1)^2, m^2)."""
        terms, m = len(self.names) + 1, len(self.moment_names)

        def products(rows: slice, z: Array) -> Array:
            instruments = np.ascontiguousarray(z[rows].T)
            return (self._terms(rows)[:, None] * instruments).reshape(terms * m, -1)

        if self.scheme.pooling is None:
            z, total, cross = self.scheme.weigh(self.design.z), 0.0, 0.0
            for rows in row_blocks(self.nobs, 2048):
                block = products(rows, z)
                total, cross = total + block.sum(axis=1), cross + block @ block.T
            covariance = self.scheme.from_products(
                np.divide(cross, self.nobs), np.divide(total, self.nobs)
            )
        else:
            covariance = self.scheme.covariance(products(slice(None), self.design.z).T)
        return covariance.reshape(terms, m, terms, m).transpose(0, 2, 1, 3).reshape(terms**2, m * m)
