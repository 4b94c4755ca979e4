"""Finite-sample corrections of estimates and of their variances."""

import numpy as np

from quasibayes.core.typing import Array
from quasibayes.inference.sampling_scheme import SamplingScheme

_DAMPING = 1e-8  # a block that alone decides a parameter cannot be left out
_BLOCKS_AT_ONCE = 4096


def leave_one_out_shift(rows: Array, slopes: Array, root: Array, scheme: SamplingScheme) -> Array:
    """What to add to g so that each block is weighted by the other blocks' covariance.

    Efficient weights regress the identifying moments on the overidentifying ones. Leaving a block
    out of that regression divides its residual by one less its leverage there. ``slopes`` is C'G.
    """
    blocks = scheme.factor(rows - scheme.mean(rows) * (not scheme.centered))
    leverages = overidentifying_leverages(blocks @ root, slopes)
    overlap = np.sqrt(scheme.lags + 1) if scheme.lags else 1.0
    return (
        leave_out(leverages[:, None] * blocks, leverages).sum(axis=0) * overlap / scheme.nobs**0.5
    )


def overidentifying_leverages(blocks: Array, slopes: Array) -> Array:
    """Each whitened block's leverage among the moments that are orthogonal to ``slopes``."""
    others = np.linalg.svd(slopes)[0][:, slopes.shape[1] :]
    left, singular, _ = np.linalg.svd(blocks @ others, full_matrices=False)
    leverages = np.square(left[:, singular > 1e-6 * np.linalg.norm(blocks)]).sum(axis=1)
    return leverages * len(blocks) / (len(blocks) - 1)


def leave_out(shares: Array, leverages: Array) -> Array:
    """Each row of ``shares`` over one less its leverage, if it can be left out at all."""
    rest = 1 - leverages
    return shares / np.where(rest**2 > _DAMPING, rest, 1.0)[:, None]


def jackknife_variance(shares: Array, leverages: Array | None, scheme: SamplingScheme) -> Array:
    """The variance from each block's share in the estimate's error.

    ``leverages`` holds each row's leverage, for HC3, or each cluster's share of the Hessian as a
    matrix, for CV3. With lags, the Bartlett estimator's downward bias is divided out instead.
    """
    if scheme.lags is not None:
        window = (scheme.lags + 1) / scheme.nobs
        return shares.T @ shares / (1 - window + window**2 / 3)
    if leverages is None:
        leverages = np.full(
            len(shares), (1 if scheme.cluster_counts else shares.shape[1]) / len(shares)
        )
    if leverages.ndim == 1:
        changes = leave_out(shares, leverages)
    else:
        changes, identity = np.empty_like(shares), np.eye(shares.shape[1])
        for first in range(0, len(shares), _BLOCKS_AT_ONCE):
            part = slice(first, first + _BLOCKS_AT_ONCE)
            rest = identity - leverages[part]
            normal = rest.mT @ rest + _DAMPING * identity
            changes[part] = np.linalg.solve(normal, rest.mT @ shares[part, :, None])[..., 0]
    counts = scheme.cluster_counts
    sizes = np.array([*counts, len(shares) - sum(counts)])
    factors = np.repeat(1 - 1 / sizes.clip(min=1), sizes)[:, None] if counts else 1.0
    eigenvalues, vectors = np.linalg.eigh(changes.T @ (scheme.signs * factors * changes))
    return vectors * eigenvalues.clip(min=0) @ vectors.T


def windmeijer(two_step: Array, one_step: Array, derivative: Array) -> Array:
    """V2 + D V2 + V2 D' + D V1 D', with D the derivative of the second estimate in the first."""
    cross = derivative @ two_step
    return two_step + cross + cross.T + derivative @ one_step @ derivative.T


def first_stage_directions(slopes: Array, parameter: int) -> tuple[Array, Array]:
    """What isolates one parameter's first stage from the others', given C'G.

    That is a unit step in it, with the others keeping the moments as near zero as they can, and
    an orthonormal basis of the moments that the others do not move.
    """
    sizes, rest = (
        np.linalg.norm(slopes, axis=0).clip(min=1e-300),
        np.arange(slopes.shape[1]) != parameter,
    )
    others, step = slopes[:, rest] / sizes[rest], np.ones(len(sizes))
    step[rest] = -np.linalg.lstsq(others, slopes[:, parameter])[0] / sizes[rest]
    return step, np.linalg.qr(others, mode="complete")[0][:, rest.sum() :]


def effective_f(signal: Array, noise: Array, scheme: SamplingScheme) -> float:
    """Montiel Olea and Pflueger's effective F, from a whitened first stage and its rows' errors."""
    variance = np.square(scheme.factor(noise)).sum() / scheme.nobs
    return float(signal @ signal / max(variance, 1e-200))
