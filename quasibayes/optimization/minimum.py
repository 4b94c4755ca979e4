"""From candidate points to the extremum estimate and its inference."""

from dataclasses import replace

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.inference.hypotheses import ChiSquareTest, j_test, one_step_j
from quasibayes.inference.weighting import inverse_root, redundant_moments
from quasibayes.protocol.moments import MomentObjective
from quasibayes.protocol.objective import BLACK_BOX
from quasibayes.results.extremum import ExtremumResult
from quasibayes.optimization.criteria import criterion_function, polish
from quasibayes.optimization.curvature import curvature_at
from quasibayes.numerics.newton import Optimum, approach
from quasibayes.numerics.differences import energy, is_smooth
from quasibayes.numerics.evolution import evolve
from quasibayes.optimization.pilot import Pilot


def minimize(
    evaluate: Evaluator, candidates: Array, pilot: Pilot | None, box: Box, rng: np.random.Generator
) -> Optimum:
    """The lowest point reached from ``candidates``, which come best first, and the pilot."""
    objective = evaluate.objective
    rate = 1.0 if pilot is None else pilot.rate
    function = criterion_function(evaluate, rate)
    if pilot is not None:
        start, candidates = pilot.optimum, np.vstack([candidates, pilot.optimum.theta])
    else:
        start = replace(approach(function, candidates[0], box), smooth=objective.smooth)
        candidates = np.vstack([candidates, start.theta])
    if start.smooth is None:
        start = replace(start, smooth=is_smooth(function, start.theta, start.basis, box))
    if start.smooth:
        starts = _distinct(np.vstack([start.theta, candidates]), start.basis)
        found = [polish(evaluate, replace(start, theta=theta), box, rate) for theta in starts]
        best = min(found, key=lambda optimum: optimum.energy)
        if best.energy <= energy(function(candidates[:1]))[0]:
            return best
        return polish(evaluate, replace(start, theta=candidates[0]), box, rate)
    size = int(np.clip(2 * BLACK_BOX / objective.cost, 32, 512))
    return evolve(function, candidates, start.basis, box, size=size, rounds=20, rng=rng)


def infer(evaluate: Evaluator, optimum: Optimum, box: Box, rate: float) -> ExtremumResult:
    """Standard errors and the J test at ``optimum``."""
    objective, theta = evaluate.objective, optimum.theta
    criterion = float(evaluate("criterion", theta[None])[0])
    curvature, slopes = curvature_at(evaluate, optimum, box)
    test = ChiSquareTest("J test", np.nan, 0, "the objective has no moments")
    jacobian = None
    if isinstance(objective, MomentObjective) and slopes is not None:
        test = _j_test(evaluate, objective, theta, criterion, slopes)
        jacobian = np.linalg.solve(optimum.basis.T, slopes.T).T
    return ExtremumResult(
        names=objective.names,
        nobs=objective.nobs,
        theta=theta,
        criterion=criterion,
        curvature=curvature.rescaled(rate),
        j_test=test,
        jacobian=jacobian,
        basis=optimum.basis,
        smooth=bool(optimum.smooth),
        objective=objective,
    )


def _j_test(
    evaluate: Evaluator, objective: MomentObjective, theta: Array, criterion: float, slopes: Array
) -> ChiSquareTest:
    statistic = 2 * objective.nobs * criterion
    if not objective.efficient:
        covariance = objective.moment_covariance(theta)
        if redundant_moments(covariance).any():
            return ChiSquareTest("J test", np.nan, 0, "the moments' covariance is singular")
        root = inverse_root(covariance, objective.moment_names)
        statistic = one_step_j(
            evaluate("mean_moments", theta[None])[0], slopes, root, objective.nobs
        )
    return j_test(statistic, *slopes.shape)


def _distinct(points: Array, basis: Array, most: int = 4) -> list[Array]:
    """The first few points that lie well apart, and so may belong to different basins."""
    whitened = np.linalg.solve(basis, points.T).T
    chosen: list[Array] = []
    while len(points) and len(chosen) < most:
        chosen.append(points[0])
        apart = np.linalg.norm(whitened - whitened[0], axis=1) > 2 + 2 * np.sqrt(len(basis))
        points, whitened = points[apart], whitened[apart]
    return chosen
