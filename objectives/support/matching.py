"""What the objectives that match data moments to simulated ones share."""

from functools import cached_property
from typing import Any

import numpy as np

import quasibayes as qb
from quasibayes.core.typing import Array
from quasibayes.inference.weighting import diagonal_root


class MomentMatching(qb.MomentObjective):
    """g is ``data_moments`` less a simulation's, and its covariance may not depend on theta."""

    weightings = (*qb.MomentObjective.weightings, "diagonal")
    simulations: Any
    constant_covariance: Array | None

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
        return diagonal_root(self.moment_covariance(np.asarray(self.start)))

    @cached_property
    def fixed_root(self) -> Array:
        """C with W = C C'. Efficient weights need no first step if S is constant."""
        if self.efficient and self.constant_covariance is not None:
            return self.efficient_root(np.asarray(self.start))
        return super().fixed_root

    def describe(self, estimate: qb.ExtremumResult) -> qb.Summary:
        """The number of simulations, and the data's moments beside the fitted ones."""
        facts = {**super().describe(estimate).facts, "Simulations": f"{self.simulations:g}"}
        table = qb.Table(estimate.fitted_moments(), "Moments at the extremum estimate")
        return qb.Summary("simulated moments", facts, [table])
