"""The statistics that a fit can profile, and one parameter's profile as users see it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtri

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.intervals.paths import Guide, Paths
from quasibayes.intervals.profiler import Profiler
from quasibayes.intervals.slices import Slices
from quasibayes.inference.level_sets import Intervals
from quasibayes.protocol.moments import MomentObjective
from quasibayes.protocol.objective import BLACK_BOX, BaseObjective
from quasibayes.numerics.differences import Function

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult

_STARTING_DRAWS = 1000
_MAX_INFLATION = 100.0


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """A statistic minimised over all parameters but one.

    Attributes
    ----------
    name : str
        The parameter.
    label : str
        The statistic's name.
    grid, statistic : ndarray
        Increasing values of the parameter, which reach hundreds of standard errors or more where
        bounds allow, and the statistic at each.
    critical : float
    df : int
        The degrees of freedom behind ``critical``.
    conf_set : list of (low, high)
        Where the statistic is at most ``critical``.
    """

    name: str
    label: str
    grid: Array
    statistic: Array
    critical: float
    df: int
    conf_set: Intervals

    def __repr__(self) -> str:
        where = describe_set(self.conf_set)
        return f"Profile of {self.name}: the {self.label} is at most {self.critical:.4g} on {where}"


@dataclass(frozen=True, eq=False)
class Statistic:
    """A statistic with a chi-square limit, which remembers the profiles that it has traced."""

    label: str
    df: int
    profiler: Profiler
    _traced: dict[tuple[tuple[int, ...], float | None], Paths] = field(default_factory=dict)

    def critical(self, alpha: float) -> float:
        """The critical value at level ``alpha``."""
        return float(chdtri(self.df, alpha))

    def paths(self, axes: list[int], critical: float) -> Paths:
        """The profiles of the parameters at ``axes``, precise where they cross ``critical``."""
        rough, sharp = (tuple(axes), None), (tuple(axes), critical)
        with np.errstate(all="ignore"):
            if rough not in self._traced:
                self._traced[rough] = self.profiler.trace(axes)
            if sharp not in self._traced:
                self._traced[sharp] = self.profiler.sharpen(self._traced[rough], critical)
        return self._traced[sharp]


@dataclass(frozen=True, eq=False)
class _FarFunction:
    """A multiple of an objective's method, with NaN where a user's function raises."""

    objective: BaseObjective
    method: str
    multiple: float

    def __call__(self, thetas: Array) -> Array:
        evaluate = Evaluator(self.objective)
        with evaluate.speculating():
            return self.multiple * evaluate(self.method, thetas)


def updated_residuals(objective: BaseObjective) -> Function:
    """Residuals whose squared length is the continuously updated statistic."""
    return _FarFunction(objective, "standardized_moments", np.sqrt(objective.nobs))


def default_statistic(result: "FitResult") -> Statistic:
    """The continuously updated statistic for moments, and otherwise the quasi-likelihood ratio."""
    objective = result.objective
    if not isinstance(objective, MomentObjective):
        return likelihood_ratio(result, _inflation(result))
    df = len(objective.moment_names) - len(result.names) + 1
    slices = _slices(result, updated_residuals(objective), objective.box)
    profiler = _profiler(result, slices, 0.0, np.ones(len(result.names)), df)
    return Statistic("continuously updated statistic", df, profiler)


def likelihood_ratio(result: "FitResult", inflation: Array) -> Statistic:
    """2 N (Q_N - min Q_N) over ``inflation``, within the bounds and the priors that were stated."""
    objective, prior = result.objective, result.prior
    multiple = result.learning_rate * result.nobs
    function = _FarFunction(objective, "criterion", multiple)
    if isinstance(objective, MomentObjective):
        function = _FarFunction(objective, "weighted_moments", np.sqrt(multiple))
    space = Box(
        np.where(prior.default, objective.box.low, prior.support.low),
        np.where(prior.default, objective.box.high, prior.support.high),
    )
    floor = 2 * multiple * result.extremum.criterion
    profiler = _profiler(result, _slices(result, function, space), floor, inflation, 1)
    return Statistic("quasi-likelihood ratio", 1, profiler)


def describe_set(intervals: Intervals) -> str:
    """A union of intervals in words."""
    pieces = [f"[{low:.4g}, {high:.4g}]" for low, high in intervals]
    return " and ".join(pieces).replace("[-inf", "(-inf").replace("inf]", "inf)") or "no value"


def _slices(result: "FitResult", function: Function, box: Box) -> Slices:
    objective = result.objective
    moments = isinstance(objective, MomentObjective)
    return Slices(function, box, result.extremum.smooth, objective.cost >= BLACK_BOX, moments)


def _profiler(
    result: "FitResult", slices: Slices, floor: float, inflation: Array, df: int
) -> Profiler:
    extremum, draws = result.extremum, result.chains.reshape(-1, len(result.names))
    statistic = 2 * result.learning_rate * result.nobs * result.criteria.ravel()
    covariance, sandwich = result.scale * result.posterior_covariance, extremum.cov_params()
    if slices.residuals and not result.objective.efficient:
        covariance = sandwich.to_numpy()  # the posterior's spread is in the units of the weights
    spreads = np.sqrt(np.diag(covariance))
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    within = result.prior.support.contains(extremum.theta)
    thin = max(1, len(draws) // _STARTING_DRAWS)
    guide = Guide(
        centre=extremum.theta if within else draws[statistic.argmin()],
        root=spreads[:, None] * vectors * np.sqrt(eigenvalues.clip(min=1e-14)),
        errors=np.fmin(spreads, np.fmax(np.sqrt(np.diag(sandwich)), 0.1 * spreads)),
        draws=draws[::thin],
        draw_statistic=statistic[::thin],
    )
    return Profiler(slices, floor, inflation, float(chdtri(df, 0.05)), guide)


def _inflation(result: "FitResult") -> Array:
    """Omega over H along each parameter's ridge, by which misspecification inflates the ratio.

    It is at least one, as the scores of a model that fits perfectly say nothing.
    """
    curvature = result.extremum.curvature
    if curvature.meat is None:
        return np.ones(len(result.names))
    sizes = np.linalg.norm(curvature.root, axis=1, keepdims=True)
    ridges = np.linalg.lstsq(curvature.root / sizes, result.posterior_covariance / sizes)[0]
    ratios = (ridges * (curvature.meat @ ridges)).sum(axis=0) / np.square(ridges).sum(axis=0)
    return np.fmax(ratios, 1.0).clip(max=_MAX_INFLATION)
