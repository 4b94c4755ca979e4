"""Chernozhukov and Hansen's inverse quantile regression, as a comparison estimator."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import quasibayes as qb
from objectives.quantile_iv import QuantileIV
from objectives.support.linear import LinearModel, check_tau
from objectives.support.simplex import QuantileSolver
from objectives.support.smoothing import bandwidth, kernel_densities
from quasibayes.modelling import Array, Lags, revised, weighted_cross_product

# All in standard errors.
_TOLERANCE = 0.005
_ACCEPTABLE = 0.5  # tied data can make the coefficients jump over zero
_REACH = 30.0

_NO_ROOT = (
    "NOT CONVERGED: no effect sets the instruments' coefficients to zero, which suggests weak "
    "instruments. The estimate is the nearest miss and its standard errors may mislead; use "
    "qb.fit on QuantileIV, whose intervals allow for that."
)


class InverseQuantile(LinearModel):
    """Inverse quantile regression, with no grid to supply.

    For effects a of the endogenous regressors d, take the exact quantile regression of y - d'a on
    the exogenous regressors and the least-squares fit of d on all instruments. The estimate is
    the a that leaves the fitted instruments with zero coefficients. Without endogenous regressors
    this is ordinary quantile regression.

    Parameters
    ----------
    y, x, z, tau, weights, clusters, lags, centered
        As in :class:`QuantileIV`.
    """

    def __init__(
        self,
        y: Any,
        x: Any,
        z: Any = None,
        tau: float = 0.5,
        *,
        weights: Any = None,
        clusters: Any = None,
        lags: Lags = None,
        centered: bool = True,
    ) -> None:
        self.tau = check_tau(tau)
        scheme = self._read(y, x, z, weights, clusters, lags=lags, centered=centered)
        design = self.design
        fitted, basis = design.x.copy(), design.z / np.linalg.norm(design.z, axis=0)
        roots = np.sqrt(scheme.weights)[:, None]
        first_stage = np.linalg.lstsq(basis * roots, fitted[:, self._endogenous] * roots)[0]
        fitted[:, self._endogenous] = basis @ first_stage
        qb.inputs.check_full_rank(fitted * roots, design.x_names, "first-stage fits")
        projected = replace(design, z=fitted, z_names=design.x_names)
        self._moments = QuantileIV(
            projected, None, None, tau, "fixed", lags=lags, centered=centered
        )

    def fit(self) -> qb.PointEstimate:
        """Find the estimate, starting from the smoothed quantile IV one."""
        model = self._moments
        theta, miss = self._search()
        if miss > _ACCEPTABLE:
            warnings.warn(_NO_ROOT, qb.ConvergenceWarning, stacklevel=2)
        if model.scheme.automatic:
            model = revised(model, scheme=model.scheme.with_chosen_lags(model.contributions(theta)))
        influence = model.influence(theta)
        covariance = influence @ model.moment_covariance(theta) @ influence.T / model.nobs
        covariance += model.gap_covariance
        facts = {**self._design_facts(), "Variance": str(model.scheme)}
        title, converged = f"Inverse quantile regression, tau = {self.tau:g}", miss <= _ACCEPTABLE
        about = qb.Summary(title, facts, [], [] if converged else [_NO_ROOT])
        return qb.PointEstimate.from_sandwich(model, theta, covariance, about, converged)

    def _search(self) -> tuple[Array, float]:
        """The estimate, and how far the instruments' coefficients are from zero."""
        model, endogenous = self._moments, self._endogenous
        y, x, z = model.design.y, model.design.x, model.design.z
        start, covariance = model.pilot()
        solver = QuantileSolver(z, model.scheme.weights)
        if not endogenous.any():
            return solver.solve(y, self.tau, start), 0.0

        # To first order, raising the effects by a lowers the coefficients by response @ a.
        residuals, d = y - x @ start, x[:, endogenous]
        densities = model.scheme.weights * kernel_densities(residuals, bandwidth(residuals))
        response = np.linalg.solve(
            weighted_cross_product(z, densities, z), weighted_cross_product(z, densities, d)
        )
        root = np.linalg.cholesky(covariance[np.ix_(endogenous, endogenous)])
        response, centre = response @ root, np.where(endogenous, 0, start)

        def newton_step(position: Array) -> tuple[Array, Array]:
            effects = start[endogenous] + root @ position
            theta = solver.solve(y - d @ effects, self.tau, centre - response @ position)
            step = np.linalg.solve(response[endogenous], theta[endogenous])
            theta[endogenous] = effects
            return theta, step

        theta, miss = _follow(newton_step, np.zeros(len(root)))
        directions = np.vstack([np.eye(len(root)), -np.eye(len(root))])
        for position in np.vstack([radius * directions for radius in (1, 3, 10)]):
            if miss <= _ACCEPTABLE / 5:
                break
            theta, miss = min((theta, miss), _follow(newton_step, position), key=lambda at: at[1])
        return theta, miss

    def __repr__(self) -> str:
        return f"InverseQuantile(names={self.design.x_names}, tau={self.tau:g})"


def _follow(
    newton_step: Callable[[Array], tuple[Array, Array]], position: Array
) -> tuple[Array, float]:
    """Seek a root of a jagged function: longer steps while they agree, shorter as they reverse."""
    visited, gain, previous = [], 1.0, np.zeros_like(position)
    for _ in range(25 * len(position)):
        theta, step = newton_step(position)
        size = float(np.linalg.norm(step))
        visited.append((theta, size))
        agreement = step @ previous
        gain *= 0.5 if agreement < 0 else 1.2 if agreement > 0 else 1.0
        position, previous = position + step * min(gain, 5 / max(size, 1)), step
        if size < _TOLERANCE or gain < 1e-3 or np.linalg.norm(position) > _REACH:
            break
    return min(visited, key=lambda at: at[1])
