"""One suite over all objectives: conformance, the shared options, and invariance."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import quasibayes as qb
from objectives import (
    CensoredQuantile,
    Extremum,
    Likelihood,
    LinearIV,
    Moments,
    QuantileIV,
    SimulatedMoments,
)

N = 600
RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(N), RNG.normal(size=N)])
Z = np.column_stack([X, X[:, 1] ** 2])
GROUPS = np.arange(N) // 6
Y = X @ [4, 1] + RNG.normal(size=N) + RNG.normal(size=N // 6)[GROUPS] + 0.15 * Z[:, 2]
START = {"x0": 1.0, "x1": 0.0}


def linear_moments(theta, data):
    return (data[0] - data[1] @ theta)[:, None] * data[2]


def squares(theta, data):
    return (data[0] - data[1] @ theta) ** 2


def simulated(y, x, z, **options):
    return SimulatedMoments(
        np.column_stack([y, x[:, 1]]),
        lambda d: np.column_stack([d[:, 0], d[:, 0] * d[:, 1], d[:, 0] * d[:, 1] ** 2]),
        lambda theta, e, x: np.column_stack([x @ theta + e, x[:, 1]]),
        lambda rng, n: rng.normal(size=n) * y.std() / 100,
        START,
        simulations=2,
        covariates=x,
        **options,
    )


BUILDERS = {
    "QuantileIV": lambda y, x, z, **options: QuantileIV(y, x, z, 0.4, **options),
    "LinearIV": LinearIV,
    "Moments": lambda y, x, z, **options: Moments(linear_moments, (y, x, z), START, **options),
    "SimulatedMoments": simulated,
    "Likelihood": lambda y, x, z, **options: Likelihood(
        lambda t, d: -squares(t, d) / (4 * y.var()), (y, x), START, **options
    ),
    "Extremum": lambda y, x, z, **options: Extremum(squares, (y, x), START, **options),
    "CensoredQuantile": lambda y, x, z, **options: CensoredQuantile(y.clip(min=0), x, **options),
}
WITH_MOMENTS = list(BUILDERS)[:4]


def estimate(kind, y=Y, x=X, z=Z, **options):
    return qb.extremum(BUILDERS[kind](y, x, z, **options), seed=0)


@pytest.mark.parametrize(
    "options", [{}, {"clusters": GROUPS, "weights": 1 + GROUPS % 3}, {"lags": 2}]
)
@pytest.mark.parametrize("kind", BUILDERS)
def test_conformance(kind, options):
    assert len(qb.check_objective(BUILDERS[kind](Y, X, Z, **options)).frame) >= 6


def test_conformance_lists_what_is_wrong():
    class Careless:
        names, nobs = ["a", "b"], 10

        def criterion(self, theta):
            theta += 1
            return np.sum(theta**2)

    with pytest.raises(AssertionError, match=r"(?s)a batch gives.*left unchanged"):
        qb.check_objective(Careless())
    wrong = Moments(linear_moments, (Y, X, Z), START, jacobian=lambda theta, data: Z.T @ X / N)
    with pytest.raises(AssertionError, match="Jacobian"):
        qb.check_objective(wrong)


@pytest.mark.parametrize("kind", BUILDERS)
def test_clusters_and_lags_widen_the_intercepts_error(kind):
    plain = estimate(kind).bse["x0"]
    assert estimate(kind, clusters=GROUPS).bse["x0"] > 1.25 * plain
    assert estimate(kind, lags=6).bse["x0"] > 1.2 * plain


@pytest.mark.parametrize("kind", BUILDERS)
def test_weights_act_like_repeated_rows(kind):
    counts = 1 + 3 * (Y > 4)
    options = {"weighting": "identity"} if kind in WITH_MOMENTS else {}
    weighted = estimate(kind, weights=counts / 7, **options)
    repeated = estimate(kind, *(np.repeat(a, counts, axis=0) for a in (Y, X, Z)), **options)
    assert (np.abs(weighted.params - repeated.params) < 0.5 * weighted.bse).all()
    assert weighted.params["x0"] > estimate(kind, **options).params["x0"] + 3 * weighted.bse["x0"]


@pytest.mark.parametrize("kind", BUILDERS)
def test_bounds_hold_the_draws_and_the_extremum(kind):
    result = qb.fit(BUILDERS[kind](Y, X, Z, bounds={"x1": (None, 0.9)}), ess=500, seed=0)
    assert result.draws["x1"].max() <= 0.9
    assert 0.85 < result.extremum.params["x1"] <= 0.9


@pytest.mark.parametrize("kind", WITH_MOMENTS)
def test_centring_follows_the_algebra(kind):
    centred, raw = (
        2 * BUILDERS[kind](Y, X, Z, weighting="cue", centered=c).criterion([3.5, 1])
        for c in (True, False)
    )
    assert_allclose(centred, raw / (1 - raw))


@pytest.mark.parametrize("kind", WITH_MOMENTS)
def test_inefficient_weights_follow_the_sandwich(kind):
    copies = 50 if kind == "QuantileIV" else 1  # a density estimate needs more data
    x, z = (np.repeat(values, copies, axis=0) for values in (X, Z))
    y = x @ [4, 1] + np.sqrt(3) * np.random.default_rng(1).normal(size=len(x))
    result = qb.fit(BUILDERS[kind](y, x, z, weighting="identity"), seed=0)
    errors = result.standard_errors
    assert result.bse_source == "corrected"
    assert_allclose(result.bse, errors["sandwich"], rtol=0.15 if kind == "QuantileIV" else 0.08)
    assert np.abs(np.log(errors["posterior"] / errors["sandwich"])).max() > 0.35


@pytest.mark.parametrize("kind", WITH_MOMENTS[1:])
def test_inefficient_weights_on_false_moments_follow_the_jackknife(kind):
    result = qb.fit(BUILDERS[kind](Y, X, Z, weighting="identity"), seed=0)
    left_out = [
        np.linalg.lstsq(Z[kept].T @ X[kept], Z[kept].T @ Y[kept])[0]
        for kept in ~np.eye(N, dtype=bool)
    ]
    assert_allclose(result.bse, np.sqrt((N - 1) * np.var(left_out, axis=0)), rtol=0.08)
    errors = result.standard_errors
    assert_allclose(errors["adjusted"], errors["sandwich"], rtol=0.08)


@pytest.mark.parametrize("factor", [1e-6, 1e9])
@pytest.mark.parametrize("kind", BUILDERS)
def test_rescaling_and_reordering_change_only_the_units(kind, factor):
    base = qb.fit(BUILDERS[kind](Y, X, Z), ess=1500, seed=0)
    rows = np.random.default_rng(1).permutation(N)
    x, z = X[rows] * [1, 1 / factor], Z[rows][:, ::-1] * [factor, 1, 1]
    changed = qb.fit(BUILDERS[kind](Y[rows] * factor, x, z), ess=1500, seed=1)
    units = np.array([factor, factor**2])
    assert (np.abs(changed.params / units - base.params) < 0.15 * base.bse).all()
    assert_allclose(changed.bse / units, base.bse, rtol=0.15)


def test_vectorised_function_and_jacobian_agree_with_the_plain_function():
    plain = estimate("Moments")
    vectorised = Moments(lambda t, y: (y - t @ X.T)[..., None] * Z, Y, START, vectorized=True)
    assert_allclose(qb.extremum(vectorised, seed=0).params, plain.params, rtol=1e-6)
    rows = estimate("Moments", jacobian=lambda theta, data: -Z[:, :, None] * X[:, None])
    assert_allclose(rows.bse, plain.bse, rtol=1e-6)
    with pytest.raises(ValueError, match="it is -2, but differences give -1"):
        estimate("Moments", jacobian=lambda theta, data: -2 * Z.T @ X / N)


def test_a_repeated_moment_is_named_and_leaves_least_squares():
    def repeated(theta, data):
        return pd.DataFrame(linear_moments(theta, data)[:, [0, 1, 1]], columns=list("abc"))

    result, peer = qb.extremum(Moments(repeated, (Y, X, Z), START), seed=0), sm.OLS(Y, X).fit()
    assert_allclose(result.params, peer.params, rtol=1e-6)
    assert_allclose(result.standard_errors["sandwich"], peer.HC0_se, rtol=1e-6)
    assert "b, c are constant or linearly dependent" in " ".join(result.summary().notes)


@pytest.mark.parametrize(
    "container", [dict, pd.DataFrame, lambda columns: {k: list(v) for k, v in columns.items()}]
)
def test_a_function_that_mutates_its_data_changes_nothing(container):
    def careless(theta, data):
        data["y"] -= theta[0] + theta[1] * np.asarray(data["x"])
        return np.asarray(data["y"])[:, None] * Z

    data = container({"y": Y.copy(), "x": X[:, 1]})
    assert_allclose(
        qb.extremum(Moments(careless, data, START), seed=0).params,
        estimate("Moments").params,
        rtol=1e-6,
    )
    assert_allclose(data["y"], Y)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda t, d: linear_moments(t, d).T, {}, r"shape \(3, 600\)"),
        (lambda t, d: linear_moments(t, d).mean(axis=0), {}, "Do not average"),
        (lambda t, d: linear_moments(t, d)[:, :1], {}, "fewer moments"),
        (lambda t, d: linear_moments(t * [1, 0], d), {}, r"No moment responds to \['x1'\]"),
        (linear_moments, {"first_step": np.eye(3)}, "no use"),
        (linear_moments, {"weights": -Y}, "non-negative"),
        (linear_moments, {"clusters": GROUPS[:5]}, "5 values for 600 rows"),
        (linear_moments, {"clusters": GROUPS // 50}, "2 clusters are too few.*fewer moments"),
        (linear_moments, {"clusters": GROUPS, "lags": 1}, "choose one"),
        (linear_moments, {"lags": 1.5}, "lags is 1.5"),
        (linear_moments, {"bounds": {"x0": (2, 3)}}, "outside bounds"),
        (linear_moments, {"bounds": {"slope": (2, 3)}}, "'slope', an unknown parameter"),
    ],
)
def test_bad_moments_name_their_remedy(function, options, cause):
    with pytest.raises(ValueError, match=cause):
        qb.fit(Moments(function, (Y, X, Z), START, **options), seed=0)
