"""An objective's curvature at an estimate: its own formulas first, else differences."""

from functools import partial

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.inference.curvature import Curvature
from quasibayes.protocol.losses import LossObjective
from quasibayes.protocol.moments import MomentObjective
from quasibayes.numerics import differences
from quasibayes.numerics.newton import Optimum


def curvature_at(evaluate: Evaluator, at: Optimum, box: Box) -> tuple[Curvature, Array | None]:
    """H and Omega at ``at.theta``, and any moments' Jacobian along ``at.basis``."""
    objective, theta, basis = evaluate.objective, at.theta, at.basis
    if isinstance(objective, MomentObjective):
        own = objective.jacobian(theta)
        slopes = _moment_jacobian(evaluate, at, box) if own is None else own @ basis
        _check_finite(slopes, objective.names, theta)
        covariance = objective.moment_covariance(theta)
        return Curvature.from_moments(
            basis, slopes, objective.weight_root(theta), covariance
        ), slopes
    hessian, variance = (
        None if own is None else basis.T @ np.asarray(own) @ basis
        for own in objective.curvature(theta)
    )
    if hessian is None:
        hessian = _hessian(evaluate, at, box)
    _check_finite(hessian, objective.names, theta)
    if variance is None and isinstance(objective, LossObjective):
        scores = scores_along(objective, at, box)
        variance = objective.scheme.covariance(scores) if np.isfinite(scores).all() else None
    return Curvature.from_hessian(basis, hessian, variance), None


def scores_along(objective: LossObjective, at: Optimum, box: Box) -> Array:
    """Each observation's gradient along ``at.basis``, of shape (N, k)."""
    own = objective.scores(at.theta)
    if own is not None:
        return own @ at.basis

    def losses(thetas: Array) -> Array:
        return np.array([objective.losses(theta) for theta in thetas])

    return differences.jacobian(
        losses, at.theta, at.basis, differences.FINE if at.smooth else 0.1, box
    )


def _moment_jacobian(evaluate: Evaluator, at: Optimum, box: Box) -> Array:
    moments = partial(evaluate, "mean_moments")
    if at.smooth:
        return differences.jacobian(moments, at.theta, at.basis, differences.FINE, box)
    return differences.regression_jacobian(moments, at.theta, at.basis, box)


def _hessian(evaluate: Evaluator, at: Optimum, box: Box) -> Array:
    criterion = partial(evaluate, "criterion")
    if at.smooth:
        hessian = differences.gradient_and_hessian(criterion, at.theta, at.basis, 1e-2, box)[1]
        if np.isfinite(hessian).all():  # else the minimum lies at a cliff, as when a support ends
            return hessian
    return differences.regression_hessian(criterion, at.theta, at.basis, box)


def _check_finite(derivative: Array, names: list[str], theta: Array) -> None:
    if not np.isfinite(derivative).all():
        values = dict(zip(names, theta.tolist(), strict=True))
        raise ValueError(
            f"The criterion is not finite right beside theta = {values}, so it has no curvature "
            "there. Mark the edge of the model's domain with bounds."
        )
