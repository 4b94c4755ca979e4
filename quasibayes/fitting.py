"""The entry point for the quasi-posterior."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from quasibayes.core.checks import check_positive
from quasibayes.core.limits import MAX_ESS, MAX_STORED_VALUES, check_limit
from quasibayes.core.typing import Seed
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.execution.evaluator import Evaluator, evaluating
from quasibayes.intervals.rule import posterior_rule
from quasibayes.minimizing import ConvergenceWarning
from quasibayes.optimization.default_prior import (
    complete_prior,
    default_box,
    levels_off,
    posterior_guess,
)
from quasibayes.optimization.minimum import describe_minimum, is_new_basin, minimize
from quasibayes.optimization.pilot import find_pilot, needs_pilot
from quasibayes.protocol.objective import Objective, complete
from quasibayes.results.assembly import extremum_result, moment_table
from quasibayes.results.extremum import NOT_CONVERGED
from quasibayes.results.fit import FitResult
from quasibayes.sampling.posterior import Settings, draw_posterior
from quasibayes.sampling.search import global_minimum
from quasibayes.sampling.warm_start import is_near_normal


def fit(
    objective: Objective,
    prior: Any = None,
    *,
    ess: float = 4000,
    scale: float = 1.0,
    seed: Seed = None,
    budget: int | None = None,
    warm_start: FitResult | None = None,
    n_jobs: int = 1,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    progress: bool = True,
) -> FitResult:
    """Sample the quasi-posterior exp(-scale N Q_N) x prior, and find the extremum estimate.

    Parameters
    ----------
    objective : Objective
    prior : mapping or distribution, optional
        Maps a name to ``(low, high)`` or a frozen ``scipy.stats`` distribution, or a tuple of
        names to a joint distribution. A joint distribution alone covers all parameters, in
        order. Parameters left out get Jeffreys's prior within ten standard errors of a pilot
        estimate, with any controls profiled out.
    ess : float
        The bulk effective sample size that every parameter must reach.
    scale : float
        Multiplies the criterion. Two gives the form without the half in g'Wg / 2. Standard
        errors and intervals stay valid at any scale.
    seed : int, Generator or None
        Fixes the whole fit.
    budget : int, optional
        The most proposals to spend on exploring, adapting and sampling; by default 500 for each
        effective draw, and at least a million. If it ends first, the result keeps its draws and
        says that it has not converged.
    warm_start : FitResult, optional
        A fit of a neighbouring model, such as the next quantile. It serves only as evidence: if its
        draws are near normal and clear of the prior's edges, this fit tries a short warm-up from
        its own pilot, and explores in full if its own draws are not. No draw is reused.
    n_jobs : int
        Local processes that share the work; -1 for every core. It never changes the draws.
    executor : dask.distributed.Client or concurrent.futures.Executor, optional
        Where to evaluate instead.
    checkpoint : path-like, optional
        A file that keeps finished evaluations. The same call resumes from it after any
        interruption, and ends with the draws that it would have had. Any other fit of the same
        model uses the evaluations that it meets again.
    progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    FitResult
    """
    model = complete(objective)
    ess, scale = check_positive(ess, "ess"), check_positive(scale, "scale")
    check_limit(ess, MAX_ESS, "effective draws (ess)", "ask for fewer")
    check_limit(4 * ess * len(model.names), MAX_STORED_VALUES, "stored values", "lower ess")
    budget = int(max(500 * ess, 1_000_000) if budget is None else check_positive(budget, "budget"))
    stated = JointPrior.read(prior, model.names, model.box)
    settings = Settings(ess, scale, budget, _is_regular(warm_start, model.names))
    entropy = int(np.random.default_rng(seed).integers(2**63))
    where = {"n_jobs": n_jobs, "executor": executor, "checkpoint": checkpoint}
    with evaluating(model, progress=progress, **where) as evaluate:
        if (file := evaluate.run.checkpoint) is not None:
            file.entropy = entropy = file.entropy if seed is None and file.entropy else entropy
        result = _fit(evaluate, stated, settings, np.random.default_rng(entropy))
    if not result.diagnostics.converged:
        warnings.warn(result.diagnostics.notes()[0], ConvergenceWarning, stacklevel=2)
    elif not result.extremum.converged:
        warnings.warn(NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
    return result


def _fit(
    unweighted: Evaluator, stated: JointPrior, settings: Settings, rng: np.random.Generator
) -> FitResult:
    box, scale, evaluate, start = stated.support, settings.scale, unweighted, None
    for _ in range(2):  # once more if the draws find a lower basin than the pilot's
        evaluate.run.progress.stage("Finding a pilot")
        prior, pilot, starts = stated, None, []
        if needs_pilot(unweighted, stated):
            evaluate, pilot = find_pilot(unweighted, stated, start)
            if levels_off(evaluate, pilot) and (stated.default & box.finite).any():
                # The prior will not span these bounds, and must not depend on the seed.
                evaluate, pilot, lowest = global_minimum(
                    unweighted, stated, np.random.default_rng(0)
                )
                starts = [lowest.theta]
        if pilot is not None:
            near = default_box(pilot, scale, posterior_guess(pilot, stated, scale)[0])
            prior = complete_prior(evaluate, pilot, stated, near)
        posterior = draw_posterior(evaluate, pilot, prior, settings, rng)
        evaluate.run.progress.stage("Minimising")
        found = minimize(evaluate, np.vstack([posterior.candidates, *starts]), pilot, box, rng)
        if not is_new_basin(evaluate, pilot, found):
            break
        start = found.theta

    minimum = describe_minimum(evaluate, found, pilot, box)
    extremum = extremum_result(evaluate, minimum)
    draws, nobs, table = posterior.chains.reshape(-1, len(box.low)), extremum.nobs, None
    if extremum.moments is not None:
        table = moment_table(evaluate, *evaluate.moments_at(draws.mean(axis=0)))
    inverse_hessian = scale * nobs * np.atleast_2d(np.cov(draws, rowvar=False))
    return FitResult(
        chains=posterior.chains,
        criteria=posterior.criteria,
        scale=scale,
        learning_rate=minimum.rate,
        prior=prior,
        extremum=extremum,
        adjusted=extremum.curvature.adjusted(inverse_hessian, nobs),
        diagnostics=replace(posterior.diagnostics, evaluations=evaluate.run.count),
        rule=posterior_rule(
            extremum.rule, evaluate, minimum, extremum.corrected, prior, draws, scale
        ),
        moment_table=table,
    )


def _is_regular(neighbour: FitResult | None, names: list[str]) -> bool:
    """Whether a neighbouring fit found nothing that calls for exploration."""
    if neighbour is None:
        return False
    if not isinstance(neighbour, FitResult):
        raise TypeError(f"warm_start is a {type(neighbour).__name__}; pass a result of qb.fit.")
    if list(neighbour.names) != names:
        raise ValueError(
            f"warm_start has the parameters {neighbour.names}, not {names}; pass a fit of a "
            "neighbouring model with the same ones."
        )
    draws = neighbour.chains.reshape(-1, len(names))
    return neighbour.diagnostics.converged and is_near_normal(draws, neighbour.prior.support)
