import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from linearmodels import IV2SLS

import quasibayes as qb
from objectives import LinearIV


def normal(rng):
    return rng.standard_normal(25)


def known_variance(y):
    return SimpleNamespace(params=np.array([y.mean()]), bse=np.array([0.1]))  # half the true 0.2


def regression(rng):
    x = rng.standard_normal(200)
    return pd.DataFrame({"y": 1 + 2 * x + rng.standard_normal(200), "x": x})


def test_every_figure_and_its_error_match_the_closed_form():
    estimators = {"shifted": lambda y: y.mean() + 0.1, "narrow": known_variance}
    result = qb.study(normal, {"mu": 0}, estimators, replications=4000, seed=0)
    root = np.sqrt(4000)
    expected = {
        "bias": (0.1, 0.2 / root),
        "sd": (0.2, 0.2 / np.sqrt(2) / root),
        "rmse": (np.sqrt(0.05), np.sqrt(2 * 0.2**4 + 4 * 0.01 * 0.04) / 2 / np.sqrt(0.05) / root),
        "coverage": (0.6729, np.sqrt(0.6729 * 0.3271) / root),
        "true_sd": (0.2, 0.2 / np.sqrt(2) / root),
    }
    row = pd.concat([result.accuracy.iloc[0], result.coverage.iloc[0]])
    for name, (value, error) in expected.items():
        assert row[name] == pytest.approx(value, abs=3.5 * error)
        assert row[f"{name}_mcse"] == pytest.approx(error, rel=0.1)
    assert row["median_length"] == pytest.approx(0.392, abs=1e-3)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_neither_workers_nor_neighbours_nor_length_change_a_replication():
    def noisy(y, seed):
        return y.mean() + np.random.default_rng(seed).standard_normal()

    def spoiler(y):
        y[:] = 0
        return 0.0

    def values(estimators, replications=6, **options):
        result = qb.study(normal, 0, estimators, replications=replications, seed=5, **options)
        return result.estimates.query("estimator == 'noisy'")["estimate"].tolist()[:6]

    alone = values({"noisy": noisy})
    assert len(set(alone)) == 6
    assert values({"spoiler": spoiler, "noisy": noisy}, 9) == alone
    assert values({"noisy": noisy}, n_jobs=2) == alone
    with ThreadPoolExecutor(3) as threads:
        assert values({"noisy": noisy}, executor=threads) == alone


def test_peers_and_plain_estimates_are_matched_by_name_and_level():
    def ols(data, cov_type="HC0", use_t=False):
        return sm.OLS(data["y"], sm.add_constant(data["x"])).fit(cov_type=cov_type, use_t=use_t)

    estimators = {
        "statsmodels": ols,
        "linearmodels": lambda data: IV2SLS.from_formula("y ~ 1 + x", data).fit(),
        "extremum": lambda data: qb.extremum(LinearIV.from_formula("y ~ x", data), seed=0),
        "jackknife": lambda data: ols(data, cov_type="HC3", use_t=True),
        "mapping": lambda data: {"other": np.nan, "x": ols(data).params["x"]},
    }
    truth = {"x": 2, "Intercept": 1}
    result = qb.study(regression, truth, estimators, replications=4, alpha=0.2, seed=0)
    assert result.accuracy.xs("x", level="parameter")["rmse"].round(6).nunique() == 1
    lengths = result.coverage["mean_length"].unstack("estimator")
    assert lengths.shape == (2, 4)
    np.testing.assert_allclose(lengths["linearmodels"], lengths["statsmodels"], rtol=1e-5)
    np.testing.assert_allclose(lengths["extremum"], lengths["jackknife"], rtol=1e-5)


