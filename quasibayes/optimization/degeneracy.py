"""Errors for criteria that do not pin a parameter down at all."""

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.distributions.joint_prior import Prior
from quasibayes.execution.evaluator import Evaluator
from quasibayes.protocol.moments import MomentObjective
from quasibayes.numerics.newton import Optimum
from quasibayes.numerics.differences import Function, energy


def check_responsive(
    evaluate: Evaluator, objective: MomentObjective, at: Optimum, box: Box
) -> None:
    """Raise if the moments change on their own, or do not change with some parameter."""
    errors = np.linalg.norm(at.basis, axis=1)  # huge for an idle parameter
    idle, steps = np.flatnonzero((errors > np.abs(at.theta) / 2) | box.finite), np.diag(errors)
    with evaluate.speculating():
        centre = evaluate("mean_moments", at.theta[None])
        if not np.allclose(centre, objective.mean_moments(at.theta[None]), 1e-6, 0):
            raise ValueError(
                "The moments differ between two calls at the same theta, so they use fresh random "
                "numbers. Draw all randomness once (in `shocks`, for SimulatedMoments)."
            )
        for multiple in (3, -3, 1e-3, 100, -100):
            if len(idle):
                moved = evaluate("mean_moments", box.clip(at.theta + multiple * steps[idle]))
                idle = idle[((moved == centre) | ~np.isfinite(moved)).all(axis=1)]
    if not len(idle):
        return
    raise ValueError(
        f"No moment responds to {[objective.names[j] for j in idle]}, so the data say "
        "nothing about it. Add a moment that depends on it, or remove it from the parameters; if "
        "it matters only at other values, move the start."
    )


def check_rises(function: Function, theta: Array, root: Array, prior: JointPrior) -> None:
    """Raise if the energy is flat or falling along the ridge of a parameter with no prior.

    ``root`` is that of the Laplace covariance, by which the energy should rise by 4.5 here.
    """
    ridges = 3 * root @ root.T / np.linalg.norm(root, axis=1)[:, None]
    points = np.vstack([theta + ridges, theta - ridges])
    owners = np.tile(np.arange(len(theta)), 2)
    probed = prior.support.contains(points) & prior.default[owners]
    if not probed.any():
        return
    energies = energy(function(np.vstack([theta, points[probed]])))
    flat = np.unique(owners[probed][energies[1:] < energies[0] + 0.05])
    if len(flat):
        raise ValueError(
            f"The criterion does not rise along {[prior.names[j] for j in flat]}, so no finite "
            "estimate exists. The usual causes are perfect separation (a regressor predicts the "
            "outcome exactly) and redundant parameters. Remove the cause, or give these parameters "
            "a proper prior or finite bounds."
        )
