"""Chen, Christensen and Tamer's (2018) Monte Carlo confidence sets for an identified set."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from quasibayes.core.box import check_names
from quasibayes.intervals.profiles import Statistic, likelihood_ratio
from quasibayes.inference.level_sets import hull
from quasibayes.numerics.differences import energy

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult


@dataclass(frozen=True, eq=False, repr=False)
class IdentifiedSet:
    """Confidence sets for all the parameter values that fit the population equally well.

    Attributes
    ----------
    names : list of str
    alpha : float
    cutoff : float
        The set for the whole vector holds each theta with 2 N (Q_N - min Q_N) <= ``cutoff``.
    """

    names: list[str]
    alpha: float
    cutoff: float
    _ratio: Statistic

    def contains(self, theta: Any) -> Any:
        """Whether the set for the whole vector (their procedure 1) holds ``theta``.

        ``theta`` is a mapping, a vector, or a frame or array with a row for each point.
        """
        if hasattr(theta, "keys"):
            check_names(theta.keys(), self.names, "theta")
            theta = np.transpose([theta[name] for name in self.names if name in theta])
        thetas = np.asarray(theta, dtype=float)
        if thetas.ndim not in (1, 2) or thetas.shape[-1] != len(self.names):
            raise ValueError(
                f"theta has shape {thetas.shape}; pass one value for each of {self.names}, "
                "or a row of them for each point."
            )
        profiler, rows = self._ratio.profiler, np.atleast_2d(thetas)
        inside = profiler.slices.box.contains(rows)
        if inside.any():
            ratios = 2 * energy(profiler.slices.function(rows[inside])) - profiler.floor
            inside[inside] = ratios <= self.cutoff
        return bool(inside[0]) if thetas.ndim == 1 else inside

    def projections(self) -> pd.DataFrame:
        """Each parameter's range over the set for the whole vector; they hold jointly."""
        return self._ranges(self.cutoff)

    def conf_int(self) -> pd.DataFrame:
        """An interval for each parameter's own identified set (their procedure 3)."""
        return self._ranges(self._ratio.critical(self.alpha))

    def _ranges(self, critical: float) -> pd.DataFrame:
        paths = self._ratio.paths(list(range(len(self.names))), critical)
        sets = (self._ratio.profiler.intervals(j, path, critical) for j, path in paths.items())
        return pd.DataFrame(map(hull, sets), self.names)

    def __repr__(self) -> str:
        level = f"{100 * (1 - self.alpha):g}%"
        return f"IdentifiedSet({level}, {self.names}: 2 N (Q_N - min Q_N) <= {self.cutoff:.4g})"


def identified_set(result: "FitResult", alpha: float) -> IdentifiedSet:
    """Take the cutoff from the quasi-likelihood ratio's quantile over the draws."""
    objective = result.objective
    if objective.kind == "loss" or (objective.kind == "moments" and not objective.efficient):
        remedy = (
            "the spread of a loss's posterior is not its sampling spread. Use result.profile(name)"
            if objective.kind == "loss"
            else 'these weights are not efficient. Use weighting="cue", or robust_conf_set(name)'
        )
        raise ValueError(
            f"Monte Carlo confidence sets need a likelihood or efficiently weighted moments: "
            f"{remedy}."
        )
    # It is scale times the ratio that has the ratio's sampling distribution over the draws.
    ratios = 2 * result.scale * result.nobs * (result.criteria - result.extremum.criterion)
    cutoff = float(np.quantile(ratios, 1 - alpha))
    ratio = likelihood_ratio(result, np.ones(len(result.names)))
    return IdentifiedSet(result.names, alpha, cutoff, ratio)
