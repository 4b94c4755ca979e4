"""Chen, Christensen and Tamer's (2018) Monte Carlo confidence sets for an identified set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from quasibayes.core.box import read_points
from quasibayes.inference.level_sets import hull
from quasibayes.intervals.profiler import Profiler
from quasibayes.intervals.profiles import Landscape
from quasibayes.numerics.differences import energy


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
    _ratio: Profiler

    def contains(self, theta: Any) -> Any:
        """Whether the set for the whole vector (their procedure 1) holds ``theta``.

        ``theta`` is a mapping, a vector, or a frame or array with a row for each point.
        """
        thetas = read_points(theta, self.names)
        profiler, rows = self._ratio, np.atleast_2d(thetas)
        inside = profiler.slices.box.contains(rows)
        if inside.any():
            ratios = profiler.calibrate(
                0, rows[inside, 0], 2 * energy(profiler.slices.function(rows[inside]))
            )
            inside[inside] = ratios <= self.cutoff
        return bool(inside[0]) if thetas.ndim == 1 else inside

    def projections(self) -> pd.DataFrame:
        """Each parameter's range over the set for the whole vector; they hold jointly."""
        return self._ranges(self.cutoff)

    def conf_int(self) -> pd.DataFrame:
        """An interval for each parameter's own identified set (their procedure 3)."""
        return self._ranges(float(chdtri(1, self.alpha)))

    def _ranges(self, critical: float) -> pd.DataFrame:
        paths = self._ratio.sets(list(range(len(self.names))), critical)
        sets = (self._ratio.intervals(j, path, critical) for j, path in paths.items())
        return pd.DataFrame(map(hull, sets), self.names)

    def __repr__(self) -> str:
        level = f"{100 * (1 - self.alpha):g}%"
        return f"IdentifiedSet({level}, {self.names}: 2 N (Q_N - min Q_N) <= {self.cutoff:.4g})"


def identified_set(landscape: Landscape, scale: float, alpha: float) -> IdentifiedSet:
    """Take the cutoff from the quasi-likelihood ratio's quantile over the landscape's draws."""
    objective, offers, remedy = landscape.evaluate.objective, landscape.evaluate.offers, ""
    if "arbitrary units" in offers:
        remedy = "the spread of a loss's posterior is not its sampling spread. Use profile(name)"
    elif "moments" in offers and "efficient" not in offers:
        remedy = 'these weights are not efficient. Use weighting="cue", or robust_conf_set(name)'
    if remedy:
        raise ValueError(
            "Monte Carlo confidence sets need a likelihood or efficiently weighted moments: "
            f"{remedy}."
        )
    assert landscape.draws is not None
    # It is scale times the ratio that has the ratio's sampling distribution over the draws.
    ratios = 2 * scale * objective.nobs * (landscape.draws[1] - landscape.minimum.criterion)
    ratio = landscape.likelihood_ratio(np.ones(len(objective.names)))
    return IdentifiedSet(objective.names, alpha, float(np.quantile(ratios, 1 - alpha)), ratio)
