"""The entry point for the quasi-posterior."""

import warnings
from contextlib import ExitStack
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.core.limits import MAX_ESS, MAX_STORED_VALUES, check_limit
from quasibayes.core.progress import Progress
from quasibayes.core.typing import Seed
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.execution.checkpoint import Journal
from quasibayes.execution.evaluator import Evaluator, run_task
from quasibayes.protocol.objective import Objective, complete
from quasibayes.results.fit import FitResult
from quasibayes.sampling.adjustment import adjusted_covariance
from quasibayes.sampling.diagnostics import Diagnostics
from quasibayes.sampling.mixture import Mixture
from quasibayes.sampling.narrowing import narrowed_default
from quasibayes.sampling.run import Sample, sample
from quasibayes.sampling.target import Target
from quasibayes.sampling.tempering import explore
from quasibayes.sampling.warm_start import is_round, sample_warm
from quasibayes.sampling.warmup import Tuning, warm_up
from quasibayes.optimization.minimum import infer, minimize
from quasibayes.optimization.pilot import find_pilot, needs_pilot


class ConvergenceWarning(UserWarning):
    """The budget ended before the chains converged."""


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
        order. Parameters left out are flat within ten standard errors of a pilot estimate.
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
        A fit of a neighbouring model, such as the next quantile. If its draws form one round hill
        well inside the prior, this fit skips tempering and shortens warm-up. It explores in full
        after all if its own prior is wide, or its draws are awkward or come near an edge.
    n_jobs : int
        Local processes that share the work; -1 for every core. It never changes the draws.
    executor : dask.distributed.Client or concurrent.futures.Executor, optional
        Where to evaluate instead.
    checkpoint : path-like, optional
        A file that keeps finished evaluations. The same call resumes from it after any
        interruption, and ends with the draws that it would have had.
    progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    FitResult
    """
    model = complete(objective)
    _check_sizes(ess, scale, budget, len(model.names))
    budget = int(max(500 * ess, 1_000_000) if budget is None else budget)
    stated = JointPrior.read(prior, model.names, model.box)
    warm = _vouches(warm_start, model.names)
    entropy = int(np.random.default_rng(seed).integers(2**63))
    with ExitStack() as stack:
        workers = journal = None
        if n_jobs != 1 or executor is not None:
            from quasibayes.execution.workers import Workers

            task = partial(run_task, model)
            workers = stack.enter_context(Workers(task, n_jobs=n_jobs, executor=executor))
        if checkpoint is not None:
            identity = {
                "parameter list": model.names,
                "sample size": model.nobs,
                "prior": stated.describe(),
                "ess, scale, budget and warm start": [float(ess), float(scale), budget, warm],
            }
            journal = stack.enter_context(Journal(checkpoint, identity, entropy, seed is not None))
            entropy = journal.entropy
        evaluate = Evaluator(
            model, workers, journal, stack.enter_context(Progress(enabled=progress))
        )
        result = _fit(evaluate, stated, ess, scale, budget, warm, np.random.default_rng(entropy))
    if not result.diagnostics.converged:
        warnings.warn(result.diagnostics.notes()[0], ConvergenceWarning, stacklevel=2)
    return result


def _fit(
    evaluate: Evaluator,
    stated: JointPrior,
    ess: float,
    scale: float,
    budget: int,
    warm: bool,
    rng: np.random.Generator,
) -> FitResult:
    model, box = evaluate.objective, stated.support
    evaluate.progress.stage("Finding a pilot")
    prior, pilot, guess, rate = stated, None, None, 1.0
    if needs_pilot(model, stated):
        pilot = find_pilot(evaluate, stated, rng)
        mode, root = pilot.posterior_guess(stated, scale)
        prior, rate = stated.with_default(pilot.default_box(scale, mode)), pilot.rate
        guess = Mixture.single(mode, root, 16.0)

    target = Target(evaluate, prior, scale * rate, ess)
    drawn = None
    if warm and pilot is not None and guess is not None:
        near = pilot.default_box(scale)
        drawn = sample_warm(target, guess, near, rng, ess=ess, budget=0.2 * budget)
    if drawn is None:
        tuning = _adapt(target, guess, rng, ess, budget)
        if pilot is not None and (narrower := narrowed_default(target, pilot, tuning.archive)):
            target.prior = prior.with_default(narrower)
            tuning = _adapt(target, guess, rng, ess, budget)
        drawn = sample(target, tuning, rng, ess=ess, budget=budget)

    evaluate.progress.stage("Minimising")
    candidates = drawn.population.candidates(target)
    extremum = infer(evaluate, minimize(evaluate, candidates, pilot, box, rng), box, rate)
    return FitResult(
        chains=drawn.draws,
        criteria=drawn.energies / (scale * rate * model.nobs),
        scale=float(scale),
        learning_rate=rate,
        prior=target.prior,
        extremum=extremum,
        adjusted=adjusted_covariance(target, drawn, extremum, scale, rate),
        diagnostics=_diagnose(drawn, target, ess, budget),
    )


def _adapt(
    target: Target, guess: Mixture | None, rng: np.random.Generator, ess: float, budget: int
) -> Tuning:
    target.evaluate.progress.stage("Exploring")
    exploration = explore(target, rng, strict=guess is None, budget=0.4 * budget)
    target.evaluate.progress.stage("Adapting")
    return warm_up(target, exploration, guess, rng, ess=ess, budget=0.6 * budget)


def _check_sizes(ess: float, scale: float, budget: int | None, parameters: int) -> None:
    for name, value in ("ess", ess), ("scale", scale), ("budget", 1 if budget is None else budget):
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < np.inf:
            raise ValueError(f"{name} is {value!r}; pass a positive number.")
    check_limit(ess, MAX_ESS, "effective draws (ess)", "ask for fewer")
    check_limit(4 * ess * parameters, MAX_STORED_VALUES, "stored values", "lower ess")


def _vouches(neighbour: FitResult | None, names: list[str]) -> bool:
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
    return neighbour.diagnostics.converged and is_round(draws, neighbour.prior.support)


def _diagnose(drawn: Sample, target: Target, ess: float, budget: int) -> Diagnostics:
    names, example = target.prior.names, target.rejected_theta
    return Diagnostics(
        ess=pd.Series(drawn.ess, names, name="ess"),
        rhat=pd.Series(drawn.rhat, names, name="rhat"),
        mcse=pd.Series(drawn.mcse, names, name="mcse"),
        converged=drawn.converged,
        evaluations=target.evaluate.count,
        requested_ess=ess,
        budget=budget,
        rejected=target.rejected,
        rejected_theta=None if example is None else dict(zip(names, example.tolist(), strict=True)),
    )
