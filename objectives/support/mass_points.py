"""Quantiles that fall on tied values of the outcome, where no smoothing is accurate."""

from typing import NamedTuple

import numpy as np

from objectives.support.simplex import QuantileSolver
from quasibayes.inputs import Design
from quasibayes.modelling import Array, covariance_root, regress

_COMMON = 0.05  # the share of the rows that makes a mass point


class MassPoint(NamedTuple):
    """An exact fit to tied values, and a covariance root for the gaps between them."""

    theta: Array
    root: Array


def has_heavy_ties(y: Array, residuals: Array) -> bool:
    """Whether most of the rows nearest the fitted quantile hold very common values."""
    values, counts = np.unique(y, return_counts=True)
    common, distances = values[counts > max(_COMMON * len(y), 5)], np.abs(residuals)
    return len(common) > 0 and bool(
        np.isin(y[distances <= np.quantile(distances, 0.1)], common).mean() >= 0.5
    )


def find_mass_point(
    design: Design, fitted: Array, weights: Array, tau: float, guess: Array
) -> MassPoint | None:
    """The exact quantile regression, with the error that ties leave in it at any sample size.

    That is its distance from ``guess``, the fit to the unrounded outcome. If it lies on a mass of
    rows it is half the gap to the next value, over which the moments are constant. ``fitted`` holds
    the first-stage fits, so with instruments only a solution with no effect is found.
    """
    y, x, tolerance = design.y, design.x, 1e-9 * design.y.std()
    theta = QuantileSolver(fitted, weights).solve(y, tau, guess)
    if np.abs((x - fitted) @ theta).max() > tolerance:
        return None
    on_it = (np.abs(y - x @ theta) < tolerance) & (weights > 0)
    if on_it.sum() <= len(theta) + _COMMON * len(y):
        return MassPoint(theta, (theta - guess)[:, None])
    values, places = np.unique(y, return_inverse=True)
    gaps = np.diff(values, prepend=np.nan, append=np.nan)
    gap = np.fmax(gaps[:-1], gaps[1:])[places[on_it]].mean()
    cells = np.unique(x[weights > 0], axis=0)  # each errs by half a gap, on average
    moments = cells.T @ cells * len(theta) / len(cells)
    # A step towards the mean takes the fit off a corner, where every residual has one sign.
    inside = theta + 1e-6 * (regress(y[:, None], x, weights)[:, 0] - theta)
    return MassPoint(inside, gap / 2 * np.linalg.inv(covariance_root(moments)).T)
