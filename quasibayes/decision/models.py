"""Sampling models f(X | theta), under which the risk of a rule is computed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from quasibayes.core.checks import check_count, check_positive
from quasibayes.core.typing import Array
from quasibayes.distributions.samples.base import Sample
from quasibayes.distributions.samples.continuous import NormalSample
from quasibayes.distributions.samples.discrete import BinomialSample, PoissonSample


class Model(ABC):
    """The distribution of the data given theta. A subclass needs only `observation`."""

    #: Range of theta.
    bounds = (-np.inf, np.inf)

    @abstractmethod
    def observation(self, theta: Array) -> Any:
        """Frozen SciPy distribution of one entry of the data, for each entry of ``theta``."""

    def sample(self, data: Array) -> Sample:
        """The likelihood of each coordinate of theta in a stack of data sets, for posteriors."""
        raise TypeError(f"Posteriors need {type(self).__name__} to define sample(data).")

    @property
    def data_shape(self) -> tuple[int, ...]:
        """Shape of one data set."""
        return ()

    @property
    def theta_shape(self) -> tuple[int, ...]:
        """Shape of one value of theta, and so of an action."""
        return ()

    def read_theta(self, theta: ArrayLike) -> Array:
        """One or several values of theta, stacked along the first axis."""
        values = np.asarray(theta, dtype=float)
        if values.shape == self.theta_shape:
            values = values[None]
        if values.shape[1:] != self.theta_shape or not values.size:
            raise ValueError(
                f"theta has shape {np.shape(theta)}, but one value in {self} has shape "
                f"{self.theta_shape}. Pass one value, or several stacked along the first axis."
            )
        low, high = self.bounds
        if (bad := ~(np.isfinite(values) & (low <= values) & (values <= high))).any():
            raise ValueError(
                f"theta includes {values[bad][0]}; in {self} it must be finite and lie between "
                f"{low} and {high}."
            )
        return values


@dataclass(frozen=True)
class NormalModel(Model):
    """``n`` independent observations from N(theta, sd^2); with ``n=1`` the data is a number."""

    sd: float = 1.0
    n: int = 1

    def __post_init__(self) -> None:
        check_positive(self.sd, "sd")
        check_count(self.n, "n")

    def observation(self, theta: Array) -> Any:
        """N(theta, sd^2)."""
        return stats.norm(theta, self.sd)

    def sample(self, data: Array) -> Sample:
        """The sample means, which are sufficient."""
        return NormalSample(data.reshape(-1, self.n).mean(axis=1), self.sd / np.sqrt(self.n))

    @property
    def data_shape(self) -> tuple[int, ...]:
        """A vector of ``n`` observations, or a number."""
        return (self.n,) if self.n > 1 else ()


@dataclass(frozen=True)
class NormalMeansModel(Model):
    """One observation of the ``k``-vector X ~ N(theta, sd^2 I). Losses add over coordinates."""

    k: int
    sd: float = 1.0

    def __post_init__(self) -> None:
        check_count(self.k, "k")
        check_positive(self.sd, "sd")

    def observation(self, theta: Array) -> Any:
        """N(theta, sd^2), coordinate by coordinate."""
        return stats.norm(theta, self.sd)

    def sample(self, data: Array) -> Sample:
        """All coordinates in one column."""
        return NormalSample(data.ravel(), self.sd)

    @property
    def data_shape(self) -> tuple[int, ...]:
        """A vector of ``k`` coordinates."""
        return (self.k,)

    theta_shape = data_shape


@dataclass(frozen=True)
class BinomialModel(Model):
    """The number of successes in ``n`` trials, each with probability theta."""

    n: int
    bounds = (0.0, 1.0)

    def __post_init__(self) -> None:
        check_count(self.n, "n")

    def observation(self, theta: Array) -> Any:
        """Binomial(n, theta)."""
        return stats.binom(self.n, theta)

    def sample(self, data: Array) -> Sample:
        """The counts of successes."""
        return BinomialSample(data.ravel(), self.n)


@dataclass(frozen=True)
class PoissonModel(Model):
    """A Poisson count with mean ``exposure`` times theta."""

    exposure: float = 1.0
    bounds = (0.0, np.inf)

    def __post_init__(self) -> None:
        check_positive(self.exposure, "exposure")

    def observation(self, theta: Array) -> Any:
        """Poisson(exposure * theta)."""
        return stats.poisson(self.exposure * theta)

    def sample(self, data: Array) -> Sample:
        """The counts."""
        return PoissonSample(data.ravel(), self.exposure)


STANDARD_NORMAL = NormalModel()


def check_model(model: Any) -> None:
    """Refuse anything but a `Model`."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model is {model!r}. Pass NormalModel(sd, n), NormalMeansModel(k), BinomialModel(n), "
            "PoissonModel(exposure) or an instance of your own subclass of Model."
        )
