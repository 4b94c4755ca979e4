"""Each row's first-order share in the errors of quantile estimates, which links the quantiles."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

import quasibayes as qb
from objectives.quantile_iv import QuantileIV
from objectives.support.simplex import QuantileSolver
from objectives.support.suprema import symmetric_power
from quasibayes.core.typing import Array


def fit_influence(fits: Iterable[qb.FitResult], names: list[str]) -> Array:
    """The shares, of shape (N, quantile, name), stretched to give each fit's own covariance."""
    parts = []
    for fit in fits:
        model: Any = fit.objective
        theta, columns = fit.extremum.theta, [fit.names.index(name) for name in names]
        matrix = model.influence(theta)
        sandwich = matrix @ model.moment_covariance(theta) @ matrix.T / model.nobs
        matrix = _stretch_onto(sandwich, fit.cov_params().to_numpy()) @ matrix
        parts.append(model.contributions(theta) @ matrix[columns].T)
    return np.stack(parts, axis=1)


def ordinary_process(model: QuantileIV, taus: list[float], names: list[str]) -> tuple[Array, Array]:
    """Ordinary quantile regression on the data of ``model``: the estimates, and the shares."""
    design = replace(model.design, z=model.design.x, z_names=model.names, endogenous=[])
    columns = [model.names.index(name) for name in names]
    solver, estimates, parts = QuantileSolver(design.x, model.scheme.weights), [], []
    for tau in taus:
        ordinary = QuantileIV(design, None, None, tau, "fixed")
        theta = solver.solve(design.y, tau, ordinary.pilot()[0])
        estimates.append(theta[columns])
        parts.append(ordinary.contributions(theta) @ ordinary.influence(theta)[columns].T)
    return np.array(estimates), np.stack(parts, axis=1)


def _stretch_onto(source: Array, target: Array) -> Array:
    """The matrix T with T source T' = target that rotates least, in any units."""
    sizes = np.sqrt(np.diag(source))
    source, target = source / np.outer(sizes, sizes), target / np.outer(sizes, sizes)
    whitener = symmetric_power(source, -0.5)
    inner = symmetric_power(whitener @ target @ whitener, 0.5)
    return sizes[:, None] * (symmetric_power(source, 0.5) @ inner @ whitener) / sizes
