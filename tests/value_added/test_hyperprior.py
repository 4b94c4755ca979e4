import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quasibayes import empirical as eb

DATA = pd.DataFrame(
    {"y": [3.1, -0.4, 1.2, 5.0, 2.2, 0.3], "se": [1, 0.5, 2, 1.5, 0.8, 1], "x": range(6)}
)


def integrate_on_a_grid(log_prior):
    """Posterior means of the intercept, tau and the units, summed over a grid of both."""
    mu, tau = np.meshgrid(np.arange(-20, 25, 0.05) + 0.025, np.arange(0, 25, 0.05) + 0.025)
    mu, tau, y, se = mu.ravel(), tau.ravel(), DATA[["y"]].values, DATA[["se"]].values
    total = se**2 + tau**2
    weight = np.exp(log_prior(mu, tau) - np.sum(np.log(total) + (y - mu) ** 2 / total, 0) / 2)
    return np.vstack([mu, tau, y + se**2 / total * (mu - y)]) @ weight / weight.sum()


def means(result):
    return np.r_[result.params, result.tau, result.posterior["mean"]]


@pytest.mark.parametrize(
    ("entry", "density"),
    [((1, 2), stats.uniform(1, 1)), *[(d, d) for d in (stats.lognorm(0.5), stats.norm(4, 0.1))]],
)
def test_normal_priors_on_the_coefficients_are_integrated(entry, density):
    result = eb.value_added("y ~ 1", DATA, prior={"Intercept": stats.norm(-1, 2), "tau": entry})
    exact = integrate_on_a_grid(lambda mu, tau: stats.norm(-1, 2).logpdf(mu) + density.logpdf(tau))
    assert result.fit is None
    assert_allclose(means(result), exact, atol=3e-4)


def test_a_joint_normal_prior_and_a_sharp_tau_give_ridge_regression():
    mean, cov = np.array([0.5, 1.0]), np.array([[0.3, 0.1], [0.1, 2.0]])
    prior = {("x", "Intercept"): stats.multivariate_normal(mean, cov), "tau": stats.norm(2, 1e-4)}
    result = eb.value_added("y ~ x", DATA, prior=prior)
    x = np.c_[DATA["x"], np.ones(6)]
    gain = cov @ x.T @ np.linalg.inv(x @ cov @ x.T + np.diag(DATA["se"] ** 2 + 4))
    assert_allclose(result.params[::-1], mean + gain @ (DATA["y"] - x @ mean), rtol=1e-6)
    assert_allclose(result.cov_params().iloc[::-1, ::-1], cov - gain @ x @ cov, rtol=1e-6)


def test_other_priors_are_sampled():
    prior = {"Intercept": stats.t(3, -1), "tau": stats.halfnorm(scale=3)}
    result = eb.value_added("y ~ 1", DATA, prior=prior, seed=0)
    exact = integrate_on_a_grid(
        lambda mu, tau: prior["Intercept"].logpdf(mu) + prior["tau"].logpdf(tau)
    )
    assert result.fit.diagnostics.converged
    assert_allclose(means(result), exact, atol=0.07)
    assert result.tau_posterior.mean() == pytest.approx(result.tau)
    assert "t(3, -1)" in repr(result.summary())


def test_sampling_keeps_the_default_for_names_left_out():
    sampled = eb.value_added("y ~ x", DATA, prior={"x": (-30, 30)}, seed=0)
    integrated = eb.value_added("y ~ x", DATA)
    assert sampled.fit is not None
    assert_allclose(sampled.posterior, integrated.posterior, atol=0.05)
    assert sampled.tau == pytest.approx(integrated.tau, rel=0.05)
    assert_allclose(sampled.bse, integrated.bse, rtol=0.1)


def test_a_sign_restriction_is_flat_on_a_half_line():
    prior = {"Intercept": (None, 0), "tau": (0, 5)}
    result = eb.value_added("y ~ 1", DATA, prior=prior, seed=0)
    exact = integrate_on_a_grid(lambda mu, tau: np.where((mu < 0) & (tau < 5), 0, -np.inf))
    assert_allclose(means(result), exact, atol=0.06)