def test_an_objective_is_fitted_and_reported_in_full():
    def build(data):
        return LinearIV.from_formula("y ~ x", data)

    result = qb.study(regression, {"x": 2}, {"ours": build}, replications=2, seed=0)
    seed = result.runs["seed"][1]
    fit = qb.fit(build(regression(np.random.default_rng(seed))), seed=seed + 1)
    estimates = result.estimates.query("replication == 1").set_index("statistic")["estimate"]
    expected = [fit.params["x"], fit.draws["x"].median(), fit.extremum.params["x"]]
    assert estimates[["mean", "median", "extremum"]].tolist() == pytest.approx(expected)
    intervals = result.intervals.query("replication == 1").set_index("method")
    assert intervals["se"].drop("default").to_dict() == fit.standard_errors.loc["x"].to_dict()
    assert intervals.loc["default", ["lower", "upper"]].tolist() == fit.conf_int().loc["x"].tolist()


def test_failures_are_counted_with_seeds_that_reproduce_them():
    def fragile(y):
        if y[0] > 0:
            raise ArithmeticError("positive")
        return np.nan if y[1] > 0 else y.mean()

    with pytest.warns(qb.StudyWarning, match="ArithmeticError: positive"):
        result = qb.study(normal, 0, {"fragile": fragile, "mean": np.mean}, replications=40, seed=0)
    seeds = result.runs["seed"].unique()
    bad = [seed for seed in seeds if normal(np.random.default_rng(seed))[:2].max() > 0]
    assert result.failures["seed"].tolist() == bad
    assert result.counts["failed"].to_dict() == {"fragile": len(bad), "mean": 0}
    assert result.accuracy.xs("fragile")["replications"].item() == 40 - len(bad)
    assert "not finite" in repr(result)


def test_unconverged_fits_are_counted_and_kept():
    def starved(data, seed):
        box = dict.fromkeys(["Intercept", "x"], (-5, 5))  # the default prior needs no sampler
        return qb.fit(LinearIV.from_formula("y ~ x", data), box, seed=seed, budget=1500)

    with pytest.warns(qb.StudyWarning, match="NOT CONVERGED"):
        result = qb.study(regression, {"x": 2}, {"starved": starved}, replications=2, seed=0)
    assert result.counts["unconverged"].item() == 2
    assert (result.accuracy["replications"] == 2).all()


def test_unbounded_intervals_leave_a_median_length():
    def sometimes(y):
        ends = [[-np.inf, np.inf]] if y[0] > 0.5 else [[1.0, 3.0]]
        return SimpleNamespace(params=[2.0], bse=[1.0], conf_int=lambda alpha: ends)

    result = qb.study(normal, 0, {"set": sometimes}, replications=400, seed=0)
    row = result.coverage.iloc[0]
    assert row["unbounded"] == row["coverage"] == pytest.approx(0.31, abs=0.07)
    assert (row["mean_length"], row["median_length"]) == (np.inf, 2.0)
    assert "unbounded" in repr(result)


@pytest.mark.parametrize(
    ("generate", "estimator", "message"),
    [
        (normal, lambda y: None, "returned a NoneType"),
        (normal, lambda y: y[:2], "2 estimates for 1 true values"),
        (normal, lambda y: {"nu": 0}, "include none of"),
        (lambda rng: 1 / 0, np.mean, "generate raised ZeroDivisionError"),
    ],
)
def test_a_study_in_which_everything_fails_says_why(generate, estimator, message):
    with pytest.warns(qb.StudyWarning, match=message):
        result = qb.study(generate, {"mu": 0}, {"only": estimator}, replications=2)
    assert result.accuracy.empty and result.coverage.empty
    assert "2 replications failed" in repr(result)


@pytest.mark.parametrize(
    "bad",
    [
        {"generate": [1.0]},
        {"truth": {"mu": np.nan}},
        {"truth": "zero"},
        {"estimators": np.mean},
        {"estimators": {}},
        {"replications": 1.5},
        {"replications": 10**9},
        {"alpha": 5},
    ],
)
def test_bad_arguments_are_named(bad):
    arguments = {"generate": normal, "truth": 0, "estimators": {"mean": np.mean}} | bad
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        qb.study(**arguments)
