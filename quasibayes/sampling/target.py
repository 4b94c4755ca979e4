"""The quasi-posterior density, which keeps a record of what it has seen."""

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.distributions.joint_prior import Prior
from quasibayes.execution.evaluator import Evaluator


class Target:
    """exp(-factor N Q_N) times a prior. The criterion is never called outside the prior.

    Attributes
    ----------
    population : int
        How many particles to explore with, given the objective's cost and the wanted ``ess``.
    proposals : int
        Points asked about, inside the prior or not; what a budget limits.
    rejected : int
        Points with a non-finite criterion.
    rejected_theta : ndarray or None
        The first of them.
    best_theta : ndarray or None
        The point with the lowest criterion.
    """

    def __init__(
        self, evaluate: Evaluator, prior: JointPrior, factor: float, ess: float = 4000
    ) -> None:
        self.evaluate, self.prior = evaluate, prior
        self._multiple = factor * evaluate.objective.nobs
        k, affordable = len(prior.names), min(4096 / evaluate.objective.cost, 2048)
        self.population = int(max(affordable, min(min(ess, 4000) / (4 * k), 512), 96, 6 * k))
        self.proposals = self.rejected = 0
        self.rejected_theta: Array | None = None
        self.best_theta: Array | None = None
        self._best_energy = np.inf

    def __call__(self, thetas: Array) -> tuple[Array, Array]:
        """The log prior and the energy, factor N Q_N, of each row; a rejected row has inf."""
        self.proposals += len(thetas)
        log_prior = self.prior.logpdf(thetas)
        inside = log_prior > -np.inf
        energies = np.full(len(thetas), np.inf)
        if not inside.any():
            return log_prior, energies
        with np.errstate(over="ignore"):
            energies[inside] = self._multiple * self.evaluate("criterion", thetas[inside])
        failed = inside & ~np.isfinite(energies)
        if failed.any():
            energies[failed] = np.inf
            self.rejected += int(failed.sum())
            if self.rejected_theta is None:
                self.rejected_theta = thetas[failed.argmax()].copy()
        lowest = energies.argmin()
        if energies[lowest] < self._best_energy:
            self.best_theta, self._best_energy = thetas[lowest].copy(), energies[lowest]
        return log_prior, energies
