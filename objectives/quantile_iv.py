"""Instrumental-variable quantile regression."""

from dataclasses import replace
from typing import Any

import numpy as np

import quasibayes as qb
from objectives.support.linear import LinearModel, check_tau
from objectives.support.mass_points import MassPoint, find_mass_point, has_heavy_ties
from objectives.support.quantile_profile import concentrate_quantiles
from objectives.support.screening import SignScreen
from objectives.support.sign_moments import SignMoments, moment_cost
from objectives.support.smoothing import (
    bandwidth,
    induced_densities,
    kernel_densities,
    smoothed_estimate,
    spread_ties,
)
from quasibayes.modelling import (
    Array,
    Bounds,
    Concentration,
    Curvature,
    Estimated,
    Lags,
    Offers,
    Slopes,
    cached,
    covariance_root,
    inverse_root,
    regress,
    weighted_cross_product,
)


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
    weighting : {"cue", "fixed", "two-step", "iterated", "jackknife", "identity"} or array-like
        "fixed" is inv(tau (1 - tau) Z'Z / N); the rest are as in
        :class:`~quasibayes.MomentObjective`.
    weights, clusters, lags, centered
        As in :class:`~quasibayes.SamplingScheme`.
    bounds : mapping of name to (low, high), optional
        The parameter space.
    """

    offers: Offers = qb.MomentObjective.offers | {"slopes", "profile"}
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
        lags: Lags = None,
        centered: bool = True,
        bounds: Bounds | None = None,
    ) -> None:
        self.tau: float = check_tau(tau)
        scheme = self._read(y, x, z, weights, clusters, lags=lags, centered=centered)
        super().__init__(self.design.x_names, self.design.z_names, scheme, weighting, bounds=bounds)
        self.efficient |= self.weighting == "fixed" and scheme.pooling is None
        self.cost = moment_cost(scheme, len(self.names), len(self.moment_names))

    def contributions(self, theta: Array) -> Array:
        """(tau - 1{y < x'theta}) z for each observation."""
        return (self.tau - (self.design.y < self.design.x @ theta))[:, None] * self.design.z

    def mean_moments(self, thetas: Array) -> Array:
        """The mean moments g for each row of ``thetas``."""
        return self._moments.means(thetas)

    def moments_and_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S for each row of ``thetas``."""
        return self._moments.with_covariances(thetas)

    def jacobian(self, theta: Array) -> Array:
        """Powell's kernel estimate of G, with a normal kernel and Silverman's bandwidth."""
        residuals = self._untied - self.design.x @ theta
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

    def estimate_with(self, root: Array) -> Array:
        """The minimiser of the smoothed moments, which unlike that of the steps is unique."""
        return smoothed_estimate(self._untied, self.design.x, self._z, self.tau, root)[0]

    def pilot(self) -> tuple[Array, Array]:
        """The smoothed estimate, or the exact one under heavy ties, with a rough covariance."""
        theta, root = self._pilot
        return theta, root @ root.T

    def slopes(self, theta: Array) -> Slopes:
        """Each row's density by induced smoothing, and the variance that the model gives it."""
        design, tau = self.design, self.tau
        residuals, densities = self._untied - design.x @ theta, self._densities
        if not np.array_equal(theta, self._pilot[0]):
            densities = induced_densities(residuals, self._fitted, self.scheme.weights, tau)
        signs = tau - (residuals < 0)
        if self.scheme.pooling is None:  # an influential row's own sign says little of its variance
            signs = np.full(self.nobs, np.sqrt(tau * (1 - tau)))
        return Slopes(design.z, design.x, self._endogenous, signs, densities, self.gap_covariance)

    @property
    def gap_covariance(self) -> Array | float:
        """The estimate's further variance if the quantile falls on tied values."""
        return 0.0 if self._mass_point is None else self._mass_point.root @ self._mass_point.root.T

    def concentrate(self, kept: Array) -> Concentration | None:
        """Profile out the exogenous regressors or, if all are exogenous, any sets of dummies."""
        if self._mass_point is not None:
            return None
        sampled = self._endogenous if self._endogenous.any() else ~_effects(self.design.x)
        kept = kept | sampled if (kept | sampled).any() else ~kept
        return concentrate_quantiles(
            *(replace(self.design, y=self._untied), self.scheme, self.tau, kept),
            *(self._pilot, self._densities, self._fitted),
        )

    def describe(self, estimate: Estimated) -> qb.Summary:
        """The quantile, the variables and the weighting."""
        kind = "quantile IV" if self.design.z is not self.design.x else "quantile regression"
        facts = {**self._design_facts(), **super().describe(estimate).facts}
        return qb.Summary(f"{kind}, tau = {self.tau:g}", facts, [], self._tie_notes(estimate.theta))

    def _tie_notes(self, theta: Array) -> list[str]:
        """A warning if the rows nearest the fitted quantile sit on mass points of the outcome."""
        y = self.design.y
        if self._untied is y or not has_heavy_ties(y, y - self.design.x @ theta):
            return []
        meaning = "bse includes the error that the gaps between them leave in the fit."
        if self._mass_point is None:
            meaning = "Each is taken as rounded, so fitted quantiles may fall between them."
        return [
            f"The outcome has heavy ties at this quantile ({len(np.unique(y)):,} distinct values). "
            + meaning
        ]

    @cached
    def _fixed_weights(self) -> Array:
        covariance = self.tau * (1 - self.tau) * (self._z.T @ self._z) / self.nobs
        return inverse_root(covariance, self.moment_names)

    @cached
    def _pilot(self) -> tuple[Array, Array]:
        """A first estimate, and a root of its covariance for independent rows."""
        theta, root = self._smoothed
        if self._mass_point is None:
            return theta, root
        return self._mass_point.theta, covariance_root(root @ root.T + self.gap_covariance)

    @cached
    def _mass_point(self) -> MassPoint | None:
        design, theta = self.design, self._smoothed[0]
        if self._untied is design.y or not has_heavy_ties(design.y, design.y - design.x @ theta):
            return None
        return find_mass_point(design, self._fitted, self.scheme.weights, self.tau, theta)

    @cached
    def _smoothed(self) -> tuple[Array, Array]:
        root = self._fixed_weights
        theta, jacobian = smoothed_estimate(self._untied, self.design.x, self._z, self.tau, root)
        units = np.diag(1 / np.linalg.norm(root.T @ jacobian, axis=0))
        curvature = Curvature.from_moments(units, jacobian @ units, root, np.eye(len(root)))
        return theta, curvature.root / np.sqrt(self.nobs)

    @cached
    def _z(self) -> Array:
        return self.scheme.weigh(self.design.z)

    @cached
    def _untied(self) -> Array:
        return spread_ties(self.design.y, self.design.x, self.design.z)

    @cached
    def _fitted(self) -> Array:
        """The regressors' first-stage fits."""
        design, endogenous = self.design, self._endogenous
        if not endogenous.any():
            return design.x
        fitted = design.x.copy()
        fitted[:, endogenous] = design.z @ regress(
            fitted[:, endogenous], design.z, self.scheme.weights
        )
        return fitted

    @cached
    def _densities(self) -> Array:
        residuals = self._untied - self.design.x @ self._pilot[0]
        return induced_densities(residuals, self._fitted, self.scheme.weights, self.tau)

    @cached
    def _moments(self) -> SignMoments:
        screen = SignScreen(self.design.y, self.design.x, *self._pilot)
        return SignMoments(screen, self._z, self.tau, self.scheme)


def _effects(x: Array) -> Array:
    """Which columns are dummies that exclude another dummy, and the intercept if any are."""
    dummies = np.flatnonzero([((column == 0) | (column == 1)).all() for column in x.T])
    overlaps, effects = x[:, dummies].T @ x[:, dummies], np.zeros(x.shape[1], dtype=bool)
    exclusive = (overlaps == 0).any(axis=0)
    effects[dummies] = exclusive | (exclusive.any() & (np.diag(overlaps) == len(x)))
    return effects
