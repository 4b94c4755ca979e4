"""Default grids, which follow the data's own scale and precision."""

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.distributions.samples.base import Sample, group_rows

BASE_POINTS = 300
_RESOLUTION = 0.2  # the widest spacing near an observation, in its standard errors


def default_grid(sample: Sample, span: tuple[float, float], reach: float, limit: int) -> Array:
    """Space 300 points evenly over `span` and add finer ones where the sample needs them."""
    even = np.linspace(*span, BASE_POINTS)
    return np.union1d(even, finer_points(sample, span, reach, limit - BASE_POINTS))


def finer_points(sample: Sample, span: tuple[float, float], reach: float, limit: int) -> Array:
    """Points within `reach` standard errors of observations that the even grid is too coarse for.

    That happens to precise observations, and to all when an outlier stretches the span. Spacings
    are the even one halved repeatedly, so that neighbours share points. To stay within `limit`,
    the reach is given up first, then the resolution.
    """
    low, high = span
    step = (high - low) / (BASE_POINTS - 1)
    centre, spread = np.broadcast_arrays(*sample.estimate())
    precise = _RESOLUTION * spread < step
    centre, spread = centre[precise], spread[precise]
    if not precise.any():
        return centre
    spacing = step / 2 ** np.ceil(np.log2(step / (_RESOLUTION * spread)))

    def snap(values: Array, spacing: Array) -> Array:
        return np.clip(low + np.round((values - low) / spacing) * spacing, low, high)

    rows, _ = group_rows(spacing, snap(centre, spacing))
    centre, spread, spacing = centre[rows], spread[rows], spacing[rows]
    if len(np.unique(snap(centre, spacing))) <= limit:
        offsets = np.linspace(-reach, reach, int(4 * reach / _RESOLUTION) + 1)[:, None]
        points = np.unique(snap(centre + offsets * spread, spacing))
        if len(points) <= limit:
            return points
    finest = spacing.min()
    while len(points := np.unique(snap(centre, np.maximum(spacing, finest)))) > limit:
        finest *= 2
    return points
