import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from quasibayes import decision
from quasibayes import empirical as eb
from quasibayes.empirical.fitting import likelihood


def heteroskedastic(nobs, seed=0):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.5, 2, nobs)
    return rng.normal(rng.choice([-2, 0, 0, 3], nobs), se), se


def assert_certified(fit, logs):
    """Recompute the log-likelihood and its bound from a full matrix of log densities."""
    log_density = special.logsumexp(logs, b=fit.weights[:, None], axis=0)
    gap = np.exp(logs - log_density).sum(axis=1).max() - len(log_density)
    assert fit.loglik == pytest.approx(log_density.sum(), rel=1e-10)
    assert gap - 1e-8 <= fit.gap <= 1e-8 * fit.nobs


def test_prostate_reference_values(reference_data):
    fit = eb.npmle(eb.StandardNormalSample(reference_data("prostate_z").Z))
    assert fit.loglik == pytest.approx(-9286.001, abs=5e-4)
    means = fit.posterior(eb.StandardNormalSample([1, 2, 3, 4])).mean()
    assert_allclose(means, [0.093, 0.346, 1.452, 2.530], atol=5e-4)


def test_thyrion_reference_values(reference_data):
    data = reference_data("thyrion_claims")
    claims = eb.PoissonSample(data.z)
    means = eb.PosteriorMean(claims)(eb.fit_parametric(claims, "gamma", data["count"]).prior)
    assert_allclose(means, [0.16, 0.40, 0.63, 0.87, 1.10, 1.33, 1.57, 1.80], atol=0.005)


@pytest.mark.parametrize("nobs", [1, 2, 300, 12_000])
def test_certificate_is_exact(nobs):
    z, se = heteroskedastic(nobs)
    fit = pickle.loads(pickle.dumps(eb.npmle(eb.NormalSample(z, se), np.linspace(-6, 6, 100))))
    assert_certified(fit, stats.norm.logpdf(z, fit.grid[:, None], se))
    assert f"nobs={nobs}," in repr(fit)


def test_rebuilding_the_matrix_gives_the_same_fit(monkeypatch):
    z, se = heteroskedastic(3000)
    monkeypatch.setattr(likelihood, "_KEPT_VALUES", 0)
    fit = eb.npmle(eb.NormalSample(z, se))
    assert_certified(fit, stats.norm.logpdf(z, fit.grid[:, None], se))


def test_gap_bounds_the_shortfall_of_a_loose_fit():
    sample = eb.NormalSample(*heteroskedastic(500))
    loose, tight = eb.npmle(sample, tolerance=0.05), eb.npmle(sample)
    assert loose.loglik < tight.loglik <= loose.loglik + loose.gap


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_units_and_order_do_not_matter(scale):
    z, se = heteroskedastic(400)
    sample, scaled = (
        eb.NormalSample(z, se),
        eb.NormalSample((z[::-1] + 7) * scale, se[::-1] * scale),
    )
    fit, refit = eb.npmle(sample), eb.npmle(scaled)
    assert refit.loglik + 400 * np.log(scale) == pytest.approx(fit.loglik, abs=1e-5)
    means = refit.posterior(scaled).mean()[::-1] / scale - 7
    assert_allclose(means, fit.posterior(sample).mean(), atol=1e-4)


def test_outliers_leave_the_other_units_alone():
    z, se = heteroskedastic(1000)
    clean, dirty = eb.NormalSample(z, se), eb.NormalSample([*z, 1e6, -500], [*se, 1, 1])
    means = eb.npmle(dirty).posterior(dirty).mean()
    assert_allclose(means[-2:], [1e6, -500], atol=0.1)
    assert_allclose(means[:-2], eb.npmle(clean).posterior(clean).mean(), atol=0.06)


@pytest.mark.parametrize(("nobs", "precise"), [(500, 3), (500, 500), (2500, 2500)])
def test_precise_observations_keep_their_values(nobs, precise):
    z, se = heteroskedastic(nobs)
    se[:precise] = 1e-8
    sample = eb.NormalSample(z, se)
    assert_allclose(
        eb.npmle(sample).posterior(sample).mean()[:precise], z[:precise], rtol=0, atol=2e-8
    )


def test_more_precise_observations_than_grid_points_are_reported():
    with pytest.warns(UserWarning, match="more precise than a grid of 2000 points"):
        eb.npmle(eb.NormalSample(np.random.default_rng(0).random(25_000), 1e-9), tolerance=0.5)


