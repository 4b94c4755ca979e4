"""Weighting matrices, held as roots C with W = C C'."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quasibayes.core.typing import Array

# A moment is redundant when the others leave less than this share of its variance.
_SINGULAR = 1e-13


def standardize(moments: Array, covariances: Array) -> Array:
    """Solve ``chol(S) r = g`` for each row; r is infinite where S is singular.

    ``moments`` has shape (batch, m) and ``covariances`` (batch, m, m). Then r'r = g' inv(S) g.
    """
    batch, m = moments.shape
    # The last row of the Cholesky factor of [[S, g], [g', huge]] is r.
    bordered = np.empty((batch, m + 1, m + 1))
    bordered[:, :m, :m] = covariances
    bordered[:, m, :m] = bordered[:, :m, m] = moments
    bordered[:, m, m] = 1e300
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    with np.errstate(invalid="ignore"):
        deviations = np.sqrt(variances)
    usable = ((np.abs(moments) / 1e100 < deviations) & (deviations < 1e140)).all(axis=1)
    bordered[~usable] = np.eye(m + 1)
    try:
        factors = np.linalg.cholesky(bordered)
    except np.linalg.LinAlgError:
        usable &= np.linalg.eigvalsh(_correlation(bordered[:, :m, :m]))[:, 0] > _SINGULAR
        bordered[~usable] = np.eye(m + 1)
        factors = np.linalg.cholesky(bordered)
    pivots = np.diagonal(factors, axis1=1, axis2=2)[:, :m]
    usable &= (pivots**2 > _SINGULAR * variances).all(axis=1)
    return np.where(usable[:, None], factors[:, m, :m], np.inf)


def inverse_root(covariance: Array, names: Sequence[str]) -> Array:
    """A root of inv(S); a singular S raises an error that names the redundant moments."""
    redundant = redundant_moments(covariance)
    if redundant.any():
        listed = [name for name, flag in zip(names, redundant, strict=True) if flag]
        raise ValueError(
            f"The covariance of the moments is singular: the redundant moments are {listed}, "
            "which are constant or a linear combination of each other, as with shares that sum to "
            "one or a dummy for a single row. Drop one of them; with clusters, use fewer moments "
            "than clusters."
        )
    return diagonal_root(covariance) @ np.linalg.inv(np.linalg.cholesky(_correlation(covariance))).T


def diagonal_root(covariance: Array) -> Array:
    """Inverse standard deviations on a diagonal; one for a moment that does not vary."""
    variances = np.diag(covariance)
    return np.diag(np.where((variances > 0) & np.isfinite(variances), variances, 1.0) ** -0.5)


def covariance_root(covariance: Array) -> Array:
    """L with L L' = ``covariance``, even where rounding has made that singular."""
    eigenvalues, vectors = np.linalg.eigh(_correlation(covariance))
    return np.sqrt(np.diag(covariance))[:, None] * vectors * np.sqrt(eigenvalues.clip(min=1e-15))


def redundant_moments(covariance: Array) -> Array:
    """Which moments are constant or take part in an exact linear relation."""
    constant = ~(np.diag(covariance) > 0) | ~np.isfinite(covariance).all(axis=0)
    if constant.any():
        return constant
    eigenvalues, vectors = np.linalg.eigh(_correlation(covariance))
    return np.linalg.norm(vectors[:, eigenvalues < _SINGULAR], axis=1) > 1e-4


def read_weight_matrix(matrix: Any, size: int) -> Array:
    """A root of a user's weighting matrix, which must be symmetric and positive definite."""
    weights = np.asarray(matrix, dtype=float)
    if weights.shape != (size, size):
        raise ValueError(
            f"The weighting matrix has shape {weights.shape}; with {size} moments it must "
            f"have shape {(size, size)}."
        )
    usable = np.isfinite(weights).all() and (np.diag(weights) > 0).all()
    if usable:
        scaled = _correlation(weights)
        usable = np.allclose(scaled, scaled.T, atol=1e-6) and np.linalg.eigvalsh(scaled)[0] > 1e-15
    if not usable:
        raise ValueError(
            "The weighting matrix is not symmetric and positive definite; pass the inverse of a "
            "covariance matrix, and drop a moment rather than give it no weight."
        )
    return np.linalg.cholesky((weights + weights.T) / 2)


def _correlation(covariances: Array) -> Array:
    deviations = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))
    return covariances / deviations[..., :, None] / deviations[..., None, :]
