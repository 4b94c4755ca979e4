"""The data as frequencies, beside the probabilities that each member of the class implies."""

from dataclasses import dataclass

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.distributions.samples.base import Sample, group_rows
from quasibayes.empirical.fitting.classes import PriorClass

_MAX_DESIGNS = 128
_MAX_STRATA = 4
_STRATUM_COUNT = 500
_MAX_CELLS = 50
_CELL_COUNT = 10
_CELL_WIDTH = 0.4  # in standard errors


def marginal_cdf(sample: Sample, counts: Array, priors: PriorClass, cuts: Array) -> Array:
    """P(Z <= cut) for a unit drawn from the sample; one row per cut, one column per member."""
    rows, shares = _representative_designs(sample, counts)
    total = np.zeros((len(priors.members), len(cuts)))
    for row, share in zip(rows, shares, strict=True):
        total += share * priors.cdf(sample[np.full(len(cuts), row)].with_columns(cuts))
    return total.T


def designs(sample: Sample) -> tuple[Array, Array]:
    """Group rows by what is known of them in advance, such as the standard error."""
    return group_rows(np.zeros(len(sample)), *list(sample.columns.values())[1:])


def _representative_designs(sample: Sample, counts: Array) -> tuple[Array, Array]:
    """One row of each design and its share; with many, the middle row of each narrow group."""
    rows, groups = designs(sample)
    shares = np.bincount(groups, counts) / counts.sum()
    if len(rows) <= _MAX_DESIGNS:
        return rows, shares
    position = np.cumsum(shares) - shares / 2
    keys = [position]
    for column in list(sample.columns.values())[1:]:
        size = np.log(column[rows]) if column.min() > 0 else column[rows]
        keys.append((size - size.min()) / (np.ptp(size) or 1))
    _, groups = group_rows(*(np.floor(key * (_MAX_DESIGNS // len(keys))) for key in keys))
    merged = np.bincount(groups, shares)
    middles = np.searchsorted(
        position, np.bincount(groups, shares * position) / merged - shares.min() / 2
    )
    return rows[middles], merged


@dataclass(frozen=True, eq=False)
class Cells:
    """A partition of the observations by stratum of design and by value.

    `shares` are the cells' shares of all `nobs` observations, `probabilities` their expected
    shares under each member of the class, and `strata` the stratum of each cell.
    """

    shares: Array
    probabilities: Array
    strata: Array
    nobs: float

    @property
    def degrees_of_freedom(self) -> int:
        """The number of cells less the totals that the design fixes."""
        return len(self.shares) - len(np.unique(self.strata))

    def variance(self, scores: Array, shares: Array) -> float:
        """The variance of the mean score, if the cells have these expected shares."""
        means = np.bincount(self.strata, shares * scores) / np.bincount(self.strata, shares)
        return float(shares @ (scores - means[self.strata]) ** 2 / self.nobs)


def make_cells(sample: Sample, counts: Array, priors: PriorClass) -> Cells:
    """Split into a few strata of similar precision, then each stratum into ranges of values."""
    nobs = counts.sum()
    _, groups = designs(sample)
    sizes = np.bincount(groups, counts)
    number = int(np.clip(nobs // _STRATUM_COUNT, 1, _MAX_STRATA))
    strata = ((np.cumsum(sizes) - sizes / 2) / nobs * number).astype(int)[groups]
    shares, probabilities, labels = [], [], []
    for label, stratum in enumerate(np.unique(strata)):
        part, weights = sample[strata == stratum], counts[strata == stratum]
        cuts = _cuts(part, weights)
        cdf = marginal_cdf(part, weights, priors, cuts)
        shares.append(np.bincount(np.searchsorted(cuts, part.observed), weights, len(cuts) + 1))
        masses = np.maximum(np.diff(cdf, axis=0, prepend=0, append=1), 0)
        probabilities.append(masses * weights.sum() / nobs)
        labels += [label] * (len(cuts) + 1)
    return Cells(np.concatenate(shares) / nobs, np.vstack(probabilities), np.array(labels), nobs)


def _cuts(sample: Sample, counts: Array) -> Array:
    """The cells' upper ends, but for the last. A short list of outcomes has a cell for each."""
    rows, kinds = designs(sample)
    if sample.discrete and len(rows) == 1 and sample.largest_value() <= _MAX_CELLS:
        return np.arange(sample.largest_value())
    values, groups = np.unique(sample.observed, return_inverse=True)
    cumulative = np.cumsum(np.bincount(groups, counts))
    nobs = cumulative[-1]
    typical = np.full(len(values), rows[np.sort(kinds)[len(kinds) // 2]])
    like_typical = sample[typical].with_columns(np.minimum(values, sample[typical].largest_value()))
    centre, spread = np.broadcast_arrays(*like_typical.estimate())
    distance = np.append(
        0, np.cumsum(np.minimum(np.abs(np.diff(centre)) / spread[1:], _CELL_WIDTH))
    )
    least = min(_CELL_COUNT, nobs / 4)
    while len(ends := _cell_ends(distance, cumulative, least)) >= min(2 * nobs**0.4, _MAX_CELLS):
        least *= 1.3  # which merges the thin cells and keeps the detail where the data are
    return values[ends or [0]]


def _cell_ends(distance: Array, cumulative: Array, least: float) -> list[int]:
    """Close each cell once it is wide enough and holds `least` observations, as must the last."""
    ends = [int(np.searchsorted(cumulative, least))]
    while ends[-1] < len(distance) and cumulative[-1] - cumulative[ends[-1]] >= least:
        wide = np.searchsorted(distance, distance[ends[-1]] + 0.99 * _CELL_WIDTH)
        ends.append(int(max(wide, np.searchsorted(cumulative, cumulative[ends[-1]] + least))))
        if len(ends) > _MAX_CELLS:
            break
    return ends[:-1]
