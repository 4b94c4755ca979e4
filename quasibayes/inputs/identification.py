"""Checks that a design has the rows, instruments and independent columns that a fit needs."""

from collections.abc import Sequence

import numpy as np

from quasibayes.core.typing import Array

from .design import Design

_CLEARLY_INDEPENDENT = 1e-9  # smallest eigenvalue of the unit-diagonal Gram matrix
_SHARE_OF_SIZE = 1e-11  # a residual this small beside the column is rounding in float64
_SHARE_OF_SPREAD = 1e-7  # and beside its variation, rounding in float32
_BLOCK_ROWS = 16_384


def check_full_rank(matrix: Array, names: Sequence[str], role: str) -> None:
    """Raise ValueError, naming the columns, if some are collinear.

    The columns' units do not matter. One Gram matrix settles all but near-collinear cases, such
    as a year and its square, which a QR decomposition then tells from collinear ones.

    Parameters
    ----------
    matrix : ndarray, shape (N, k)
    names : sequence of str
    role : str
        What the message calls the columns, such as ``"regressors"``.
    """
    rows, columns = matrix.shape
    if rows < columns:
        raise ValueError(f"Too few rows: {rows} for {columns} {role}. Use more data.")
    gram = matrix.T @ matrix
    norms = np.sqrt(np.diag(gram))
    if not norms.all():
        empty = ", ".join(repr(names[j]) for j in np.flatnonzero(norms == 0).tolist())
        raise ValueError(f"The {role} are collinear: every row of {empty} is zero. Remove it.")
    if np.all(np.linalg.eigvalsh(gram / np.outer(norms, norms)) > _CLEARLY_INDEPENDENT):
        return
    triangle = np.empty((0, columns))
    for start in range(0, rows, _BLOCK_ROWS):
        block = matrix[start : start + _BLOCK_ROWS] / norms
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < _SHARE_OF_SPREAD).tolist():
        spread = matrix[:, j].std() * np.sqrt(rows) / norms[j]
        if abs(triangle[j, j]) < max(_SHARE_OF_SIZE, _SHARE_OF_SPREAD * spread):
            weights = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j]))
            others = ", ".join(repr(names[i]) for i in np.flatnonzero(weights > 1e-6).tolist())
            raise ValueError(
                f"The {role} are collinear: {names[j]!r} is a linear combination of {others}. "
                "Remove one of these columns."
            )


def check_identified(design: Design) -> None:
    """Raise ValueError if a design has too few instruments or rows, or collinear columns.

    Weak instruments pass: they widen a posterior but do not stop a fit.

    Parameters
    ----------
    design : Design
    """
    (rows, regressors), instruments = design.x.shape, design.z.shape[1]
    if regressors == 0:
        raise ValueError("The model has no regressors. Add one, or an intercept.")
    if instruments < regressors:
        raise ValueError(
            f"Too few instruments: {instruments} for {regressors} regressors, so the model is not "
            f"identified. Each endogenous regressor ({', '.join(design.endogenous)}) needs an "
            "excluded instrument, and z must hold the exogenous regressors too. Add at least "
            f"{regressors - instruments} more."
        )
    if rows <= instruments:
        role = "regressors" if design.z is design.x else "instruments"
        dropped = f" ({design.dropped:,} more have missing values)" if design.dropped else ""
        raise ValueError(
            f"Too few rows: {rows}{dropped} for {instruments} {role}. A fit needs more "
            f"observations than {role}; use more data or a smaller model."
        )
    check_full_rank(design.x, design.x_names, "regressors")
    if design.z is not design.x:
        check_full_rank(design.z, design.z_names, "instruments")
