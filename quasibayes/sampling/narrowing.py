"""A narrower default box, for a quasi-posterior that sheer volume has pulled off the estimate.

Far from the estimate a continuously updated criterion levels off, while the other parameters gain
room. With many of them, that room can outweigh the fit, and put the posterior mean at a value that
the data reject.
"""

import numpy as np

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.sampling.target import Target
from quasibayes.search.pilot import Pilot

_REJECTED, _EDGE = 3.84, 6.63  # the 95% and 99% points of chi2(1)
_SHIFT, _LEAST_REACH = 2.0, 3.0  # standard errors


def narrowed_default(target: Target, pilot: Pilot, draws: Array) -> Box | None:
    """A box that ends where the data reject at 1%, if they reject the mean of ``draws`` at 5%."""
    objective, prior, centre = target.evaluate.objective, target.prior, pilot.optimum.theta
    if objective.kind != "moments" or not objective.efficient or not prior.default.all():
        return None
    shift = draws.mean(axis=0) - centre
    if not (np.abs(shift) > _SHIFT * pilot.errors).any():
        return None
    shares = np.linspace(0, 1, 17)
    statistics = 2 * objective.nobs * target.evaluate("criterion", centre + shares[:, None] * shift)
    if not statistics[-1] > statistics.min() + _REJECTED:
        return None
    share = shares[statistics <= statistics.min() + _EDGE][-1]
    reach = np.maximum(_LEAST_REACH * pilot.errors, share * np.abs(shift))
    return Box(centre - reach, centre + reach)
