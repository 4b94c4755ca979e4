"""Quantile moments with the controls profiled out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import quasibayes as qb
from objectives.support.linear import control_instruments, relative_spread
from objectives.support.screening import SignScreen
from objectives.support.sign_moments import SignMoments, moment_cost
from objectives.support.simplex import QuantileSolver
from objectives.support.smoothing import residual_spread, smoothed_estimate
from quasibayes.inputs import Design
from quasibayes.modelling import (
    Array,
    Concentration,
    covariance_root,
    inverse_root,
    regress,
    weighted_cross_product,
)

_KNOTS = np.array([0, 0.125, 0.35, 0.7, 1.4, 3, 8, 24])  # shifts of the fit, in residual spreads


@dataclass(frozen=True, eq=False)
class ControlPath:
    """The controls' quantile regression, as the other coefficients move away from ``centre``.

    It is the tangent there, plus a departure along each axis that is interpolated between smoothed
    quantile regressions. Those are run when first needed, and a large sample needs none.
    """

    residuals: Array
    controls: Array
    weighted_controls: Array
    partialled: Array
    tau: float
    kept: Array
    centre: Array
    tangent: Array
    axes: Array
    _fits: dict[tuple[int, float], Array] = field(default_factory=dict)

    def __call__(self, values: Array) -> Array:
        """All the coefficients, for each row of the kept ones."""
        shifts, thetas = values - self.centre[self.kept], np.empty((len(values), len(self.kept)))
        fitted = self.centre[~self.kept] - shifts @ self.tangent.T
        for axis, places in enumerate(np.linalg.solve(self.axes, shifts.T) if fitted.size else ()):
            for sign in (-1, 1):
                rows = np.flatnonzero(sign * places > _KNOTS[1])
                if len(rows):
                    fitted[rows] += self._departures(axis, sign, sign * places[rows])
        thetas[:, self.kept], thetas[:, ~self.kept] = values, fitted
        return thetas

    def _departures(self, axis: int, sign: int, places: Array) -> Array:
        cells = np.searchsorted(_KNOTS, places).clip(2, len(_KNOTS) - 1)
        origin = self._fit(0, 0.0)
        fits = [self._fit(axis, sign * knot) - origin for knot in _KNOTS[2 : cells.max() + 1]]
        table = np.array([0 * origin, 0 * origin, *fits])
        shares = (places - _KNOTS[cells - 1]) / np.diff(_KNOTS)[cells - 1]
        return table[cells - 1] + shares[:, None] * (table[cells] - table[cells - 1])

    def _fit(self, axis: int, place: float) -> Array:
        if (axis, place) not in self._fits:
            outcome, z = (
                self.residuals - self.partialled @ (place * self.axes[:, axis]),
                self.weighted_controls,
            )
            root = np.diag(1 / np.linalg.norm(z, axis=0))
            self._fits[axis, place] = smoothed_estimate(outcome, self.controls, z, self.tau, root)[
                0
            ]
        return self._fits[axis, place]


class QuantileEffects(qb.MomentObjective):
    """The moments of the instruments less their density-weighted projection on the controls."""

    smooth = False

    def __init__(self, names: list[str], moments: SignMoments, z: Array, path: ControlPath) -> None:
        super().__init__(names, [f"m{j}" for j in range(z.shape[1])], moments.scheme, "cue")
        self._moments, self._z, self._path = moments, z, path
        self.cost = moment_cost(moments.scheme, len(path.kept), z.shape[1])

    def contributions(self, theta: Array) -> Array:
        """(tau - 1{below}) times the purged instruments, for each observation."""
        screen = self._moments.screen
        below = screen.below + screen.flips(self._path(theta[None])).toarray()[0]
        return (self._moments.tau - below)[:, None] * self._z

    def mean_moments(self, thetas: Array) -> Array:
        """The mean moments g for each row of ``thetas``."""
        return self._moments.means(self._path(thetas))

    def moments_and_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S for each row of ``thetas``."""
        return self._moments.with_covariances(self._path(thetas))


def concentrate_quantiles(
    design: Design,
    scheme: qb.SamplingScheme,
    tau: float,
    kept: Array,
    pilot: tuple[Array, Array],
    densities: Array,
    fitted: Array,
) -> Concentration:
    """Profile out the regressors that ``kept`` does not mark.

    ``pilot`` is an estimate with a root of its covariance, ``densities`` the rows' kernel terms
    there, and ``fitted`` the regressors' first-stage fits.
    """
    (centre, root), controls, x = pilot, design.x[:, ~kept], design.x[:, kept]
    (order, others), centre = control_instruments(design, ~kept), centre.copy()
    z, weights = design.z[:, others], scheme.weights
    projection, tangent = np.hsplit(
        regress(np.hstack([z, x]), controls, weights * densities), [z.shape[1]]
    )
    if controls.size:
        solver = QuantileSolver(controls, weights)
        centre[~kept] = solver.solve(design.y - x @ centre[kept], tau, centre[~kept])
    residuals, partialled = design.y - design.x @ centre, x - controls @ tangent
    spread, names = residual_spread(residuals), np.compress(kept, design.x_names).tolist()
    axes = spread * inverse_root(partialled.T @ partialled / len(x), names)
    path = ControlPath(
        residuals, controls, scheme.weigh(controls), partialled, tau, kept, centre, tangent, axes
    )
    purge = np.eye(len(others))[:, others]
    purge[order] = -projection
    z = z - controls @ projection
    # Only the kept directions are travelled, so the screen need not allow for the others.
    along = covariance_root(root[kept] @ root[kept].T)
    narrow = np.hstack([np.eye(len(kept))[:, kept] @ along, 0.3 * root @ _given(root, kept)])
    narrow[~kept, : len(along)] = -tangent @ along
    moments = SignMoments(
        SignScreen(design.y, design.x, centre, narrow), scheme.weigh(z), tau, scheme
    )

    explained = fitted if kept.all() else fitted[:, kept]
    errors = x - explained
    if controls.size:
        explained = explained - controls @ regress(explained, controls, weights)
    whitened = explained @ inverse_root(
        weighted_cross_product(explained, weights, explained), names
    )
    leverages = weights * np.einsum("ij,ij->i", whitened, whitened)
    precision = weighted_cross_product(explained, leverages, explained) / spread**2
    scale = relative_spread(residuals, errors, weights, centre[kept])
    return Concentration(
        QuantileEffects(names, moments, z, path),
        kept,
        purge,
        others,
        path,
        relative_spread(residuals, partialled, weights, centre[kept]),
        partial(_log_jeffreys, centre[kept], precision, scale),
    )


def _given(root: Array, kept: Array) -> Array:
    """The directions of ``root`` that leave the kept parameters alone."""
    scaled = root[kept] / np.linalg.norm(root[kept], axis=1, keepdims=True)
    return np.linalg.svd(scaled)[2][len(scaled) :].T


def _log_jeffreys(
    centre: Array, precision: Array, scale: Callable[[Array], Array], values: Array
) -> Array:
    """Log |G|, where G weights each row by a normal density at its residual's shift.

    The residuals' scale lowers every row's density. The shift of a row's fit lowers its own, which
    matters in proportion to its leverage.
    """
    shifts, scales = values - centre, scale(values)
    return -len(centre) * np.log(scales) - (shifts @ precision * shifts).sum(axis=1) / 2 / scales**2
