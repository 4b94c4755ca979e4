"""Chi-square tests: overidentifying restrictions and Wald."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from quasibayes.core.typing import Array
from quasibayes.inference.weighting import redundant_moments, standardize


@dataclass(frozen=True)
class ChiSquareTest:
    """A test with a chi-square null distribution, or the reason why it does not apply.

    Attributes
    ----------
    name : str
    statistic : float
    df : int
        Degrees of freedom; zero where the test does not apply.
    reason : str
        Why the test does not apply; empty where it does.
    """

    name: str
    statistic: float
    df: int
    reason: str = ""

    @property
    def pvalue(self) -> float:
        """Upper tail probability; NaN where the test does not apply."""
        return float(chdtrc(self.df, self.statistic)) if self.df else np.nan

    def __repr__(self) -> str:
        if self.reason:
            return f"{self.name}: does not apply, as {self.reason}"
        return f"{self.name}: chi2({self.df}) = {self.statistic:.4g}, p = {self.pvalue:.3g}"


def j_test(statistic: float, moments: int, parameters: int) -> ChiSquareTest:
    """Hansen's test of the overidentifying restrictions."""
    reason = "the model is just identified" if moments == parameters else ""
    return ChiSquareTest("J test", statistic, moments - parameters, reason)


def one_step_j(moments: Array, jacobian: Array, inverse_root: Array, nobs: int) -> float:
    """The J statistic at an inefficient estimate: its value after one efficient Newton step."""
    residual, slopes = moments @ inverse_root, inverse_root.T @ jacobian
    residual = residual - slopes @ np.linalg.lstsq(slopes, residual)[0]
    return float(nobs * residual @ residual)


def wald(discrepancy: Array, covariance: Array, name: str = "Wald test") -> ChiSquareTest:
    """Test that ``discrepancy``, an estimate with this covariance, has mean zero."""
    redundant = np.flatnonzero(redundant_moments(covariance)) + 1
    if len(redundant):
        raise ValueError(
            f"Restrictions {redundant.tolist()} repeat each other or hold no parameter; drop one."
        )
    statistic = np.square(standardize(discrepancy[None], covariance[None])).sum()
    return ChiSquareTest(name, float(statistic), len(discrepancy))
