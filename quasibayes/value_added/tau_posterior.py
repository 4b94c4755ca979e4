"""Quadrature over the posterior of tau.

The variable is u = asinh(tau / finest se): linear near zero and logarithmic beyond, so the
likelihood and every unit's shrinkage are smooth on the scale of one unit of u.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import hermite_e, legendre

from quasibayes.core.typing import Array

LogDensity = Callable[[Array], Array]

_NODES, _WEIGHTS = legendre.leggauss(52)  # enough for one panel to resolve a normal peak
_TO_SERIES = np.linalg.inv(legendre.legvander(_NODES, len(_NODES) - 1))
_CELL_EDGES = np.linspace(-1, 1, 1001)
_CELL_MASS = np.diff(legendre.legval(_CELL_EDGES, legendre.legint(_TO_SERIES)))
_NEGLIGIBLE = 23.0  # drop in log density: 1e-10
_TOLERANCE = 1e-5  # on the last Legendre coefficients; the integral's error is about its square
_PANEL_WIDTH = 3.0
_ROUNDS = 40
_NARROW = 0.1  # sd of log(tau) below which a few nodes do
_FEW = 10


@dataclass(frozen=True, eq=False, repr=False)
class TauRule:
    """Nodes and weights for expectations over tau, and a fine histogram for its quantiles."""

    tau: Array
    weights: Array
    edges: Array
    mass: Array


def tau_rule(
    log_density: LogDensity, hints: Array, support: tuple[float, float], unit: float
) -> TauRule:
    """Gauss-Legendre panels, bisected until they resolve the density and its second moment.

    ``hints`` are values of tau that bracket every peak, and ``unit`` is the finest se.
    """

    def in_u(u: Array) -> Array:
        return log_density(unit * np.sinh(u)) + np.logaddexp(u, -u)

    far = max(hints.max(), support[0]) * np.array([3, 10, 1e2, 1e4, 1e8, 1e12])
    points = np.unique(np.arcsinh(np.r_[hints, far].clip(*support) / unit))
    start, stop, peak = _bracket(in_u, points, bounded=far[-1] >= support[1])

    edges = np.linspace(start, stop, int((stop - start) / _PANEL_WIDTH) + 2)
    low, width = edges[:-1, None], np.diff(edges)[:, None]
    panels, totals = [], np.zeros((2, 1))
    for remaining in reversed(range(_ROUNDS)):
        u = low + width * (_NODES + 1) / 2
        density = np.exp(in_u(u.ravel()).reshape(u.shape) - peak) * width
        series = np.array([density, density * np.sinh(u) ** 2]) @ _TO_SERIES.T
        scale = totals + series[..., 0].sum(axis=1, keepdims=True)
        rough = (abs(series[..., -3:]).max(axis=2) > _TOLERANCE * scale).any(axis=0)
        rough &= remaining > 0 and len(low) < 200
        panels.append(np.hstack([low, width, density])[~rough])
        totals += series[:, ~rough, 0].sum(axis=1, keepdims=True)
        if not rough.any():
            break
        low, width = low[rough], width[rough] / 2
        low, width = np.vstack([low, low + width]), np.vstack([width, width])
    table = np.vstack(panels)
    low, width, density = np.hsplit(table[np.argsort(table[:, 0])], [1, 2])

    tau = unit * np.sinh(low + width * (_NODES + 1) / 2).ravel()
    weights = (density * _WEIGHTS).ravel()
    cells = np.r_[start, (low + width * (_CELL_EDGES[1:] + 1) / 2).ravel()]
    mass = np.maximum(density @ _CELL_MASS, 0).ravel()
    return TauRule(*_thin(tau, weights / weights.sum()), unit * np.sinh(cells), mass)


def _thin(tau: Array, weights: Array) -> tuple[Array, Array]:
    """As few nodes as keep the accuracy, since every unit's posterior is computed at each.

    Many units make the posterior narrow; its own Gauss rule (Golub and Welsch) then serves.
    """
    centre = weights @ np.log(tau)
    sd = np.sqrt(weights @ (np.log(tau) - centre) ** 2)
    if sd > _NARROW:
        needed = np.maximum(weights, weights * tau**2 / (weights @ tau**2)) > 1e-11
        return tau[needed], weights[needed] / weights[needed].sum()
    score = (np.log(tau) - centre) / sd
    basis, _ = np.linalg.qr(np.sqrt(weights)[:, None] * hermite_e.hermevander(score, _FEW - 1))
    nodes, vectors = np.linalg.eigh((basis.T * score) @ basis)
    return np.exp(centre + sd * nodes), vectors[0] ** 2


def _bracket(log_density: LogDensity, points: Array, bounded: bool) -> tuple[float, float, float]:
    """The range of u outside which density and second moment vanish, and the top log density."""
    inside = points.copy()  # a prior's density may be zero or infinite at the very ends
    inside[[0, -1]] += 1e-6 * (points[[1, -2]] - points[[0, -1]])
    values = log_density(inside)
    for _ in range(_ROUNDS):
        moment = values + 2 * np.log(np.maximum(np.sinh(points), 1e-300))
        matters = (values > values.max() - _NEGLIGIBLE) | (moment > moment.max() - _NEGLIGIBLE)
        if not matters.any() or (matters[-1] and not bounded):
            raise ValueError(
                "With so few units, this prior leaves tau without a finite posterior variance. "
                "Use a prior with a lighter tail, such as a half-normal, or the default."
            )
        first, last = np.flatnonzero(matters)[[0, -1]]
        start, stop = points[max(first - 1, 0)], points[min(last + 1, len(points) - 1)]
        if matters.sum() >= 6:
            break
        added = np.setdiff1d(np.linspace(start, stop, 11)[1:-1], points)
        order = np.argsort(np.r_[points, added])
        points, values = np.r_[points, added][order], np.r_[values, log_density(added)][order]
    return start, stop, values.max()
