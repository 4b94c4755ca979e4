import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from quasibayes import empirical as eb


@pytest.mark.parametrize("m2", [0.01, 1, 30, 2000])
@pytest.mark.parametrize(("kappa", "alpha"), [(1.2, 0.05), (3, 0.01), (50, 0.1), (3, 0.4)])
def test_no_distribution_of_bias_misses_more_often_than_alpha(m2, kappa, alpha):
    critical = eb.robust_critical_value(m2, kappa, alpha)
    bias = np.r_[np.linspace(0, critical + 8, 1500), np.linspace(0, 2 * np.sqrt(m2), 300)]
    miss = stats.norm.cdf(bias - critical) + stats.norm.cdf(-bias - critical)
    square = bias**2 / m2
    worst = optimize.linprog(-miss, [square**2], [kappa], [np.ones_like(bias), square], [1, 1])
    assert -worst.fun == pytest.approx(alpha, rel=1e-3)


@pytest.mark.parametrize("kappa", [3, np.inf])
def test_the_spline_matches_direct_solutions(kappa):
    m2 = np.r_[0, np.geomspace(1e-4, 1e12, 999)]
    direct = eb.robust_critical_value(m2[::13], kappa)
    assert_allclose(eb.robust_critical_value(m2, kappa)[::13], direct, rtol=1e-3)


def test_coverage_holds_where_normal_intervals_fail():
    rng = np.random.default_rng(0)
    theta = rng.choice([-1, 0, 1], 20_000, p=[0.04, 0.92, 0.04])
    se = rng.uniform(0.6, 0.8, len(theta))
    data = pd.DataFrame({"y": rng.normal(theta, se), "se": se})
    robust = eb.robust_intervals("y ~ 1", data).intervals
    normal = eb.value_added("y ~ 1", data, method="reml").intervals()
    assert np.mean((robust["lower"] < theta) & (theta < robust["upper"])) > 0.945
    assert np.mean((normal["lower"] < theta) & (theta < normal["upper"])) < 0.935
    assert (robust["half_length"] < 1.96 * se).all()


def test_exact_and_unobserved_units():
    y = np.random.default_rng(0).normal(0, 2, 50)
    data = pd.DataFrame({"y": y, "se": [0, np.inf, *[1] * 48]}, index=range(100, 150))
    result = eb.robust_intervals("y ~ 1", data, kappa=np.inf)
    assert list(result.intervals.loc[100]) == [y[0], y[0], y[0], 0]
    assert result.intervals.loc[101, "estimate"] == result.params["Intercept"]
    chebyshev = np.sqrt(result.mu2 / 0.05)
    assert result.intervals.loc[101, "half_length"] == pytest.approx(chebyshev, rel=1e-3)
