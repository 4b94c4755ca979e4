"""Discrete and mixture priors, and the reading of whatever a user passes as a prior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from quasibayes.core.typing import Array
from quasibayes.empirical.distributions.base import Prior
from quasibayes.empirical.distributions.frozen import ScipyPrior
from quasibayes.empirical.distributions.laws import DiscreteLaw, Law, MixtureLaw
from quasibayes.empirical.samples.base import Sample, read_numbers, require, show


def _read_weights(weights: Any, size: int, of: str) -> Array:
    if size == 0:
        raise ValueError(f"there are no {of}; give at least one")
    if weights is None:
        return np.full(size, 1 / size)
    weights = np.atleast_1d(read_numbers(weights, "weights"))
    if len(weights) != size:
        raise ValueError(f"{len(weights)} weights for {size} {of}; give one each")
    require(weights >= 0, weights, "weights cannot be negative")
    total = weights.sum()
    require(abs(total - 1) < 1e-6, total, "weights must sum to one; divide them by their sum")
    return weights / total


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


def as_prior(prior: Any) -> Prior:
    """Accept a prior of this package or a frozen scipy distribution."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, stats.rv_continuous | stats.rv_discrete) and not prior.shapes:
        prior = prior.freeze()  # as made by rv_histogram and rv_discrete(values=...)
    family = getattr(prior, "dist", None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise TypeError(
            f"a {type(prior).__name__} is not a prior; pass a frozen scipy.stats distribution "
            "such as stats.norm(0, 1), a DiscretePrior, a MixturePrior or a fit's .prior"
        )
    low, _ = prior.support()
    if np.ndim(low) or np.isnan(low):
        raise ValueError(
            f"the {family.name} prior has parameters {prior.args or prior.kwds}; give one valid "
            "number for each, with a positive scale (a point mass is DiscretePrior([x]))"
        )
    if hasattr(family, "xk"):
        return DiscretePrior(family.xk + (low - family.xk[0]), family.pk)
    return ScipyPrior(prior)


def check_support(sample: Sample, low: float, high: float, what: str) -> None:
    """Refuse values of theta at which the sample's likelihood means nothing."""
    if low < sample.support[0] or high > sample.support[1]:
        raise ValueError(
            f"{what} covers [{low:g}, {high:g}], but theta of a {type(sample).__name__} lies in "
            f"[{sample.support[0]:g}, {sample.support[1]:g}]; keep it within that range"
        )
