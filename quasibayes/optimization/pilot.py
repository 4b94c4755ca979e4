"""A first estimate with its scale, which centres the default prior and starts every search."""

from dataclasses import dataclass, replace

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.distributions.joint_prior import Prior
from quasibayes.execution.evaluator import Evaluator
from quasibayes.inference.curvature import Curvature
from quasibayes.inference.weighting import covariance_root
from quasibayes.protocol.losses import LossObjective
from quasibayes.protocol.moments import MomentObjective
from quasibayes.protocol.objective import BaseObjective
from quasibayes.optimization.criteria import criterion_function, polish
from quasibayes.optimization.curvature import curvature_at
from quasibayes.optimization.degeneracy import check_rises
from quasibayes.numerics.newton import Optimum, approach, conditional_steps
from quasibayes.numerics.differences import energy
from quasibayes.optimization.first_step import rough_gmm
from quasibayes.optimization.starts import check_start, choose_start, keep_signs, restart

DEFAULT_WIDTH = 10.0  # standard errors on each side of the default box
_CUE_DRIFT = 30.0  # standard errors; a CUE optimum further off has escaped along a plateau


@dataclass(frozen=True, eq=False)
class Pilot:
    """A consistent estimate with the scale of its surroundings.

    Attributes
    ----------
    optimum : Optimum
    rate : float
        The multiple of the criterion that removes a loss's units; one for other objectives.
    laplace_root : ndarray
        L such that L L' is the covariance of exp(-rate N Q_N) near the estimate.
    errors : ndarray
        Robust standard errors.
    """

    optimum: Optimum
    rate: float
    laplace_root: Array
    errors: Array

    def posterior_guess(self, prior: JointPrior, scale: float) -> tuple[Array, Array]:
        """The mode and a covariance root of the Laplace approximation times ``prior``."""
        theta, root = self.optimum.theta, self.laplace_root / np.sqrt(scale)
        if not prior.factors:
            return theta, root

        def function(thetas: Array) -> Array:
            return energy(np.linalg.solve(root, (thetas - theta).T).T) - prior.logpdf(thetas)

        found = approach(function, theta, prior.support, root)
        return found.theta, found.basis

    def default_box(self, scale: float = 1.0, mode: Array | None = None) -> Box:
        """A box around the estimate and around ``mode``, to which a prior has moved it."""
        spread = np.linalg.norm(self.laplace_root, axis=1) / np.sqrt(min(scale, 1.0))
        reach = DEFAULT_WIDTH * np.fmax(self.errors, spread)
        centres = np.array([self.optimum.theta, self.optimum.theta if mode is None else mode])
        return Box(centres.min(axis=0) - reach, centres.max(axis=0) + reach)


def needs_pilot(objective: BaseObjective, prior: JointPrior) -> bool:
    """Whether the objective can give a pilot, or the prior needs one."""
    bare = objective.kind == "criterion" and objective.start is None and objective.pilot() is None
    return bool(prior.default.any()) or not bare


def find_pilot(evaluate: Evaluator, prior: JointPrior, rng: np.random.Generator) -> Pilot:
    """The objective's own pilot, or else a descent with restarts, within the prior's support."""
    objective, box = evaluate.objective, prior.support
    if isinstance(objective, MomentObjective) and objective.weighting != "cue":
        _ = objective.fixed_root  # finding the weights gives a pilot
    own, rate, settled = objective.pilot(), 1.0, False
    if own is None:
        optimum, rate = _search(evaluate, prior, rng)
    else:
        theta, covariance = map(np.asarray, own)
        optimum = Optimum(box.clip(theta), np.inf, covariance_root(covariance), objective.smooth)
        # A descent on a step function cannot improve on a smoothed estimate.
        settled = objective.smooth is False and bool(box.contains(theta))
        independent = isinstance(objective, MomentObjective) and objective.scheme.simple
        if settled and independent and objective.efficient:  # its own covariance is the one
            return Pilot(optimum, rate, optimum.basis, np.sqrt(np.diag(covariance)))

    optimum, curvature, rate = _calibrate(evaluate, optimum, box, rate, settled)
    size = np.sqrt(rate * objective.nobs)
    curvature = curvature.capped(size * conditional_steps(optimum.basis))
    if objective.kind in ("likelihood", "loss") and optimum.smooth:
        with evaluate.speculating():
            check_rises(
                criterion_function(evaluate, rate), optimum.theta, curvature.root / size, prior
            )
    return Pilot(
        optimum, rate, curvature.root / size, np.sqrt(np.diag(curvature.sandwich(objective.nobs)))
    )


def _search(
    evaluate: Evaluator, prior: JointPrior, rng: np.random.Generator
) -> tuple[Optimum, float]:
    """A rough global minimum, and a first rate that is exact in the units of a loss."""
    objective, box, rate = evaluate.objective, prior.support, 1.0
    start = choose_start(evaluate, prior, rng)
    if isinstance(objective, MomentObjective):
        return rough_gmm(evaluate, objective, start, box, rng), rate
    check_start(criterion_function(evaluate), start, objective.names)
    if objective.kind == "loss" and isinstance(objective, LossObjective):
        rate = 1 / (float(objective.losses(start).std()) or 1.0)
    function = criterion_function(evaluate, rate)
    found = restart(evaluate, function, start, approach(function, start, box), box, rng)
    return replace(keep_signs(evaluate, function, start, found, box), smooth=objective.smooth), rate


def _calibrate(
    evaluate: Evaluator, optimum: Optimum, box: Box, rate: float, settled: bool
) -> tuple[Optimum, Curvature, float]:
    """Converge and take the curvature; for a loss, repeat until its rate agrees with that."""
    objective = evaluate.objective
    for _ in range(4):
        optimum = optimum if settled else _settle(evaluate, optimum, box, rate)
        curvature = curvature_at(evaluate, optimum, box)[0]
        if objective.kind != "loss":
            break
        change, rate = curvature.learning_rate / rate, curvature.learning_rate
        optimum = replace(optimum, basis=curvature.root / np.sqrt(rate * objective.nobs))
        if settled or 0.7 < change < 1.4:
            break
    return optimum, curvature, rate


def _settle(evaluate: Evaluator, rough: Optimum, box: Box, rate: float) -> Optimum:
    found, objective = polish(evaluate, rough, box, rate), evaluate.objective
    drift = np.linalg.norm(np.linalg.solve(rough.basis, found.theta - rough.theta))
    if (
        isinstance(objective, MomentObjective)
        and objective.weighting == "cue"
        and drift > _CUE_DRIFT
    ):
        return replace(rough, smooth=found.smooth)
    return found
