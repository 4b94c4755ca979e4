"""The quasi-posterior's draws and the inference that they give."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.core.box import check_names
from quasibayes.core.typing import Array, Seed
from quasibayes.distributions.joint_prior import Prior
from quasibayes.intervals.fallback import replace_intervals
from quasibayes.intervals.partial import IdentifiedSet, identified_set
from quasibayes.intervals.profiles import Profile, Statistic, default_statistic
from quasibayes.intervals.screen import screen
from quasibayes.intervals.sensitivity import prior_sensitivity
from quasibayes.inference.level_sets import Intervals
from quasibayes.results.derived import Derived, derive
from quasibayes.results.estimate import Estimate, check_alpha
from quasibayes.results.extremum import ExtremumResult
from quasibayes.results.summary import summarize
from quasibayes.sampling.diagnostics import Diagnostics
from quasibayes.tables.documents import Summary, Table


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(Estimate):
    """Draws from a quasi-posterior, beside the extremum estimate.

    Attributes
    ----------
    chains : ndarray
        The draws, of shape (walker, step, parameter). Walkers are independent chains.
    criteria : ndarray
        Q_N at each draw, of shape (walker, step).
    scale : float
    learning_rate : float
        The multiple of a loss that removes its units; one for moments and likelihoods.
    prior : JointPrior
    extremum : ExtremumResult
        The minimiser within the prior that the user stated; never worse than the best draw.
    adjusted : ndarray
        The sandwich covariance with inv(H) taken from the draws.
    diagnostics : Diagnostics
    identification : dict
        Plain values, filled when first needed: ``"flags"`` holds :attr:`flagged`, and a key such
        as ``"0.05"`` the intervals, p-values and notes that replace the usual ones at that alpha.
    """

    chains: Array
    criteria: Array
    scale: float
    learning_rate: float
    prior: JointPrior
    extremum: ExtremumResult
    adjusted: Array
    diagnostics: Diagnostics
    identification: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for shared in ("names", "nobs", "objective"):
            object.__setattr__(self, shared, getattr(self.extremum, shared))

    @property
    def draws(self) -> pd.DataFrame:
        """All draws, with a column for each parameter."""
        return pd.DataFrame(self._flat, columns=self.names, copy=True)

    @property
    def params(self) -> pd.Series:
        """The posterior mean."""
        return pd.Series(self._mean, self.names, copy=True)

    @property
    def standard_errors(self) -> pd.DataFrame:
        """The ``posterior``, ``laplace``, ``sandwich`` and ``adjusted`` standard errors."""
        errors = self.extremum.standard_errors
        errors.insert(0, "posterior", np.sqrt(np.diag(self.posterior_covariance)))
        return errors.assign(adjusted=np.sqrt(np.diag(self.adjusted)))

    @property
    def bse_source(self) -> str:
        """The column of ``standard_errors`` behind ``bse``.

        That is "posterior" or "adjusted"; or "sandwich", if the weights defeat the adjustment.
        """
        if self.objective.efficient and self.scale == 1:
            return "posterior"
        if self.objective.kind == "moments" and not self.objective.efficient and self.flagged:
            return "sandwich"
        return "adjusted" if np.isfinite(self.adjusted).all() else "posterior"

    @cached_property
    def posterior_covariance(self) -> Array:
        """The covariance of the draws."""
        return np.atleast_2d(np.cov(self._flat, rowvar=False))

    @property
    def flagged(self) -> dict[str, str]:
        """The parameters whose usual interval would fail, each with a word for the reason."""
        if "flags" not in self.identification:
            self.identification["flags"] = screen(self)
        return dict(self.identification["flags"])

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for a zero parameter: normal, or for flagged ones from the profile."""
        values = super().pvalues
        for name, value in self._replaced(0.05)["pvalues"].items():
            values[name] = value
        return values

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix behind ``bse``."""
        posterior = self.scale * self.posterior_covariance
        if self.bse_source == "posterior":
            return self._label(posterior)
        if self.bse_source == "sandwich":
            return self.extremum.cov_params()
        # Cut-off draws or vanishing scores shrink the adjusted variance, so top it up.
        lacking = np.sqrt((1 - np.diag(self.adjusted) / np.diag(posterior)).clip(min=0))
        lacking *= np.isin(self.names, list(self.flagged))
        return self._label(self.adjusted + np.outer(lacking, lacking) * posterior)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """1 - ``alpha`` intervals, with the lower ends in column 0 and the upper in column 1.

        These are posterior quantiles where ``bse`` is the posterior's; a likelihood's are
        stretched by the ratio of ``bse`` to the posterior sd. Otherwise, and for a lopsided
        posterior from step moments, they are the mean plus or minus a normal quantile times
        ``bse``. For a :attr:`flagged` parameter the interval spans the set of :meth:`profile`,
        and its ends may be infinite.
        """
        ends = super().conf_int(alpha)
        if self.bse_source == "posterior" or self.objective.kind == "likelihood":
            quantiles = np.quantile(self._flat, [alpha / 2, 1 - alpha / 2], axis=0)
            stretch = self.bse.to_numpy() / np.sqrt(np.diag(self.posterior_covariance))
            quantiles += (stretch - 1) * (quantiles - self._mean)
            ends = ends.where(self._lopsided[:, None].repeat(2, axis=1), quantiles.T)
        ends = ends.clip(self.objective.box.low, self.objective.box.high, axis=0)
        for name, interval in self._replaced(alpha)["intervals"].items():
            ends.loc[name] = interval
        return ends

    def robust_conf_set(self, name: str, alpha: float = 0.05) -> Intervals:
        """The identification-robust 1 - ``alpha`` set for one parameter of a moment objective.

        It holds the values at which the continuously updated statistic, minimised over the other
        parameters within the objective's bounds, is at most the chi2(m - k + 1) critical value.
        Neither the prior nor the weighting matters.

        Returns
        -------
        list of (low, high)
            Ends may be infinite. The list is empty if the data reject the model.
        """
        if self.objective.kind != "moments":
            raise TypeError(
                f"robust_conf_set needs moment conditions, and this objective is a "
                f"{self.objective.kind}. Use profile({name!r}).conf_set or identified_set()."
            )
        return self.profile(name, alpha).conf_set

    def profile(self, name: str, alpha: float = 0.05) -> Profile:
        """The profile of one parameter, with its 1 - ``alpha`` critical value and set.

        The statistic is the continuously updated one for moments, and otherwise the
        quasi-likelihood ratio, scaled down where the scores show that it is inflated.
        """
        check_names([name], self.names, "The profile")
        statistic, j = self._statistic, self.names.index(name)
        critical = statistic.critical(check_alpha(alpha))
        # The profiles of flagged parameters lead the search to far parts of the region.
        axes = [i for i, other in enumerate(self.names) if i == j or other in self.flagged]
        path = statistic.paths(axes, critical)[j]
        pieces = statistic.profiler.intervals(j, path, critical)
        grid, values = path.points[:, j].copy(), path.statistic.copy()
        return Profile(name, statistic.label, grid, values, critical, statistic.df, pieces)

    def identified_set(self, alpha: float = 0.05) -> IdentifiedSet:
        """Chen, Christensen and Tamer's 1 - ``alpha`` sets, which allow partial identification.

        They need a correct likelihood or efficiently weighted moments, and a diffuse prior.
        """
        return identified_set(self, check_alpha(alpha))

    def prior_sensitivity(self, *, seed: Seed = 0) -> Summary:
        """Each posterior mean and sd with the prior halved, and 4 and 20 times as wide.

        The narrower prior reweights the draws where enough survive; the wider ones refit.
        ``to_frame()`` gives the figures, with the share of mass at the edges.
        """
        return prior_sensitivity(self, seed)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Estimates with 1 - ``alpha`` intervals, the four standard errors, and diagnostics."""
        return summarize(self, self._interval_columns(alpha), self._replaced(alpha)["notes"])

    def derive(self, function: Callable[[Any], Any], alpha: float = 0.05) -> Derived:
        """Estimate a function of the parameters, with a 1 - ``alpha`` interval.

        ``function(theta)`` may index theta by name or position, and returns a number, a vector
        or a mapping of labels to numbers. If it depends on a :attr:`flagged` parameter, the
        interval also spans its values over the confidence region.
        """
        return derive(self, function, alpha, self._replaced(check_alpha(alpha)))

    def bayes_estimate(self, loss: Any = "quadratic") -> pd.Series:
        """Each parameter's Bayes estimate under ``loss``.

        That is the mean for "quadratic", the median for "absolute" and a quantile for
        ``qb.decision.CheckLoss(tau)``. Any function ``loss(action, theta)`` works too.
        """
        from quasibayes.decision import bayes_action

        return bayes_action(self.draws, loss)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result, without its objective or data, for :func:`quasibayes.load`."""
        from quasibayes.results.storage import save

        save(self, path)

    def to_arviz(self) -> Any:
        """The chains as ArviZ's container, with a ``posterior`` group. Needs ``arviz``."""
        from quasibayes.results.ecosystem import to_arviz

        return to_arviz(self)

    @property
    def _flat(self) -> Array:
        return self.chains.reshape(-1, len(self.names))

    @cached_property
    def _mean(self) -> Array:
        return self._flat.mean(axis=0)

    @cached_property
    def _lopsided(self) -> Array:
        """Where step moments skew the draws. A few rows do that, and quantiles undercover."""
        low, high = np.quantile(self._flat, [0.025, 0.975], axis=0)
        steps = self.objective.kind == "moments" and not self.extremum.smooth
        return steps & (np.abs(high + low - 2 * self._mean) > 0.1 * (high - low))

    @cached_property
    def _statistic(self) -> Statistic:
        return default_statistic(self)

    def _replaced(self, alpha: float) -> dict[str, Any]:
        if not self.flagged:
            return {"intervals": {}, "pvalues": {}, "notes": []}
        key = repr(float(alpha))
        if key not in self.identification:
            self.identification[key] = replace_intervals(self, self._statistic, self.flagged, alpha)
        return self.identification[key]

    def __repr__(self) -> str:
        state = "converged" if self.diagnostics.converged else "NOT CONVERGED"
        table = Table(pd.DataFrame({"mean": self.params, "s.e.": self.bse}))
        return f"FitResult ({len(self._flat):,} draws, {state}, N = {self.nobs:,})\n{table}"
