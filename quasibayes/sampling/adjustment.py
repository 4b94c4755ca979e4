"""The sandwich with inv(H) taken from the draws."""

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.execution.evaluation import Evaluator
from quasibayes.protocol.losses import LossObjective
from quasibayes.protocol.moments import MomentObjective
from quasibayes.results.extremum import ExtremumResult
from quasibayes.sampling.mixture import location_and_root
from quasibayes.sampling.run import Sample
from quasibayes.sampling.target import Target
from quasibayes.search.curvature import scores_along
from quasibayes.search.descent import Optimum

_OFF_PEAK = 0.6  # slope of the log-likelihood at the mean, per sd; it is one where a support ends
_INFORMATIVE = 0.1  # the prior's share of the posterior precision
_NOISE = 0.1  # relative error in a variance


def adjusted_covariance(
    target: Target, drawn: Sample, extremum: ExtremumResult, scale: float, rate: float
) -> Array:
    """A Omega A / N, where A is ``scale`` N times the covariance of the draws."""
    model, prior, draws = target.evaluate.objective, target.prior, drawn.population.thetas
    mean, root = location_and_root(draws)
    identity, off_peak = np.eye(len(root)), False
    # Everything below is in units of the draws, in which the posterior's own covariance is I.
    from_data = np.full_like(root, np.nan)
    if isinstance(model, MomentObjective):
        from_data = model.nobs * _moment_meat(target.evaluate, model, draws, root, extremum.theta)
    elif isinstance(model, LossObjective):
        # Scores at the mean, since a prior may hold the draws far from the extremum.
        scores = rate * scores_along(
            model, Optimum(mean, np.inf, root, extremum.smooth), prior.support
        )
        with np.errstate(all="ignore"):
            from_data = model.nobs * model.scheme.covariance(scores)
            off_peak = not np.abs(scale * model.nobs * model.scheme.mean(scores)).max() < _OFF_PEAK
    elif extremum.curvature.meat is not None:
        return extremum.curvature.adjusted(scale * model.nobs * root @ root.T, model.nobs)
    else:
        return from_data
    # An informative prior narrows the draws as data would, so it adds to the meat as data would.
    from_prior = root.T @ prior.precision(mean, root @ root.T) @ root
    meat = scale**2 * from_data + from_prior
    values, vectors = np.linalg.eigh(meat if np.isfinite(meat).all() else scale * identity)
    informative = np.linalg.eigvalsh(from_prior)[-1] > _INFORMATIVE
    uneven = values.sum() - len(values) * values[0] > _NOISE * drawn.ess.min() * values[0]
    if model.kind == "likelihood" and (off_peak or informative):
        # The sandwich's theory fails, so keep the posterior's spread.
        values = values.clip(min=scale)
    elif uneven and extremum.curvature.meat is not None:
        # Monte Carlo error in A would leak from the large directions of Omega into the small.
        return extremum.curvature.sandwich(model.nobs)
    half = root @ vectors * np.sqrt(values.clip(min=0))
    return half @ half.T


def _moment_meat(
    evaluate: Evaluator, model: MomentObjective, draws: Array, root: Array, theta: Array
) -> Array:
    """G'WSWG along ``root``, with G from a regression of the moments on the draws.

    That G gives the exact response of the posterior mean to noise in g, however rough or curved.
    """
    points = draws[:: max(1, len(draws) // (128 + 16 * len(root)))]
    scores = np.linalg.solve(root, (points - points.mean(axis=0)).T).T
    moments = evaluate("mean_moments", points)
    slopes = np.linalg.lstsq(scores, moments - moments.mean(axis=0))[0]
    weights = model.weight_root(theta)
    combinations = slopes @ weights @ weights.T
    return combinations @ model.moment_covariance(theta) @ combinations.T
