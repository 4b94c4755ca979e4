"""GMM under fixed weights, which is safe from far away, where the CUE criterion is flat."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.inference.weighting import diagonal_root, inverse_root, redundant_moments
from quasibayes.protocol.moments import MomentObjective
from quasibayes.optimization.criteria import fixed_weights
from quasibayes.optimization.degeneracy import check_responsive
from quasibayes.numerics.newton import Optimum, approach, refine
from quasibayes.optimization.starts import check_start, default_start, keep_signs, restart


def rough_gmm(
    evaluate: Evaluator,
    objective: MomentObjective,
    start: Array,
    box: Box,
    rng: np.random.Generator,
) -> Optimum:
    """Iterated GMM to within a standard error, with errors for moments that cannot work."""
    # Far from the estimate correlations mislead, and a step's moment may be constant.
    covariance, squares = (
        objective.moment_covariance(start),
        evaluate("mean_moments", start[None])[0] ** 2,
    )
    constant = np.diag(covariance) < 1e-8 * squares
    first = fixed_weights(evaluate, diagonal_root(covariance + np.diag(constant * squares)))
    check_start(first, start, objective.names)
    found = keep_signs(evaluate, first, start, approach(first, start, box), box)
    optimum = _reweigh(evaluate, objective, found, start, box)
    # Moments that are close to zero cannot be much bettered; others may sit in a local minimum.
    if chdtrc(len(objective.moment_names), 2 * optimum.energy) < 0.01:
        rival = restart(evaluate, first, start, found, box, rng)
        if rival is not found:
            rival = _reweigh(evaluate, objective, rival, start, box)
            optimum = min(optimum, rival, key=lambda candidate: candidate.energy)
    check_responsive(evaluate, objective, optimum, box)
    objective.efficient_root(optimum.theta)  # names redundant moments before any long work
    return replace(optimum, smooth=objective.smooth)


def _reweigh(
    evaluate: Evaluator, objective: MomentObjective, optimum: Optimum, previous: Array, box: Box
) -> Optimum:
    """Update the weights and descend again, until the estimate stays put."""
    for round_ in range(5):
        moved = np.linalg.norm(np.linalg.solve(optimum.basis, optimum.theta - previous))
        covariance = objective.moment_covariance(optimum.theta)
        if (round_ and moved < 3) or redundant_moments(covariance).any():
            break
        function = fixed_weights(evaluate, inverse_root(covariance, objective.moment_names))
        previous = optimum.theta
        optimum = approach(function, previous, box, None if moved > 100 else optimum.basis)
    return optimum


def weighted_estimate(objective: MomentObjective, root: Array, near: Optimum | None) -> Optimum:
    """The estimate under the weights ``root @ root.T``, from ``near`` or else from the start."""
    evaluate, box = Evaluator(objective), objective.box
    if near is None:
        near = rough_gmm(
            evaluate, objective, default_start(objective, box), box, np.random.default_rng(0)
        )
    return refine(fixed_weights(evaluate, root), near, box, keep_basis=True)
