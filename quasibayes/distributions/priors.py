"""Discrete and mixture priors, and the one reader of the distributions that users pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special, stats

from quasibayes.core.box import read_interval
from quasibayes.core.records import stored
from quasibayes.core.typing import Array
from quasibayes.distributions.base import Distribution, Prior
from quasibayes.distributions.external import SCIPY_FAMILY, Density
from quasibayes.distributions.frozen import ScipyPrior
from quasibayes.distributions.laws import DiscreteLaw, Law, MixtureLaw
from quasibayes.distributions.samples.base import Sample, read_numbers, require, show


def _read_weights(weights: Any, size: int, of: str) -> Array:
    if size == 0:
        raise ValueError(f"there are no {of}; give at least one")
    if weights is None:
        return np.full(size, 1 / size)
    weights = np.atleast_1d(read_numbers(weights, "weights"))
    if len(weights) != size:
        raise ValueError(f"{len(weights)} weights for {size} {of}; give as many of each")
    require(weights >= 0, weights, "weights cannot be negative")
    total = weights.sum()
    require(abs(total - 1) < 1e-6, total, "weights must sum to one; divide them by their sum")
    # Dividing again would change the last digit of weights that were saved and loaded.
    return weights if abs(total - 1) <= size * np.finfo(float).eps else weights / total


@stored("discrete prior")
@dataclass(frozen=True, eq=False, repr=False)
class DiscretePrior(Prior):
    """A prior on finitely many points.

    Parameters
    ----------
    atoms : array_like
        The points. They are stored sorted, without repeats or points of zero weight.
    weights : array_like, optional
        Their probabilities, equal by default.
    """

    atoms: Any
    weights: Any = None

    def __post_init__(self) -> None:
        atoms = np.atleast_1d(read_numbers(self.atoms, "atoms"))
        weights = _read_weights(self.weights, len(atoms), "atoms")
        atoms, groups = np.unique(atoms[weights > 0], return_inverse=True)
        vars(self).update(atoms=atoms, weights=np.bincount(groups, weights[weights > 0]))

    def cost(self, sample: Sample) -> int:
        """The number of atoms."""
        return len(self.atoms)

    def support(self) -> tuple[float, float]:
        """The first and last atoms."""
        return float(self.atoms[0]), float(self.atoms[-1])

    def update(self, sample: Sample) -> Law:
        """Reweight the atoms."""
        log_likelihood = sample.log_likelihood(self.atoms[:, None])
        return DiscreteLaw(self.atoms, log_likelihood + np.log(self.weights)[:, None])

    def __repr__(self) -> str:
        return f"DiscretePrior(atoms={show(self.atoms)}, weights={show(self.weights)})"


@stored("mixture prior")
@dataclass(frozen=True, eq=False, repr=False)
class MixturePrior(Prior):
    """A mixture of priors.

    Parameters
    ----------
    components : sequence
        Frozen scipy distributions, discrete priors or other mixtures. Those of zero weight are
        not stored.
    weights : array_like, optional
        Their probabilities, equal by default.
    """

    components: Sequence[Any]
    weights: Any = None

    def __post_init__(self) -> None:
        components = [as_prior(component) for component in self.components]
        weights = _read_weights(self.weights, len(components), "components")
        kept = np.flatnonzero(weights)
        vars(self).update(components=tuple(components[j] for j in kept), weights=weights[kept])
        vars(self)["continuous"] = all(component.continuous for component in self.components)

    def logpdf(self, x: Array) -> Array:
        """Log density, if every component has a density."""
        if not self.continuous:
            raise ValueError(f"{self} has point masses, and so no log density; use pdf.")
        terms = zip(np.log(self.weights), self.components, strict=True)
        return special.logsumexp([w + component.logpdf(x) for w, component in terms], axis=0)

    def cost(self, sample: Sample) -> int:
        """The components' costs together."""
        return sum(component.cost(sample) for component in self.components)

    def support(self) -> tuple[float, float]:
        """The range that the components cover."""
        lows, highs = zip(*(component.support() for component in self.components), strict=True)
        return min(lows), max(highs)

    def update(self, sample: Sample) -> Law:
        """Update each component and reweight them."""
        return MixtureLaw([component.update(sample) for component in self.components], self.weights)

    def __repr__(self) -> str:
        terms = zip(self.weights, self.components, strict=True)
        return f"MixturePrior({' + '.join(f'{w:.4g} {component}' for w, component in terms)})"