def test_a_grid_far_from_an_observation_still_fits():
    z = np.array([0.0, 0.3, 1000])
    fit = eb.npmle(eb.NormalSample(z, 1e-3), np.linspace(-1, 1, 50))
    assert_allclose(fit.prior.weights.sum(where=fit.prior.atoms == 1), 1 / 3)


def test_counts_equal_repeats():
    z, counts = np.array([-1.5, 0, 2, 40]), [3, 10, 4, 0]
    short, long = eb.StandardNormalSample(z), eb.StandardNormalSample(np.repeat(z, counts))
    assert eb.npmle(short, counts=counts).loglik == pytest.approx(eb.npmle(long).loglik)


def test_every_likelihood_is_fitted_on_its_default_grid():
    rng = np.random.default_rng(0)
    theta, size = rng.beta(2, 2, 2500), rng.integers(1, 30, 2500)
    for sample in [
        eb.PoissonSample(rng.poisson(theta * size), size),
        eb.BinomialSample(rng.binomial(size, theta), size),
        eb.FoldedNormalSample(np.abs(rng.normal(theta, 0.3)), 0.3),
        eb.ScaledChiSquareSample(theta * rng.chisquare(size + 3) / (size + 3), size + 3),
    ]:
        fit = eb.npmle(sample)
        assert_certified(fit, sample.log_likelihood(fit.grid[:, None]))
        assert fit.prior.mean() == pytest.approx(0.5, abs=0.03)


def test_scale_mixture_recovers_a_density():
    rng = np.random.default_rng(0)
    z = rng.normal(rng.normal(0, 2, 5000))
    sample = eb.StandardNormalSample(z)
    components = eb.normal_scale_mixture(sample)
    fit = eb.npmle(sample, components=components)
    sds = np.hypot([[component.std()] for component in components], 1)
    assert_certified(fit, stats.norm.logpdf(z, 0, sds))
    assert eb.PriorDensity(2)(fit.prior) == pytest.approx(stats.norm.pdf(2, 0, 2), abs=0.01)


def test_fitted_priors_feed_decisions():
    prior = eb.npmle(eb.NormalSample(*heteroskedastic(200))).prior
    posterior = eb.Posterior(eb.StandardNormalSample([0, 2]), prior)
    assert_allclose(decision.bayes_action(posterior, decision.QuadraticLoss()), posterior.mean())


@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_normal_prior_has_its_closed_form(scale):
    z = np.random.default_rng(0).normal(3, 2, 200)
    prior = eb.fit_parametric(eb.NormalSample(z * scale, scale), "normal").prior
    assert_allclose(
        [prior.mean(), prior.std()], scale * np.array([z.mean(), (z.var() - 1) ** 0.5]), 1e-5
    )


def test_no_excess_variance_gives_a_point_mass():
    prior = eb.fit_parametric(eb.StandardNormalSample([0.5, 1, 1.5]), "normal").prior
    assert_allclose([prior.mean(), prior.var()], [1, 0], atol=1e-6)


def test_beta_prior_matches_a_beta_binomial_fit():
    k = stats.betabinom(10, 2, 5).rvs(500, random_state=0)
    best = optimize.minimize(lambda x: -stats.betabinom.logpmf(k, 10, *np.exp(x)).sum(), [0, 0])
    fit = eb.fit_parametric(eb.BinomialSample(k, 10), "beta")
    assert_allclose([*fit.prior.args, fit.loglik], [*np.exp(best.x), -best.fun], rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"counts": [1, -1]}, "negative"),
        ({"counts": [0, 0]}, "positive"),
        ({"counts": pd.Series([1, 2], [1, 0])}, "index"),
        ({"grid": [-1, 1]}, "lies in"),
        ({"grid": [0]}, "no finite, positive likelihood"),
        ({"grid": np.arange(1e5)}, "between 1 and"),
        ({"grid": [1], "components": [stats.gamma(1)]}, "choose one"),
        ({"tolerance": 0}, "tolerance"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        eb.npmle(eb.PoissonSample(pd.Series([0, 3])), **options)


def test_the_npmle_survives_a_wrong_answer_from_nnls(monkeypatch):
    z, se = heteroskedastic(200)
    monkeypatch.setattr("scipy.optimize.nnls", lambda a, b, maxiter: (np.ones(len(b)), 0.0))
    fit = eb.npmle(eb.NormalSample(z, se))
    assert_certified(fit, stats.norm.logpdf(z, fit.grid[:, None], se))
