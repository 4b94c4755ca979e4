"""Frozen scipy distributions as priors."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from quasibayes.core.typing import Array
from quasibayes.empirical.distributions.base import Prior
from quasibayes.empirical.distributions.laws import ConjugateLaw, DiscreteLaw, Law, MixtureLaw
from quasibayes.empirical.distributions.quadrature import NODES_A_UNIT, QuadratureLaw
from quasibayes.empirical.samples.base import Sample

_MAX_LATTICE_POINTS = 10**6


@dataclass(frozen=True, eq=False, repr=False)
class ScipyPrior(Prior):
    """A frozen scipy distribution, updated in closed form where the sample knows one."""

    frozen: Any

    @property
    def parameters(self) -> dict[str, float]:
        """The distribution's parameters by name."""
        names = [*(self.frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        given = dict(zip(names, self.frozen.args, strict=False)) | self.frozen.kwds
        return {"loc": 0.0, "scale": 1.0} | given

    def cost(self, sample: Sample) -> int:
        """The size of the lattice, of a closed form or of a quadrature rule."""
        if isinstance(self.frozen.dist, stats.rv_discrete):
            return len(self._lattice(sample))
        parts = sample[:1].summands()
        closed = (part.conjugate(self.frozen.dist.name, **self.parameters) for part in parts)
        return sum(8 if closed_form else NODES_A_UNIT for closed_form in closed)

    def support(self) -> tuple[float, float]:
        """The distribution's support."""
        return self.frozen.support()

    def update(self, sample: Sample) -> Law:
        """Use the conjugate update, or else sum or integrate."""
        if isinstance(self.frozen.dist, stats.rv_discrete):
            atoms = self._lattice(sample)
            log_prior = self.frozen.logpmf(atoms)[:, None]
            return DiscreteLaw(atoms, log_prior + sample.log_likelihood(atoms[:, None]))
        parts = [self._continuous_update(part) for part in sample.summands()]
        return parts[0] if len(parts) == 1 else MixtureLaw(parts, np.ones(len(parts)))

    def _continuous_update(self, sample: Sample) -> Law:
        numerical = partial(QuadratureLaw, sample, self.frozen)
        closed_form = sample.conjugate(self.frozen.dist.name, **self.parameters)
        if closed_form is None:
            return numerical()
        log_marginal, parameters = closed_form
        return ConjugateLaw(self.frozen.dist, parameters, log_marginal, numerical)

    def _lattice(self, sample: Sample) -> Array:
        """The support points from the prior's bulk out to the observations."""
        low, high = self.support()
        marks = np.append(sample.span(margin=16), self.frozen.ppf([1e-15, 1 - 1e-15]))
        origin = self.frozen.median()
        first, last = np.floor(marks.min() - origin), np.ceil(marks.max() - origin)
        first, last = max(first, low - origin), min(last, high - origin)
        if last - first > _MAX_LATTICE_POINTS:
            raise ValueError(
                f"{self} needs {last - first:.3g} points and the limit is {_MAX_LATTICE_POINTS}; "
                "use a continuous prior or a coarser DiscretePrior"
            )
        return origin + np.arange(first, last + 1)

    def __repr__(self) -> str:
        given = [f"{value:.4g}" for value in self.frozen.args]
        given += [f"{name}={value:.4g}" for name, value in self.frozen.kwds.items()]
        return f"{self.frozen.dist.name}({', '.join(given)})"
