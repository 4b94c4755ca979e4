"""The James-Stein rule and its exact risk."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from quasibayes.core.checks import check_positive
from quasibayes.core.typing import Array
from quasibayes.decision.models import Model, NormalMeansModel
from quasibayes.decision.rules import Decomposition, Rule

_TERMS = 256


@dataclass(frozen=True)
class JamesStein(Rule):
    """(1 - (k - 2) sd^2 / |X|^2) X, for a vector of ``k`` estimates.

    Parameters
    ----------
    sd : float
        Standard error of each estimate.
    positive_part : bool
        Keep the factor from going below zero.
    towards_mean : bool
        Shrink towards the mean of the estimates, with k - 3 in place of k - 2.
    """

    sd: float = 1.0
    _: KW_ONLY
    positive_part: bool = False
    towards_mean: bool = False

    def __post_init__(self) -> None:
        check_positive(self.sd, "sd")

    def __call__(self, data: ArrayLike) -> Array:
        """Shrink the vector along the last axis."""
        x = np.atleast_1d(np.asarray(data, dtype=float))
        constant = (self._dimension(x) - 2) * self.sd**2
        deviation = self._deviation(x)
        length = np.sum(deviation**2, axis=-1, keepdims=True)
        shrinkage = constant / np.where(length == 0, np.inf, length)
        return x - (np.minimum(shrinkage, 1) if self.positive_part else shrinkage) * deviation

    def decompose(self, model: Model, theta: Array) -> Decomposition:
        """From Stein's identity, with S = |X|^2 / sd^2 a Poisson mixture of chi-squares."""
        if not isinstance(model, NormalMeansModel):
            return None
        dimension = self._dimension(theta)
        constant = (dimension - 2) * (self.sd / model.sd) ** 2
        cut = constant * self.positive_part  # below it the rule shrinks all the way
        noncentrality = np.sum(self._deviation(theta) ** 2, axis=1) / model.sd**2
        counts, weights = _poisson_terms(noncentrality / 2)
        df = dimension + 2 * counts

        def below(df: Array) -> Array:
            return special.chdtr(df, cut)

        def inverse_above(df: Array) -> Array:  # E[1 / S; S > cut]
            return special.chdtrc(df - 2, cut) / (df - 2)

        saving = constant * (2 * (dimension - 2) - constant) * inverse_above(df)
        saving += 2 * dimension * below(df) - df * below(df + 2)
        shrinkage = constant * inverse_above(df + 2) + below(df + 2)
        squared_bias = noncentrality * np.vecdot(weights, shrinkage) ** 2
        risk = model.k - np.vecdot(weights, saving)
        return model.sd**2 * squared_bias, model.sd**2 * (risk - squared_bias)

    def _deviation(self, x: Array) -> Array:
        return x - x.mean(axis=-1, keepdims=True) if self.towards_mean else x

    def _dimension(self, x: Array) -> int:
        if (dimension := x.shape[-1] - self.towards_mean) < 3:
            raise ValueError(
                f"{self} needs at least {3 + self.towards_mean} estimates and got {x.shape[-1]}. "
                "Its risk is computed under NormalMeansModel(k)."
            )
        return dimension


def _poisson_terms(rate: Array) -> tuple[Array, Array]:
    """Counts and weights that average a smooth function; wide Poissons are taken in strides."""
    rate = rate[:, None]
    reach = 10 * np.sqrt(rate)
    stride = np.maximum(np.ceil(2 * reach / _TERMS), 1)
    counts = np.maximum(np.floor(rate - reach), 0) + stride * np.arange(_TERMS)
    return counts, special.softmax(stats.poisson.logpmf(counts, rate), axis=1)
