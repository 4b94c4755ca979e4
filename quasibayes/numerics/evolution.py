"""Random search among the best points so far, for criteria with steps."""

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.numerics.differences import Function, energy
from quasibayes.numerics.newton import Optimum


def evolve(
    function: Function,
    seeds: Array,
    basis: Array,
    box: Box,
    *,
    size: int,
    rounds: int,
    rng: np.random.Generator,
) -> Optimum:
    """Improve on ``seeds`` by perturbing an elite at every scale up to a standard error."""
    k = len(basis)
    points, energies = seeds, energy(function(seeds))
    for round_ in range(rounds):
        # The elite narrows from a quarter of a generation to a few; newer points win ties.
        elite = np.argsort(energies, kind="stable")[: max(4, int(size / 4 * 0.85**round_))]
        points, energies = points[elite], energies[elite]
        lengths = np.exp(rng.uniform(np.log(0.03), 0, (size, 1))) / np.sqrt(k)
        steps = lengths * rng.standard_normal((size, k)) @ basis.T
        children = box.clip(points[rng.integers(len(points), size=size)] + steps)
        points = np.vstack([children, points])
        energies = np.concatenate([energy(function(children)), energies])
    best = energies.argmin()
    return Optimum(points[best], float(energies[best]), basis, smooth=False)
