"""Many local minimisations at once, each with one parameter held fixed.

As in :mod:`quasibayes.numerics.differences`, a function gives energies or rows of residuals, and a
basis holds directions about one standard error long. Here every row has a basis of its own, of
shape (k, k - 1), whose directions leave the fixed parameter alone.
"""

from dataclasses import dataclass

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.numerics.differences import Function, energy

_STENCIL_VALUES = 1 << 22  # coordinates held at once
_SHORTENINGS = (1.0, 0.3, 0.05, 0.003)
_MAX_STEP = 30.0  # standard errors


@dataclass(frozen=True, eq=False)
class Slices:
    """Minimises ``function`` within ``box`` along given directions.

    Attributes
    ----------
    smooth : bool
        Whether fine differences are derivatives.
    economical : bool
        Whether evaluations are dear.
    residuals : bool
        Whether the function gives residuals, which spare the second differences.
    """

    function: Function
    box: Box
    smooth: bool
    economical: bool
    residuals: bool

    def best_of(self, candidates: Array) -> tuple[Array, Array]:
        """The best of each row's candidates, of shape (rows, count, k), and its energy."""
        candidates = self.box.clip(candidates)
        flat = candidates.reshape(-1, candidates.shape[2])
        energies = energy(self.function(flat)).reshape(candidates.shape[:2])
        choice = np.arange(len(candidates)), energies.argmin(axis=1)
        return candidates[choice], energies[choice]

    def descend(
        self, points: Array, energies: Array, bases: Array, tolerance: float, hopeless: float
    ) -> tuple[Array, Array]:
        """Newton steps until one gains less than ``tolerance``, then a search among any steps.

        Energies above ``hopeless`` are found only roughly.
        """
        points, energies, bases = points.copy(), energies.copy(), bases.copy()
        k = points.shape[1]
        size = max(1, _STENCIL_VALUES // k ** (2 if self.residuals else 3))
        finite = np.flatnonzero(np.isfinite(energies) & (k > 1))
        for first in range(0, len(finite), size):
            active = chunk = finite[first : first + size]
            for _ in range(40 if self.smooth else 6):
                before = energies[active]
                points[active], energies[active], bases[active], settled = self._step(
                    points[active], before, bases[active], tolerance
                )
                slack = tolerance + 0.1 * (energies[active] - hopeless).clip(min=0)
                active = active[(before - energies[active] > slack) | ~settled]
                if not len(active):
                    break
            near = chunk[energies[chunk] < hopeless]
            if not self.smooth and len(near):
                points[near], energies[near] = self._scatter(points[near], bases[near])
        return points, energies

    def _step(
        self, points: Array, energies: Array, bases: Array, tolerance: float
    ) -> tuple[Array, Array, Array, Array]:
        """One step, the bases stretched towards unit curvature, and which were nearly there."""
        gradients, hessians = self._derivatives(points, bases)
        broken = ~np.isfinite(hessians.sum(axis=(1, 2)) + gradients.sum(axis=1))
        gradients[broken], hessians[broken] = 0.0, 1e2 * np.eye(bases.shape[2])
        curvatures, vectors = np.linalg.eigh(hessians)
        roots = np.sqrt(np.abs(curvatures)).clip(min=1e-2 if self.smooth else 0.3)
        whiten = vectors / roots[:, None]
        bases, steps = bases @ whiten, -(gradients[:, None] @ whiten)[:, 0]
        steps = self._along_bounds(points, bases, steps)
        lengths = np.linalg.norm(steps, axis=1)
        moves = _combine(bases, steps * (_MAX_STEP / lengths.clip(min=_MAX_STEP))[:, None])
        points, energies = points.copy(), energies.copy()
        trying = np.arange(len(points))
        for share in _SHORTENINGS:
            trying = trying[share * lengths[trying] ** 2 > tolerance / 10]
            if not len(trying):
                break
            # Gauss-Newton steps fall short where the residuals are large.
            shares = np.array([1.0, 3.0] if share == 1 and not self.economical else [share])
            trials = points[trying, None] + shares[:, None] * moves[trying, None]
            trials, values = self.best_of(trials)
            better = values < energies[trying]
            points[trying[better]], energies[trying[better]] = trials[better], values[better]
            trying = trying[~better]
        return points, energies, bases, roots.max(axis=1) < 5

    def _along_bounds(self, points: Array, bases: Array, steps: Array) -> Array:
        """Project whitened steps so that parameters that press on a bound stay there."""
        moves = _combine(bases, steps)
        pressed = (points <= self.box.low) & (moves < 0) | (points >= self.box.high) & (moves > 0)
        if not pressed.any():
            return steps
        normals = bases / np.linalg.norm(bases, axis=2, keepdims=True).clip(min=1e-300)
        normals = normals * pressed[:, :, None]
        return steps - _combine(np.linalg.pinv(normals) @ normals, steps)

    def _derivatives(self, points: Array, bases: Array) -> tuple[Array, Array]:
        """The energy's gradient and Hessian along each row's basis."""
        free = bases.shape[2]
        axes, (rows, columns) = np.eye(free), np.triu_indices(free, 1)
        half = axes if self.residuals else np.vstack([axes, axes[rows] + axes[columns]])
        one_sided = self.residuals and self.smooth
        width = 1e-5 if one_sided else 1e-2 if self.smooth else 0.8
        offsets = width * np.vstack([np.zeros(free), half, *([] if one_sided else [-half])])
        steps = offsets @ bases.mT
        reach = np.minimum(np.abs(steps).max(axis=1), (self.box.high - self.box.low) / 2)
        centres = np.clip(points, self.box.low + reach, self.box.high - reach)
        values = self.function(self.box.clip(centres[:, None] + steps).reshape(-1, free + 1))
        values = values.reshape(*steps.shape[:2], *values.shape[1:])
        middle, above, below = np.split(values, [1, 1 + len(half)], axis=1)
        slopes = (above - middle) / width if one_sided else (above - below) / (2 * width)
        if self.residuals:
            return _combine(slopes, middle[:, 0]), slopes @ slopes.mT
        bends = (above + below - 2 * middle) / width**2
        hessians = bends[:, :free, None] * axes
        mixed = (bends[:, free:] - bends[:, rows] - bends[:, columns]) / 2
        hessians[:, rows, columns] = hessians[:, columns, rows] = mixed
        return slopes[:, :free], hessians

    def _scatter(self, points: Array, bases: Array) -> tuple[Array, Array]:
        """Try points ever closer to the best so far; the same ones in every call."""
        rng, free = np.random.default_rng(0), bases.shape[2]
        pairs, radii = (32, (1.6, 0.4)) if free == 1 else (8, (2.0, 1.2, 0.6, 0.3))
        if self.economical:
            pairs, radii = 3, (1.0, 0.3)
        for radius in radii:
            half = rng.standard_normal((pairs, free))
            half *= (radius * np.arange(1, pairs + 1) / pairs / np.linalg.norm(half, axis=1))[
                :, None
            ]
            offsets = np.vstack([np.zeros(free), half, -half])
            points, energies = self.best_of(points[:, None] + offsets @ bases.mT)
        return points, energies


def _combine(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]
