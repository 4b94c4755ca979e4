"""A cheap check of which parameters the usual intervals would fail."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.identification.profiles import updated_residuals
from quasibayes.protocol.moments import MomentObjective
from quasibayes.search.differences import energy

if TYPE_CHECKING:
    from quasibayes.results.fit import FitResult

REASONS = {
    "box": "the draws reach the edge of the prior box, so the box and not the data decides the "
    "posterior",
    "bound": "the draws press against a bound, where the normal approximation fails",
    "flat": "the criterion levels off away from the estimate, as it does with weak instruments",
    "shape": "the posterior is far from normal (flat, long-tailed or with several modes)",
    "weights": "these weights are not efficient, and their posterior is too far from the "
    "sampling distribution to be adjusted to it",
    "tied": "the draws move with those of a parameter named above",
}

_PROBE = 6.0  # standard errors
_TIED = 0.3  # correlation


def screen(result: "FitResult") -> dict[str, str]:
    """Map each doubtful parameter to its key in ``REASONS``, in at most 2k evaluations."""
    draws = result.chains.reshape(-1, len(result.names))
    flat = flat_priors(result.prior)
    box, bound = _at_edges(result, draws, flat)
    findings = {
        "box": box,
        "bound": bound,
        "flat": _levels_off(result),
        "shape": _misshapen(result, draws, flat),
        "weights": _unadjustable(result) & flat.all(),
    }
    doubtful = np.any(list(findings.values()), axis=0)
    if not doubtful.any():
        return {}
    correlations = np.atleast_2d(np.corrcoef(draws, rowvar=False))
    findings["tied"] = (np.abs(correlations[doubtful]) > _TIED).any(axis=0)
    return {
        name: reasons[0]
        for j, name in enumerate(result.names)
        if (reasons := [reason for reason, found in findings.items() if found[j]])
    }


def flat_priors(prior: JointPrior) -> Array:
    """Which priors are flat boxes, and so only a place to look rather than a belief."""
    return np.array([not label or label.startswith("uniform(") for label in prior.labels])


def edge_shares(draws: Array, support: Box, width: float = 0.5) -> Array:
    """The share of draws within ``width`` standard deviations of each edge, of shape (2, k)."""
    margin = width * draws.std(axis=0)
    near = draws < support.low + margin, draws > support.high - margin
    return np.array([side.mean(axis=0) for side in near])


def _at_edges(result: "FitResult", draws: Array, flat: Array) -> tuple[Array, Array]:
    """Which parameters have mass at an edge of their prior box, and which at a bound."""
    prior, bounds = result.prior, result.objective.box
    near, touching = (edge_shares(draws, prior.support, width) for width in (0.5, 0.1))
    natural = np.array([prior.support.low == bounds.low, prior.support.high == bounds.high]) | ~flat
    # A posterior that falls to zero at an edge, as a gamma does, is not cut off by it.
    cut = np.where(flat, (near > 0.03) & (touching > 0.004), touching > 0.015)
    by_construction = result.objective.efficient and result.scale == 1
    cut &= flat | (not by_construction and np.isfinite(result.adjusted).all())
    # The default box ends ten standard errors out, where a normal has no mass at all. Steps make
    # those standard errors rough.
    cut |= prior.default & ~natural & (near > (0.005 if result.extremum.smooth else 0.025))
    return (cut & ~natural).any(axis=0), (cut & natural).any(axis=0)


def _misshapen(result: "FitResult", draws: Array, flat: Array) -> Array:
    """Compare the width of the central 99% with that of the central half."""
    lowest, low, high, highest = np.quantile(draws, [0.005, 0.25, 0.75, 0.995], axis=0)
    tails = (highest - lowest) / (high - low).clip(min=1e-300) * ndtri(0.75) / ndtri(0.995)
    if result.objective.kind != "moments":
        return flat & ((tails < 0.6) | (tails > 3))
    if not result.objective.efficient:
        return np.zeros_like(flat)  # the draws may be far narrower than one step of the criterion
    return (tails > 3) | flat & ((tails < 0.55) | (tails > 1.8))


def _levels_off(result: "FitResult") -> Array:
    """Where the continuously updated statistic rises far less than a parabola would.

    Fixed weights give a normal posterior however weak the instruments, so draws cannot show this.
    """
    objective, extremum, prior = result.objective, result.extremum, result.prior
    k = len(result.names)
    if not isinstance(objective, MomentObjective):
        return np.zeros(k, dtype=bool)
    ridges = _ridges(result)
    with np.errstate(all="ignore"):
        room = np.where(ridges > 0, prior.support.high, prior.support.low) - extremum.theta
        reach = np.fmin(0.99 * np.fmin.reduce(np.abs(room / ridges), axis=1), _PROBE)
    probes = extremum.theta + reach[:, None] * ridges
    plausible = prior.logpdf(probes) > prior.logpdf(extremum.theta[None]) - 2
    asked, levels_off = plausible & (reach > 3), np.zeros(2 * k, dtype=bool)
    if asked.any():
        rises = 2 * energy(updated_residuals(objective)(probes[asked])) - extremum.j_test.statistic
        # Each further moment adds noise to the score, and under fixed weights bias too.
        each = 0.04 if extremum.smooth and objective.weighting != "cue" else 0.012
        least = min((0.33 if extremum.smooth else 0.25) + each * extremum.j_test.df, 0.6)
        levels_off[asked] = rises < least * reach[asked] ** 2
    return levels_off[:k] | levels_off[k:]


def _ridges(result: "FitResult") -> Array:
    """Steps of one standard error up and down each parameter, with the others following it."""
    covariance = result.extremum.cov_params().to_numpy()
    variances = np.diag(covariance)
    if not result.extremum.smooth:  # kernel estimates fall short where a few rows have leverage
        if result.objective.efficient:
            covariance = result.scale * result.posterior_covariance
            variances = np.fmax(variances, np.diag(covariance))
        else:
            variances = np.fmax(variances, np.minimum(np.diag(result.adjusted), 4 * variances))
    ridges = covariance * (np.sqrt(variances) / np.diag(covariance))[:, None]
    return np.vstack([ridges, -ridges])


def _unadjustable(result: "FitResult") -> Array:
    """Where a quadratic criterion would make the draws agree with the extremum, and they do not."""
    extremum = result.extremum
    if result.objective.kind != "moments" or result.objective.efficient:
        return np.zeros(len(result.names), dtype=bool)
    errors, adjusted = extremum.bse.to_numpy(), np.sqrt(np.diag(result.adjusted))
    shifts = np.abs(result.params.to_numpy() - extremum.theta) / np.fmax(errors, adjusted)
    least, most, most_shift = (0.8, 1.4, 0.5) if extremum.smooth else (0.6, 5.0, 1.5)
    return ~((least * errors < adjusted) & (adjusted < most * errors) & (shifts < most_shift))
