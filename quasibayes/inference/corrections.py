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


def effective_f(slopes: Array, noise: Array, scheme: SamplingScheme, parameter: int) -> float:
    """Montiel Olea and Pflueger's effective F for one parameter, given all the others.

    ``slopes`` is C'G, and ``noise`` holds each row's error in it along :func:`ridge`.
    """
    others = np.linalg.qr(np.delete(slopes, parameter, axis=1))[0]
    signal = slopes @ ridge(slopes, parameter)
    variance = np.square(scheme.factor(noise - noise @ others @ others.T)).sum() / scheme.nobs
    return float(signal @ signal / max(variance, 1e-300))


def ridge(slopes: Array, parameter: int) -> Array:
    """A unit step in one parameter, with the others keeping the moments as near zero as can be."""
    sizes = np.linalg.norm(slopes, axis=0).clip(min=1e-300)
    rest = np.arange(len(sizes)) != parameter
    step = np.ones(len(sizes))
    step[rest] = (
        -np.linalg.lstsq(slopes[:, rest] / sizes[rest], slopes[:, parameter])[0] / sizes[rest]
    )
    return step
