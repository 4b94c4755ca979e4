"""Adaptive quadrature of many one-dimensional integrals at once.

SciPy's vectorised integrators share one subdivision among all integrands. Losses and threshold
rules jump at a different point in each, so here every integral is bisected on its own.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from quasibayes.core.typing import Array

#: ``integrand(points, which)``: values at ``points[i]`` of integral number ``which[i]``.
Integrand = Callable[[Array, Array], Array]

#: Panel edges for a standard normal score; 1e-15 of the mass lies outside.
SCORES = np.linspace(-8.0, 8.0, 17)

#: Share of an integral that, if left unresolved, marks it as divergent.
DIVERGENT = 0.01

_TOLERANCE = 1e-10
_BISECTIONS = 40
_PANELS_PER_INTEGRAL = 4000
_BATCH = 256

# Lobatto's rule includes both ends, so no jump can hide between a node and a panel's edge.
_POLYNOMIAL = legendre.Legendre.basis(7)
_NODES = np.r_[-1.0, _POLYNOMIAL.deriv().roots().real, 1.0]
_WEIGHTS = 2 / (7 * 8 * _POLYNOMIAL(_NODES) ** 2)


def integrate(integrand: Integrand, edges: Array) -> tuple[Array, Array]:
    """Integrals and their error estimates, one for each sorted row of first panel ``edges``.

    An integral that does not converge is NaN.
    """
    batches = np.array_split(np.arange(len(edges)), -(-len(edges) // _BATCH))
    values, errors = np.hstack([_bisect(integrand, edges[rows], rows) for rows in batches])
    return values, errors


def normal_expectation(function: Integrand, size: int) -> tuple[Array, Array]:
    """Expectations of ``size`` functions of a standard normal score, and their errors.

    An expectation is NaN if its integrand has not died away at the last scores.
    """

    def weighted(z: Array, which: Array) -> Array:
        return function(z, which) * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)

    values, errors = integrate(weighted, np.broadcast_to(SCORES, (size, len(SCORES))))
    ends = np.r_[SCORES[2::-1], SCORES[-3:]]
    tails = abs(weighted(np.tile(ends, size), np.repeat(np.arange(size), 6))).reshape(size, 2, 3)
    lingers = (tails[..., 0] > 0) & (tails[..., 1:] > tails[..., :-1] / 20).all(axis=2)
    values[(lingers & (tails[..., -1] > DIVERGENT * abs(values)[:, None])).any(axis=1)] = np.nan
    return values, errors + tails[..., -1].sum(axis=1)


def at_scores(distribution: Any, z: Array, *parameters: Array) -> Array:
    """Quantiles of a SciPy distribution at normal scores ``z``, accurate in both tails."""
    z, *arrays = np.broadcast_arrays(z, *parameters)
    values = np.empty(z.shape)
    for side, quantile in ((z <= 0, distribution.ppf), (z > 0, distribution.isf)):
        values[side] = far_quantiles(quantile, -abs(z[side]), *(array[side] for array in arrays))
    return values


def far_quantiles(quantile: Callable[..., Array], z: Array, *parameters: Array) -> Array:
    """Call a quantile function at normal scores that may lie far in the tails."""
    with warnings.catch_warnings():
        # SciPy's beta stops short at some levels below 1e-7, which carry no weight here.
        warnings.filterwarnings("ignore", "Error in function boost", RuntimeWarning)
        return quantile(special.ndtr(z), *parameters)


def _bisect(integrand: Integrand, edges: Array, rows: Array) -> Array:
    def rule(low: Array, width: Array, owner: Array) -> Array:
        points = low[:, None] + width[:, None] * (_NODES + 1) / 2
        values = integrand(points.ravel(), np.repeat(rows[owner], len(_NODES)))
        return values.reshape(points.shape) @ _WEIGHTS * width / 2

    size = len(edges)
    owner = np.repeat(np.arange(size), edges.shape[1] - 1)
    low, width = edges[:, :-1].ravel(), np.diff(edges).ravel()
    coarse = rule(low, width, owner)
    first_guess = np.bincount(owner, abs(coarse))
    total, error, magnitude = np.zeros((3, size))
    for remaining in reversed(range(_BISECTIONS)):
        low, width, owner = np.r_[low, low + width / 2], np.tile(width / 2, 2), np.tile(owner, 2)
        halves = rule(low, width, owner)
        fine, parent = halves.reshape(2, -1).sum(axis=0), owner[: len(coarse)]
        change = abs(fine - coarse)
        scale = magnitude + np.bincount(parent, abs(fine), size)
        again = change > _TOLERANCE * scale[parent]
        again &= bool(remaining) & (np.bincount(parent) < _PANELS_PER_INTEGRAL)[parent]
        for running, term in ((total, fine), (error, change), (magnitude, abs(fine))):
            running += np.bincount(parent[~again], term[~again], size)
        if not again.any():
            break
        keep = np.tile(again, 2)
        low, width, owner, coarse = low[keep], width[keep], owner[keep], halves[keep]
    total[error > DIVERGENT * np.maximum(magnitude, first_guess)] = np.nan
    return np.array([total, error])
