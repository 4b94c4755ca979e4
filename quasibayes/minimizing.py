"""The entry point for the extremum estimate alone."""

import warnings
from os import PathLike
from typing import Any

import numpy as np

from quasibayes.core.box import Bounds, Box
from quasibayes.core.typing import Seed
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.execution.evaluator import evaluating
from quasibayes.optimization.minimum import describe_minimum
from quasibayes.protocol.objective import Objective, complete
from quasibayes.results.assembly import extremum_result
from quasibayes.results.extremum import NOT_CONVERGED, ExtremumResult
from quasibayes.sampling.search import global_minimum


class ConvergenceWarning(UserWarning):
    """The chains or the search ended before they converged."""


def extremum(
    objective: Objective,
    bounds: Bounds | None = None,
    *,
    seed: Seed = None,
    n_jobs: int = 1,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> ExtremumResult:
    """Minimise the criterion by a global search that needs no derivatives.

    The search descends from the objective's start and from restarts far from it. Unless the
    criterion is close to a quadratic, it then anneals particles from the whole of ``bounds``,
    or from ten standard errors around the best point where ``bounds`` are open.

    Parameters
    ----------
    objective : Objective
    bounds : mapping of name to (low, high), optional
        Where to search, within the objective's own bounds. Ends may be None or infinite.
    seed : int, Generator or None
        Fixes the search.
    n_jobs, executor, checkpoint, progress
        As in :func:`fit`.

    Returns
    -------
    ExtremumResult
        ``params``, corrected ``bse``, ``conf_int()``, ``criterion`` and ``j_test``.
    """
    model, rng = complete(objective), np.random.default_rng(seed)
    box = Box.from_bounds(bounds, model.names).intersect(model.box)
    box.check_not_empty(model.names, "bounds")
    where = {"n_jobs": n_jobs, "executor": executor, "checkpoint": checkpoint}
    with evaluating(model, progress=progress, **where) as unweighted:
        unweighted.run.progress.stage("Searching")
        region = JointPrior.flat(model.names, box)
        evaluate, pilot, found = global_minimum(unweighted, region, rng)
        minimum = describe_minimum(evaluate, found, pilot, box)
        result = extremum_result(evaluate, minimum)
    if not result.converged:
        warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
    return result
