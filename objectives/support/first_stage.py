"""The strength of excluded instruments."""

import numpy as np
import pandas as pd

import quasibayes as qb
from quasibayes.inputs import Design
from quasibayes.modelling import standardize


def first_stage(design: Design, scheme: qb.SamplingScheme, homoskedastic: bool) -> pd.DataFrame:
    """Partial R-squared, Shea's R-squared and the F statistic of each endogenous regressor."""
    roots, nobs = np.sqrt(scheme.weights)[:, None], scheme.nobs
    endogenous = np.isin(design.x_names, design.endogenous)
    instruments = np.linalg.qr(design.z * roots)[0]
    # Rotate the instruments so that the first span the exogenous regressors.
    included = instruments.T @ (design.x[:, ~endogenous] * roots)
    rotated = instruments @ np.linalg.qr(included, mode="complete")[0]
    exogenous, excluded = np.split(rotated, [included.shape[1]], axis=1)

    partialled = design.x[:, endogenous] * roots
    partialled -= exogenous @ (exogenous.T @ partialled)
    effects = excluded.T @ partialled
    errors = partialled - excluded @ effects
    statistics = []
    for effect, error in zip(effects.T, errors.T, strict=True):
        if homoskedastic:
            covariance = np.eye(len(effect)) * (error @ error) / (nobs - instruments.shape[1])
        else:
            unweighted = excluded * (error / scheme.weights.clip(min=1e-300))[:, None]
            covariance = nobs * scheme.covariance(unweighted)
        statistics.append(np.square(standardize(effect[None], covariance[None])).mean())
    total, explained = partialled.T @ partialled, effects.T @ effects
    columns = {
        "partial R2": np.diag(explained) / np.diag(total),
        "Shea R2": np.diag(np.linalg.inv(total)) / np.diag(np.linalg.inv(explained)),
        "F": statistics,
    }
    return pd.DataFrame(columns, design.endogenous)
