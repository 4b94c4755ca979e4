import numpy as np
import pytest

import quasibayes as qb
from objectives import QuantileIV


@pytest.fixture(scope="session")
def iv_data():
    """y, x and z with all coefficients one and a first-stage F of about `strength` + 1."""

    def simulate(seed, strength, instruments=1, controls=0, nobs=300):
        rng = np.random.default_rng(seed)
        z, w = rng.standard_normal((nobs, instruments)), rng.standard_normal((nobs, controls))
        u, v = rng.standard_normal((2, nobs))
        d = 1 + np.sqrt(strength / nobs) * z.sum(axis=1) + w[:, :1].sum(axis=1) + 0.8 * u + 0.6 * v
        x = np.column_stack([np.ones(nobs), d, w])
        return x.sum(axis=1) + u, x, np.column_stack([np.ones(nobs), z, w])

    return simulate


@pytest.fixture(scope="session")
def fish(reference_data):
    data = reference_data("fulton_fish")
    return lambda tau: QuantileIV.from_formula("qty ~ [price ~ stormy + mixed]", data, tau=tau)


@pytest.fixture(scope="session")
def pension_fit(reference_data):
    formula = (
        "assets ~ income + age + familysize + married + ira + pension + ownhome + educ"
        " + [p401k ~ e401k]"
    )
    return qb.fit(QuantileIV.from_formula(formula, reference_data("sipp_401k")), ess=1000, seed=0)
