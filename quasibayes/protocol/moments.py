"""The base of objectives built from moment conditions."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from quasibayes.core.box import Bounds
from quasibayes.core.limits import MAX_MOMENTS, check_limit
from quasibayes.core.typing import Array
from quasibayes.inference.sampling_scheme import SamplingScheme
from quasibayes.inference.weighting import inverse_root, read_weight_matrix, standardize
from quasibayes.protocol.objective import BLACK_BOX, BaseObjective
from quasibayes.tables.documents import Summary

if TYPE_CHECKING:
    from quasibayes.results.extremum import ExtremumResult
    from quasibayes.search.descent import Optimum

_BATCH_VALUES = 1 << 21  # covariance entries held at once
_MAX_ITERATIONS = 200


class MomentObjective(BaseObjective):
    """Q_N = g'Wg / 2 for the mean g of :meth:`contributions`, which subclasses write.

    Override :meth:`mean_moments` and :meth:`moments_and_covariances` for faster batches.

    Parameters
    ----------
    names, moment_names : sequence of str
    scheme : SamplingScheme
        The number of rows, with their weights and dependence.
    weighting : {"cue", "two-step", "iterated", "identity"} or array-like
        "cue" inverts the moments' covariance S at every theta. "two-step" inverts it at a first
        estimate, and "iterated" repeats that until the estimate settles.
    start, bounds
        As for :class:`BaseObjective`.

    Attributes
    ----------
    weightings : tuple of str
        The names that ``weighting`` may take. A name that a subclass adds means
        :meth:`initial_root`, unless it overrides :attr:`fixed_root`.
    data_moments : ndarray or None
        The data's moments, if g is their difference from a model's.
    """

    kind = "moments"
    data_moments: Array | None = None
    _last_step: "Optimum | None" = None
    cost = BLACK_BOX
    weightings: tuple[str, ...] = ("cue", "two-step", "iterated", "identity")

    def __init__(
        self,
        names: Sequence[str],
        moment_names: Sequence[str],
        scheme: SamplingScheme,
        weighting: Any = "cue",
        *,
        start: Any = None,
        bounds: Bounds | None = None,
    ) -> None:
        super().__init__(names, scheme.nobs, start=start, bounds=bounds)
        self.moment_names, self.scheme = list(moment_names), scheme
        count = len(self.moment_names)
        check_limit(count, MAX_MOMENTS, "moments", "combine or drop some")
        if count < len(self.names):
            raise ValueError(
                f"There are fewer moments ({count}) than parameters ({len(self.names)}), so the "
                "model is not identified. Add moments or fix some parameters."
            )
        if not isinstance(weighting, str):
            self.fixed_root = read_weight_matrix(weighting, count)
            weighting = "matrix"
        elif weighting not in self.weightings:
            raise ValueError(
                f"weighting is {weighting!r}; pass one of {list(self.weightings)} or a matrix."
            )
        self.weighting = weighting
        self.efficient = weighting in ("cue", "two-step", "iterated")

    def contributions(self, theta: Array) -> Array:
        """The moment conditions of each observation, of shape (N, m)."""
        raise NotImplementedError

    def jacobian(self, theta: Array) -> Array | None:
        """The derivative G of g, of shape (m, k); None leaves it to the engine."""
        return None

    def initial_root(self) -> Array:
        """C for the first step's weighting matrix C C'."""
        return np.eye(len(self.moment_names))

    def estimate_with(self, root: Array, previous: Array | None) -> tuple[Array, float]:
        """A step of two-step or iterated weighting: the estimate under weights ``root root'``.

        Returns the estimate and its precision, in standard errors. ``previous`` is the last
        step's estimate.
        """
        from quasibayes.search.first_step import weighted_estimate  # which imports this module

        self._last_step = found = weighted_estimate(self, root, self._last_step)
        if found.smooth:
            self.smooth = True
        return found.theta, 1e-6 if found.smooth else 0.5

    def pilot(self) -> tuple[Array, Array] | None:
        """The last step of two-step or iterated weighting, if a search found it."""
        found = self._last_step
        return None if found is None else (found.theta, found.basis @ found.basis.T)

    def mean_moments(self, thetas: Array) -> Array:
        """The mean moments g for each row of ``thetas``, of shape (batch, m)."""
        return np.array([self.scheme.mean(self.contributions(theta)) for theta in thetas])

    def moments_and_covariances(self, thetas: Array) -> tuple[Array, Array]:
        """The moments g and S = Var(sqrt(N) g) for each row of ``thetas``."""
        means, covariances = [], []
        for theta in thetas:
            rows = self.contributions(theta)
            means.append(self.scheme.mean(rows))
            covariances.append(self.scheme.covariance(rows, means[-1]))
        return np.array(means), np.array(covariances)

    def moment_covariance(self, theta: Array) -> Array:
        """S at one theta."""
        with np.errstate(all="ignore"):
            return self.moments_and_covariances(theta[None])[1][0]

    def standardized_moments(self, thetas: Array) -> Array:
        """The moments in units of their own covariance at each theta, whatever the weighting.

        N times the squared length of a row is the continuously updated statistic.
        """
        size = max(1, _BATCH_VALUES // len(self.moment_names) ** 2)
        batches = (thetas[first : first + size] for first in range(0, len(thetas), size))
        return np.concatenate([standardize(*self.moments_and_covariances(t)) for t in batches])

    def weighted_moments(self, thetas: Array) -> Array:
        """C'g for each row of ``thetas``, where W = C C'."""
        if self.weighting == "cue":
            return self.standardized_moments(thetas)
        # One product a row, so that a value does not depend on the batch around it.
        return (self.mean_moments(thetas)[:, None, :] @ self.fixed_root)[:, 0]

    def criteria(self, thetas: Array) -> Array:
        """G'Wg / 2 for each row of ``thetas``."""
        return np.square(self.weighted_moments(thetas)).sum(axis=1) / 2

    def efficient_root(self, theta: Array) -> Array:
        """C with C C' = inv(S) at ``theta``; a singular S raises an error."""
        return inverse_root(self.moment_covariance(theta), self.moment_names)

    def weight_root(self, theta: Array) -> Array:
        """C with W = C C' at ``theta``."""
        return self.efficient_root(theta) if self.weighting == "cue" else self.fixed_root

    @cached_property
    def fixed_root(self) -> Array:
        """C with W = C C', for every weighting but "cue"."""
        if self.weighting == "identity":
            return np.eye(len(self.moment_names))
        root, theta = self.initial_root(), None
        for _ in range({"two-step": 1, "iterated": _MAX_ITERATIONS}.get(self.weighting, 0)):
            previous, (theta, precision) = theta, self.estimate_with(root, theta)
            root = self.efficient_root(theta)
            if previous is not None:
                change = np.diff(self.mean_moments(np.array([previous, theta])), axis=0) @ root
                if np.sqrt(self.nobs) * np.linalg.norm(change) <= precision:
                    break
        if theta is not None:
            self.start = self.box.clip(theta)
        return root

    def describe(self, estimate: "ExtremumResult") -> Summary:
        """The weighting and the variance estimator."""
        facts = {
            "Moments": str(len(self.moment_names)),
            "Weighting": self.weighting,
            "Variance": str(self.scheme),
        }
        return Summary(type(self).__name__, facts, [], [])