def read_distribution(source: Any, what: str) -> Distribution | Density:
    """Read any spelling of a distribution; spellings of one distribution give the same object.

    Parameters
    ----------
    source : distribution
        From `scipy.stats`, frozen or in the newer style; ``(low, high)`` for a uniform one; a
        prior, posterior or fitted prior of this package; or an object with ``logpdf`` and ``rvs``.
    what : str
        The argument's name in error messages.
    """
    if hasattr(source, "fitted_prior"):
        source = source.fitted_prior
    if isinstance(source, stats.Mixture):
        source = MixturePrior(source.components, source.weights)
    if isinstance(source, MixturePrior) and len(source.components) == 1:
        source = source.components[0]
    if isinstance(source, Distribution):
        return source
    if isinstance(source, tuple):  # a list could as well be meant as points, or as draws
        low, high = read_interval(source, what)
        if not np.isfinite(high - low):
            raise ValueError(
                f"{what} is {source!r}: a flat prior with an infinite end is improper. Give finite "
                "ends or a distribution; a model's own limits go in the objective's bounds."
            )
        source = stats.Uniform(a=low, b=high)
    if (
        isinstance(source, SCIPY_FAMILY)
        and not source.shapes
        and source is not getattr(stats, source.name, None)
    ):
        source = source.freeze()  # as made by rv_histogram and rv_discrete(values=...)
    if isinstance(getattr(source, "dist", None), SCIPY_FAMILY) or hasattr(source, "iccdf"):
        return _read_scipy(source, what)
    draws = hasattr(source, "rvs") or hasattr(source, "sample")
    if draws and hasattr(source, "logpdf") and not callable(source):  # as unfrozen families are
        return Density.of(source)
    raise TypeError(
        f"{what} is a {type(source).__name__}, not a prior or posterior. Pass a frozen "
        "scipy.stats distribution such as stats.norm(0, 1), a random variable such as "
        "stats.Normal(mu=0, sigma=1), a range (low, high), a DiscretePrior or MixturePrior, or a "
        "fitted prior."
    )


def _read_scipy(source: Any, what: str) -> Prior:
    if isinstance(source, stats.Normal):
        prior = ScipyPrior.of(stats.norm(source.mean(), source.standard_deviation()))
    elif isinstance(source, stats.Uniform):
        low, high = ends = source.support()  # low + (high - low) may round away from high
        prior = replace(ScipyPrior.of(stats.uniform(low, high - low)), ends=ends)
    else:
        prior = (ScipyPrior.of_variable if hasattr(source, "iccdf") else ScipyPrior.of)(source)
    if np.isnan(prior.ends).any():
        raise ValueError(
            f"{what} is {prior}, which has invalid parameters. Give a valid number for each, with "
            "a positive scale; a point mass is DiscretePrior([x])."
        )
    if hasattr(prior.methods, "xk") and not np.ndim(prior.ends[0]):
        return DiscretePrior(prior.methods.xk + prior.parameters["loc"], prior.methods.pk)
    return prior


def as_prior(source: Any, what: str = "prior") -> Prior:
    """Read the distribution of a single number."""
    prior = read_distribution(source, what)
    if not isinstance(prior, Prior):
        raise TypeError(
            f"{what} is {prior}, which is not a prior for a single number. Pass a univariate "
            "distribution such as stats.norm(0, 1), a DiscretePrior or a MixturePrior."
        )
    if np.ndim(prior.support()[0]):
        raise ValueError(
            f"{what} is {prior}, several distributions; give one valid number for each parameter."
        )
    return prior


def check_support(sample: Sample, low: float, high: float, what: str) -> None:
    """Refuse values of theta at which the sample's likelihood means nothing."""
    if low < sample.support[0] or high > sample.support[1]:
        raise ValueError(
            f"{what} covers [{low:g}, {high:g}], but theta of a {type(sample).__name__} lies in "
            f"[{sample.support[0]:g}, {sample.support[1]:g}]; keep it within that range"
        )
