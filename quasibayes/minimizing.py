"""The entry point for the extremum estimate alone."""

import numpy as np

from quasibayes.core.box import Bounds, Box
from quasibayes.core.progress import Progress
from quasibayes.core.typing import Seed
from quasibayes.distributions.joint_prior import Prior
from quasibayes.execution.evaluator import Evaluator
from quasibayes.protocol.objective import BLACK_BOX, Objective, complete
from quasibayes.results.extremum import ExtremumResult
from quasibayes.sampling.target import Target
from quasibayes.sampling.tempering import explore
from quasibayes.optimization.criteria import criterion_function
from quasibayes.numerics.differences import energy
from quasibayes.optimization.minimum import infer, minimize
from quasibayes.optimization.pilot import Pilot, find_pilot, needs_pilot


def extremum(
    objective: Objective,
    bounds: Bounds | None = None,
    *,
    seed: Seed = None,
    progress: bool = True,
) -> ExtremumResult:
    """Minimise the criterion by a global search that needs no derivatives.

    The search descends from the objective's start and from restarts far from it. Unless the
    criterion is plainly one smooth bowl, it then anneals particles from the whole of ``bounds``,
    or from ten standard errors around the best point where ``bounds`` are open.

    Parameters
    ----------
    objective : Objective
    bounds : mapping of name to (low, high), optional
        Where to search, within the objective's own bounds. Ends may be None or infinite.
    seed : int, Generator or None
        Fixes the search.
    progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    ExtremumResult
        ``params``, sandwich ``bse``, ``conf_int()``, ``criterion`` and ``j_test``.
    """
    model, rng = complete(objective), np.random.default_rng(seed)
    box = Box.from_bounds(bounds, model.names).intersect(model.box)
    box.check_not_empty(model.names, "bounds")
    with Progress(enabled=progress) as bar:
        bar.stage("Searching")
        evaluate, pilot, region = (
            Evaluator(model, progress=bar),
            None,
            JointPrior.flat(model.names, box),
        )
        if needs_pilot(model, region):
            pilot = find_pilot(evaluate, region, rng)
            region = region.with_default(pilot.default_box())
        rate = 1.0 if pilot is None else pilot.rate
        if pilot is not None and not box.finite.any() and _is_bowl(evaluate, pilot, box, rng):
            return infer(evaluate, pilot.optimum, box, rate)
        target = Target(evaluate, region, rate)
        with evaluate.speculating(not box.finite.all()):
            candidates = explore(target, rng, strict=pilot is None).cold.candidates(target)
        if not len(candidates) and pilot is not None:
            candidates = pilot.optimum.theta[None]
        return infer(evaluate, minimize(evaluate, candidates, pilot, box, rng), box, rate)


def _is_bowl(evaluate: Evaluator, pilot: Pilot, box: Box, rng: np.random.Generator) -> bool:
    """Whether a smooth criterion keeps rising, roughly as its Hessian says, far from the pilot."""
    optimum, model = pilot.optimum, evaluate.objective
    if not optimum.smooth or (model.kind == "criterion" and model.cost < BLACK_BOX):
        return False
    k = len(optimum.theta)
    directions = rng.standard_normal((6 + k, k))
    radii = rng.uniform(3, 8, len(directions))
    offsets = directions * (radii / np.linalg.norm(directions, axis=1))[:, None]
    points = box.clip(optimum.theta + offsets @ optimum.basis.T)
    with evaluate.speculating():
        rises = energy(criterion_function(evaluate, pilot.rate)(points)) - optimum.energy
    expected = energy(np.linalg.solve(pilot.laplace_root, (points - optimum.theta).T).T)
    return bool((rises >= expected / 5).all())
