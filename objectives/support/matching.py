"""What the objectives that match data moments to simulated ones share."""

from typing import Any

import numpy as np

import quasibayes as qb
from quasibayes.modelling import Array, Estimated, diagonal_root


class MomentMatching(qb.MomentObjective):
    """g is ``data_moments`` less a simulation's, and its covariance may not depend on theta."""

    weightings = (*qb.MomentObjective.weightings, "diagonal")
    simulations: Any
    constant_covariance: Any
    _start_covariance: Array

    def moments_and_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S for each row of ``thetas``."""
        if self.constant_covariance is None:
            return super().moments_and_covariances(thetas)
        return self.mean_moments(thetas), np.tile(self.constant_covariance, (len(thetas), 1, 1))

    def moment_covariance(self, theta: Array) -> Array:
        """S at one theta."""
        if self.constant_covariance is None:
            return super().moment_covariance(theta)
        return self.constant_covariance

    def initial_root(self) -> Array:
        """Inverse standard deviations at the start, so that the moments' units do not matter."""
        return diagonal_root(self._start_covariance)

    @property
    def constant_weights(self) -> bool:  # type: ignore[override]
        """Whether S does not depend on theta, so that two-step weights need no first step."""
        return self.constant_covariance is not None

    def describe(self, estimate: Estimated) -> qb.Summary:
        """The number of simulations, and the data's moments beside the fitted ones."""
        facts = {**super().describe(estimate).facts, "Simulations": f"{self.simulations:g}"}
        table = qb.Table(estimate.fitted_moments(), "Moments at the extremum estimate")
        return qb.Summary("simulated moments", facts, [table])


def without_rounding(covariance: Array, values: Array) -> Array:
    """The covariance, with zeros for statistics that vary only by rounding error."""
    varying = np.abs(np.diag(covariance)) > np.square(1e-12 * values)
    return covariance * np.outer(varying, varying)
