"""Checks of a fitted model: its moments, their influence, and the information equality."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from quasibayes.core.typing import Array
from quasibayes.inference.hypotheses import ChiSquareTest
from quasibayes.inference.sensitivity import Sensitivity, sensitivity_measures
from quasibayes.protocol.losses import LossObjective
from quasibayes.protocol.moments import MomentObjective
from quasibayes.numerics.differences import stencil

if TYPE_CHECKING:
    from quasibayes.results.extremum import ExtremumResult


def fitted_moments(estimate: "ExtremumResult", theta: Array) -> pd.DataFrame:
    """The moments at ``theta``, beside the data's where the objective matches them."""
    objective = _with_moments(estimate, "fitted_moments")
    difference = objective.mean_moments(theta[None])[0]
    errors = np.sqrt(np.diag(objective.moment_covariance(theta)) / objective.nobs)
    table = pd.DataFrame({"difference": difference, "s.e.": errors}, objective.moment_names)
    if objective.data_moments is not None:
        table.insert(0, "data", objective.data_moments)
        table.insert(1, "fitted", objective.data_moments - difference)
    return table


def sensitivity(estimate: "ExtremumResult") -> Sensitivity:
    """The sensitivity measures at the extremum estimate."""
    objective = _with_moments(estimate, "sensitivity")
    root, covariance = (
        objective.weight_root(estimate.theta),
        objective.moment_covariance(estimate.theta),
    )
    measures = sensitivity_measures(np.asarray(estimate.jacobian), root @ root.T, covariance)
    return Sensitivity(*(pd.DataFrame(m, estimate.names, objective.moment_names) for m in measures))


def information_test(estimate: "ExtremumResult") -> ChiSquareTest:
    """Test that the trace of inv(H) Omega is k, as it is for a correct likelihood."""
    objective, name, k = estimate.objective, "Information-equality test", len(estimate.names)
    if objective.kind != "likelihood" or not isinstance(objective, LossObjective):
        return ChiSquareTest(name, np.nan, 0, "the objective gives no log density for each row")
    if not estimate.smooth or estimate.nobs <= k + 1:
        return ChiSquareTest(name, np.nan, 0, "the likelihood is not smooth or has too few rows")
    width, axes = 0.05 / np.sqrt(estimate.nobs), np.vstack([np.eye(k), -np.eye(k), np.zeros(k)])
    values, _, shrunk = stencil(
        lambda thetas: np.array([objective.losses(theta) for theta in thetas]),
        estimate.theta,
        estimate.curvature.root,
        width * axes,
        objective.box,
    )
    above, below, step = values[:k], values[k:-1], width * shrunk
    scores = (above - below).T / (2 * step)
    gaps = np.square(scores).sum(axis=1) - (above + below - 2 * values[-1]).sum(axis=0) / step**2
    # Estimating theta removes the part of the gaps that the scores explain.
    rows = np.column_stack([gaps, scores])
    covariance = objective.scheme.covariance(rows)
    variance = (
        covariance[0, 0]
        - covariance[0, 1:] @ np.linalg.lstsq(covariance[1:, 1:], covariance[0, 1:])[0]
    )
    if not variance > 1e-6 * covariance[0, 0] + 1e-10:
        return ChiSquareTest(name, np.nan, 0, "this model satisfies the equality in any sample")
    return ChiSquareTest(
        name, float(estimate.nobs * objective.scheme.mean(gaps) ** 2 / variance), 1
    )


def _with_moments(estimate: "ExtremumResult", method: str) -> MomentObjective:
    if not isinstance(estimate.objective, MomentObjective):
        raise TypeError(
            f"{method}() needs moment conditions, which {type(estimate.objective).__name__} lacks. "
            "Call it on a fresh fit of a moment objective."
        )
    return estimate.objective
