"""Profiles of a statistic: its minimum over the other parameters, along the whole of an axis."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.inference.level_sets import Intervals, hidden_turns, hull, level_set, next_guesses
from quasibayes.intervals.paths import Guide, Path, Paths
from quasibayes.intervals.slices import Slices

_FAR = 10.0  # standard errors past which a non-finite criterion is taken for an overflow
# In standard errors. A set that reaches the last is unbounded; users' code loses digits early.
_OFFSETS = (0.5, 1, 1.5, 2, 2.5, 3, 3.7, 4.5, 6, 8, 11, 16, 25, 45, 100, 300, 1e3, 1e4, 1e6)
_FEW_OFFSETS = (1, 2, 3, 5, 10, 20, 45, 100, 300)
_WAVES = (-1, 4, 12, 50, 500, 2e4, np.inf)  # each starts from the solutions of the last


@dataclass(frozen=True, eq=False)
class Profiler:
    """Traces a calibrated statistic. Parameters share batches and starts.

    Attributes
    ----------
    slices : Slices
    guide : Guide
    ceiling : float
        Energies far above it are found only roughly.
    calibrate : callable
        Maps a parameter's position, its values and twice the energies to the statistic.
    """

    slices: Slices
    guide: Guide
    ceiling: float
    calibrate: Callable[[int, Array, Array], Array] = lambda j, values, statistics: statistics

    @property
    def offsets(self) -> Array:
        """The grid's distances from the centre, in standard errors."""
        return np.array(_FEW_OFFSETS if self.slices.economical else _OFFSETS)

    def sets(self, axes: list[int], critical: float | None = None) -> Paths:
        """The profiles of the parameters at ``axes``, precise where they cross ``critical``."""
        with np.errstate(all="ignore"):
            paths = self._trace(axes)
        return paths if critical is None else self.sharpened(paths, critical)

    def _trace(self, axes: list[int]) -> Paths:
        paths = {j: Path(np.empty((0, len(self.guide.centre))), np.empty(0)) for j in axes}
        grids = {j: self._grid(j) for j in axes}
        for near, far in pairwise(_WAVES):
            wave = {}
            for j, grid in grids.items():
                distances = self.guide.distances(j, grid)
                wave[j] = grid[(distances > near) & (distances <= far)]
            paths = self._extend(paths, wave)
        return self._revisit(paths)

    @np.errstate(all="ignore")
    def sharpened(self, paths: Paths, critical: float) -> Paths:
        """Add points until every crossing of ``critical`` is found and precise."""
        rounds = (12, 2) if self.slices.smooth else (4, 0)
        for round_ in range(rounds[self.slices.economical]):
            doubts = {j: self._doubts(j, paths[j], critical, round_ > 1) for j in paths}
            paths = self._extend(paths, doubts)
        for _ in range(1 if self.slices.economical else 3):
            paths = self._cross(paths, critical)
            counts = [(path.statistic <= critical).sum() for path in paths.values()]
            paths = self._revisit(paths, critical)
            if counts == [(path.statistic <= critical).sum() for path in paths.values()]:
                return paths
        return self._cross(paths, critical)

    def intervals(self, j: int, path: Path, critical: float) -> Intervals:
        """The values of parameter ``j`` whose profile is at most ``critical``."""
        known, box = self.known(j, path), self.slices.box
        grid, statistic = path.points[known, j], path.statistic[known]
        return level_set(grid, statistic, critical, (box.low[j], box.high[j]))

    def known(self, j: int, path: Path) -> Array:
        """Which points of ``path`` count: far away, a non-finite value is an overflow."""
        return np.isfinite(path.statistic) | (self.guide.distances(j, path.points[:, j]) <= _FAR)

    def _grid(self, j: int) -> Array:
        box, few = self.slices.box, self.slices.economical
        offsets = self.guide.errors[j] * self.offsets
        quantiles = np.quantile(self.guide.draws[:, j], np.linspace(0, 1, 7 if few else 17))
        remote = quantiles[self.guide.distances(j, quantiles) > 4]
        values = np.r_[self.guide.centre[j] + np.r_[-offsets, 0, offsets], remote, 0]
        return np.unique(values.clip(box.low[j], box.high[j]))

    def _doubts(self, j: int, path: Path, critical: float, ends: bool) -> Array:
        """Points inside the cells where the profile may cross ``critical`` unseen.

        A step function has islands at every scale; ``ends`` seeks them only beside the set's ends.
        """
        grid, gaps = path.points[:, j], path.statistic - critical
        if self.slices.smooth:
            with np.errstate(invalid="ignore"):
                cells = hidden_turns(path.statistic, critical)
        else:
            cells = (np.minimum(gaps[:-1], gaps[1:]) < 2) & (np.maximum(gaps[:-1], gaps[1:]) > -1)
            cells &= (self.guide.distances(j, grid[1:]) < 50) & (
                np.diff(grid) > 0.04 * self.guide.errors[j]
            )
            if ends:
                low, high = hull(self.intervals(j, path, critical))
                beyond = np.maximum(low - grid[:-1], grid[1:] - high) / self.guide.errors[j]
                cells &= (beyond > 0) & (beyond < 1.5)
        shares = np.array([0.5] if self.slices.economical else [1 / 3, 2 / 3])[:, None]
        return (grid[:-1][cells] + shares * np.diff(grid)[cells]).ravel()

    def _cross(self, paths: Paths, critical: float) -> Paths:
        """Close in on each crossing by false position, with bisection where that stalls."""
        smooth, targets = self.slices.smooth, {}
        for round_ in range(4 if not smooth else 6 if self.slices.economical else 60):
            for j, path in paths.items():
                known = self.known(j, path)
                grid = path.points[known, j]
                gaps = np.sqrt(path.statistic[known].clip(0, 1e300)) - np.sqrt(critical)
                cells = np.flatnonzero((gaps[:-1] > 0) != (gaps[1:] > 0))
                if smooth:
                    closest = np.minimum(np.abs(gaps[cells]), np.abs(gaps[cells + 1]))
                    cells = cells[closest > (1e-5 if self.slices.economical else 1e-8)]
                    if self.slices.economical:  # far out, a hundredth of the distance will do
                        distances = self.guide.distances(j, grid[cells])
                        widths = np.diff(grid)[cells] / self.guide.errors[j]
                        cells = cells[(distances < _FAR) | (widths > distances / 100)]
                    targets[j] = next_guesses(grid, gaps, cells, bisect=round_ % 4 == 3)
                else:
                    cells = cells[np.diff(grid)[cells] > 0.03 * self.guide.errors[j]]
                    targets[j] = (grid[cells] + grid[cells + 1]) / 2
            extended = self._extend(paths, targets, precise=True)
            if extended is paths:
                break
            paths = extended
        return paths

    def _extend(self, paths: Paths, values: dict[int, Array], precise: bool = False) -> Paths:
        """Solve at more ``values`` of each parameter."""
        values = {j: np.setdiff1d(new, paths[j].points[:, j]) for j, new in values.items()}
        axes = np.repeat(list(values), [len(new) for new in values.values()])
        if not len(axes):
            return paths
        starts = [self.guide.starts(j, new, paths) for j, new in values.items() if len(new)]
        points, energies = self.slices.best_of(np.concatenate(starts))
        return self._merge(paths, axes, points, energies, precise)

    def _revisit(self, paths: Paths, critical: float | None = None) -> Paths:
        """Solve again wherever another point's solution is a better start than the first was.

        Given ``critical``, only the points just outside the set are tried.
        """
        rows, starts = {}, []
        for j, path in paths.items():
            rows[j] = np.ones(len(path.points), dtype=bool)
            if critical is not None:
                inside = path.statistic <= critical
                rows[j] = ~inside & (np.r_[inside[1:], False] | np.r_[False, inside[:-1]])
            points = path.points[rows[j]]
            mirrored = self.guide.mirror(j, points)
            starts.append(np.hstack([self.guide.starts(j, points[:, j], paths), mirrored[:, None]]))
        axes = np.repeat(list(rows), [chosen.sum() for chosen in rows.values()])
        if len(self.guide.centre) == 1 or not len(axes):
            return paths
        points, energies = self.slices.best_of(np.concatenate(starts))
        former = np.concatenate([paths[j].statistic[chosen] for j, chosen in rows.items()])
        better = self._statistic(axes, points, energies) < former - 1e-7
        return self._merge(paths, axes[better], points[better], energies[better], True)

    def _merge(
        self, paths: Paths, axes: Array, points: Array, energies: Array, precise: bool
    ) -> Paths:
        """Descend from ``points`` and add the solutions, which replace any at the same values."""
        distances = (
            np.abs(points - self.guide.centre)[np.arange(len(axes)), axes] / self.guide.errors[axes]
        )
        bases = np.zeros((*points.shape, points.shape[1] - 1))
        for j in np.unique(axes):
            bases[axes == j] = held_basis(self.guide.root, j)
        bases *= np.maximum(distances / _FAR, 1)[:, None, None]
        points, energies = self.slices.minimize(
            axes, points, energies, bases, precise, self.ceiling
        )
        statistic = self._statistic(axes, points, energies)
        return {
            j: path.joined(Path(points[axes == j], statistic[axes == j]), j)
            for j, path in paths.items()
        }

    def _statistic(self, axes: Array, points: Array, energies: Array) -> Array:
        statistic = np.empty(len(axes))
        for j in np.unique(axes).tolist():
            statistic[axes == j] = self.calibrate(j, points[axes == j, j], 2 * energies[axes == j])
        return np.where(np.isfinite(energies), statistic, np.inf)


def held_basis(root: Array, j: int) -> Array:
    """A root of the other parameters' covariance given parameter ``j``, of shape (k, k - 1)."""
    basis = root @ np.linalg.svd(root[[j]])[2][1:].T
    basis[j] = 0.0
    return basis
