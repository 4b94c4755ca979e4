"""An objective's criterion as a function for the descent."""

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.protocol.moments import MomentObjective
from quasibayes.numerics.newton import Optimum, refine
from quasibayes.numerics.differences import Function


def criterion_function(evaluate: Evaluator, rate: float = 1.0) -> Function:
    """The energy ``rate`` N Q_N, as residuals where the objective has moments."""
    objective = evaluate.objective
    if not isinstance(objective, MomentObjective):
        return lambda thetas: rate * objective.nobs * evaluate("criterion", thetas)
    if objective.weighting != "cue":
        return fixed_weights(evaluate, objective.fixed_root)
    return lambda thetas: np.sqrt(objective.nobs) * evaluate("standardized_moments", thetas)


def fixed_weights(evaluate: Evaluator, root: Array) -> Function:
    """A moment objective's residuals under the weights ``root @ root.T``."""
    scaled = np.sqrt(evaluate.objective.nobs) * root

    def residuals(thetas: Array) -> Array:
        means = evaluate("mean_moments", thetas)
        with np.errstate(invalid="ignore", over="ignore"):
            return means @ scaled

    return residuals


def polish(evaluate: Evaluator, optimum: Optimum, box: Box, rate: float = 1.0) -> Optimum:
    """Descend on the objective's own criterion."""
    # Under inefficient weights, unit curvature is not a standard error.
    keep = isinstance(evaluate.objective, MomentObjective)
    return refine(criterion_function(evaluate, rate), optimum, box, keep_basis=keep)
