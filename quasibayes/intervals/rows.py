"""Each row's moments and Jacobian, in the few forms that the corrections ask for."""

from typing import Protocol

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.inference.regression import regress, weighted_cross_product
from quasibayes.inference.sampling_scheme import SamplingScheme
from quasibayes.numerics import differences
from quasibayes.numerics.newton import Optimum
from quasibayes.optimization.curvature import LocalMoments
from quasibayes.protocol.moments import STEPWISE
from quasibayes.protocol.records import Slopes


class Rows(Protocol):
    """The rows' moments g_i and Jacobians J_i.

    Attributes
    ----------
    contributions : ndarray or None
    jacobian : ndarray
        The mean of J_i.
    exact : bool
        False if J_i is a kernel estimate.
    has_first_stage : bool
        Whether the instruments are known. If not, :meth:`noise` includes what they predict.
    instrumented : list of int
        The parameters whose identification rests on a noisy Jacobian.
    further_covariance : ndarray
        The part of S that the rows do not show, such as simulation noise.
    """

    contributions: Array | None
    jacobian: Array
    exact: bool
    has_first_stage: bool
    instrumented: list[int]
    further_covariance: Array

    def noise(self, combinations: Array, direction: Array) -> Array:
        """Each row's first-stage error in ``combinations' J_i direction``."""

    def transposed(self, vector: Array) -> Array:
        """Each J_i' times ``vector``, of shape (N, k)."""

    def leverages(self, combinations: Array, root: Array) -> Array | None:
        """Each cluster's share of ``combinations' G root``, or each row's share of its trace."""

    def kernel_df(self, influence: Array, covariance: Array) -> Array | float:
        """The degrees of freedom for the noise that a kernel adds to each variance."""


class FactoredRows(Rows):
    """Rows whose Jacobians are instruments times regressors."""

    has_first_stage = True

    def __init__(self, slopes: Slopes, scheme: SamplingScheme, weighting: str) -> None:
        self._z, self._x, self._scheme = slopes.instruments, slopes.regressors, scheme
        self._slopes = -(np.ones(scheme.nobs) if slopes.densities is None else slopes.densities)
        self._endogenous, self.exact = slopes.endogenous, slopes.densities is None
        self._from_instruments = weighting not in (*STEPWISE, "cue", "identity", "matrix")
        m, terms = self._z.shape[1], scheme.weights * self._slopes / scheme.nobs
        self.jacobian = weighted_cross_product(self._z, terms, self._x)
        self.further_covariance = np.zeros((m, m))
        self.instrumented = np.flatnonzero(slopes.endogenous).tolist()
        self._errors = self._x[:, slopes.endogenous]
        if self.instrumented:
            self._errors = self._errors - self._z @ regress(self._errors, self._z, scheme.weights)
        known = slopes.residuals is not None
        self.contributions = self._z * np.asarray(slopes.residuals)[:, None] if known else None

    def noise(self, combinations: Array, direction: Array) -> Array:
        """The instruments times the first stage's errors, without a kernel's own noise."""
        errors, z = self._errors @ direction[self._endogenous], self._z @ combinations
        if not self.exact:  # a kernel partials out the controls noisily
            controls = self._x[:, ~self._endogenous]
            z -= controls @ regress(z, controls, self._scheme.weights)
        return z * (self._scheme.mean(self._slopes) * errors)[:, None]

    def transposed(self, vector: Array) -> Array:
        """Weights from the instruments' own products, as in 2SLS, cancel the regressors' fits."""
        x = self._x
        if self._from_instruments:
            x = np.zeros_like(x)
            x[:, self._endogenous] = self._errors
        return x * (self._slopes * (self._z @ vector))[:, None]

    def leverages(self, combinations: Array, root: Array) -> Array | None:
        """The diagonal of the hat matrix, or its block for each cluster."""
        scheme = self._scheme
        if scheme.lags is not None:
            return None
        if not self.exact and scheme.pooling is None:  # induced smoothing allows for leverage
            return np.zeros(scheme.nobs)
        left, right = self._z @ combinations * (self._slopes / scheme.nobs)[:, None], self._x @ root
        if scheme.pooling is None:
            return scheme.weights * np.einsum("ij,ij->i", left, right)
        return np.stack([scheme.pool(right * column[:, None]) for column in left.T], axis=1)

    def kernel_df(self, influence: Array, covariance: Array) -> Array | float:
        """The effective number of rows on which each standard error rests."""
        if self.exact:
            return np.inf
        directions = covariance / np.diag(covariance)
        terms = self._x @ directions
        if self.instrumented:
            terms -= self._errors @ directions[self._endogenous]
        terms *= self._z @ influence
        terms *= self._slopes[:, None]
        return self._scheme.nobs / np.abs(np.diag(self._scheme.covariance(terms))).clip(min=1e-200)


class DenseRows(Rows):
    """Rows of any moments, with Jacobians by differences where those are derivatives."""

    exact, has_first_stage = True, False

    def __init__(self, evaluate: Evaluator, at: Optimum, moments: LocalMoments, box: Box) -> None:
        self._scheme, self.jacobian = evaluate.objective.scheme, moments.jacobian
        self.contributions = rows = evaluate("contributions", at.theta[None])[0]
        self.further_covariance = moments.covariance - self._scheme.covariance(rows)
        (m, k), self._jacobians, self.instrumented = self.jacobian.shape, None, []
        if not at.smooth:
            return
        slopes = differences.jacobian(
            lambda thetas: evaluate("contributions", thetas).reshape(len(thetas), -1),
            *(at.theta, at.basis, differences.FINE, box),
        )
        self._jacobians = jacobians = (slopes @ np.linalg.inv(at.basis)).reshape(-1, m, k)
        # Symmetric Jacobians are the Hessians of a loss, such as OLS's, which has no instruments.
        sizes = np.sqrt(np.square(jacobians).mean(axis=0))
        sizes = np.sqrt(np.outer(np.diag(sizes), np.diag(sizes)))
        if (
            m > k
            or (np.abs(jacobians - jacobians.mT) > 1e-3 * sizes + 1e-3 * np.abs(jacobians)).any()
        ):
            self.instrumented = list(range(k))

    def noise(self, combinations: Array, direction: Array) -> Array:
        """The Jacobians' departures from their mean."""
        flat = np.asarray(self._jacobians).reshape(self._scheme.nobs, -1)
        slopes = flat @ np.kron(combinations, direction[:, None])
        return slopes - self._scheme.mean(slopes)

    def transposed(self, vector: Array) -> Array:
        """Each J_i' times ``vector``."""
        return vector @ np.asarray(self._jacobians)

    def leverages(self, combinations: Array, root: Array) -> Array | None:
        """None, for equal leverages, if the rows have no derivatives."""
        scheme, k = self._scheme, len(root)
        if self._jacobians is None or scheme.lags is not None:
            return None
        flat = self._jacobians.reshape(scheme.nobs, -1) / scheme.nobs
        if scheme.pooling is None:
            return scheme.weights * (flat @ (combinations @ root.T).ravel())
        return combinations.T @ scheme.pool(flat).reshape(-1, len(combinations), k) @ root

    def kernel_df(self, influence: Array, covariance: Array) -> Array | float:
        """No kernel is used."""
        return np.inf
