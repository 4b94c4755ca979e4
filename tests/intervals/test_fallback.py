import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import log_expit, log_ndtr

import quasibayes as qb
from objectives import Likelihood, LinearIV, Moments, QuantileIV


def fit(model, prior=None, **options):
    return qb.fit(model, prior, ess=1000, seed=0, **options)


def words(result):
    return " ".join(result.summary().notes)


def normal_mean(y, **options):
    return Likelihood(lambda t, y: -((y - t[0]) ** 2) / 2, y, {"mu": 0.5}, **options)


@pytest.mark.parametrize("weighting", ["cue", "two-step", "identity"])
@pytest.mark.parametrize("model", [LinearIV, QuantileIV])
def test_strong_instruments_are_left_alone(iv_data, model, weighting):
    result = fit(model(*iv_data(0, 400, 2, nobs=800), weighting=weighting))
    assert result.flagged == {}
    assert "replaced" not in words(result)


def test_pension_median_is_left_alone(pension_fit):
    assert pension_fit.flagged == {}


def test_informative_and_conjugate_priors_are_left_alone(iv_data):
    model = LinearIV(*iv_data(0, 0))
    assert fit(model, {model.names[1]: stats.norm(1, 0.1)}).flagged == {}
    counts = np.array([0.0, 1, 0, 0, 1, 0, 0, 0])
    poisson = Likelihood(lambda t, k: k * np.log(t[0]) - t[0], counts, {"rate": 1.0})
    assert fit(poisson, {"rate": stats.gamma(1)}).flagged == {}


@pytest.mark.parametrize("weighting", ["cue", "two-step", "2sls", "identity"])
@pytest.mark.parametrize("strength", [0, 8])
def test_weak_instruments_get_the_hull_of_the_robust_set(iv_data, weighting, strength):
    result = fit(LinearIV(*iv_data(3, strength, 2), weighting))
    for name in result.names:
        pieces = result.robust_conf_set(name)
        assert result.conf_int().loc[name].tolist() == [pieces[0][0], pieces[-1][1]]
    assert np.isinf(result.conf_int()).any(axis=None) == (strength == 0)
    assert f"for {', '.join(result.names)} were replaced" in words(result)


def test_pvalues_agree_with_intervals(iv_data):
    result = fit(LinearIV(*iv_data(3, 8, 2)))
    name = result.names[1]
    pvalue = result.pvalues[name]
    assert result.conf_int(1.02 * pvalue).loc[name, 0] > 0
    assert result.conf_int(0.98 * pvalue).loc[name, 0] < 0


def test_an_unrelated_parameter_keeps_its_interval():
    data = np.random.default_rng(0).standard_normal((200, 3))

    def moments(theta, d):
        return np.column_stack([d[:, 0] - theta[0], d[:, 1] + 1 - theta[1]])

    result = fit(Moments(moments, data, {"a": 0.0, "b": 1.0}), {"b": (0.9, 1.1)})
    assert result.flagged == {"b": "box"}
    usual = result.draws["a"].quantile([0.025, 0.975])
    np.testing.assert_allclose(result.conf_int().loc["a"], usual)
    derived = result.derive(lambda t: t["a"])
    np.testing.assert_allclose([derived.lower.item(), derived.upper.item()], usual)


def test_pieces_outside_a_stated_prior_are_dropped(iv_data):
    models = (LinearIV(*iv_data(seed, 2), weighting="2sls") for seed in range(20))
    model = next(m for m in models if len(fit(m).robust_conf_set(m.names[1])) == 2)
    name = model.names[1]
    (_, end), _ = fit(model).robust_conf_set(name)
    result = fit(model, {name: (end - 5, end)})
    np.testing.assert_allclose(result.conf_int().loc[name], [-np.inf, end], rtol=1e-6)
    assert "which its prior rules out" in words(result)


def test_an_empty_set_is_recentred_with_a_note():
    data = np.random.default_rng(0).standard_normal((100, 2)) + np.array([0, 1])
    result = fit(Moments(lambda t, d: d - t[0], data, {"mu": 0.5}), {"mu": (0.45, 0.55)})
    assert result.robust_conf_set("mu") == []
    precision = 100 * np.linalg.inv(np.cov(data.T, ddof=0))
    centre = precision.sum(axis=0) @ data.mean(axis=0) / precision.sum()
    reach = np.sqrt(stats.chi2.isf(0.05, 2) / precision.sum())
    np.testing.assert_allclose(result.conf_int(), [[centre - reach, centre + reach]], atol=2e-3)
    assert "robust set is empty" in words(result)


def test_derived_intervals_span_the_region(iv_data):
    result = fit(LinearIV(*iv_data(3, 0, 2)))
    derived = result.derive(lambda t: [t[0] + 2 * t[1], np.exp(t[1]), np.tanh(t[1])])
    assert derived.lower.iloc[0] == -np.inf
    assert derived.upper.iloc[0] == derived.upper.iloc[1] == np.inf
    np.testing.assert_allclose([derived.lower.iloc[2], derived.upper.iloc[2]], [-1, 1], atol=0.01)

    result = fit(LinearIV(*iv_data(3, 8, 2)))
    derived, (low, high) = result.derive(lambda t: 2 * t[1]), 2 * result.conf_int().iloc[1]
    assert -np.inf < derived.lower.item() <= low
    assert high <= derived.upper.item() < np.inf


def test_a_loaded_result_keeps_the_replaced_intervals(iv_data, tmp_path):
    result = fit(LinearIV(*iv_data(3, 0, 2)))
    result.save(tmp_path / "fit")
    loaded = qb.load(tmp_path / "fit")
    assert str(loaded.summary()) == str(result.summary())
    assert loaded.pvalues.equals(result.pvalues)
    assert loaded.derive(lambda t: t[1]).upper.item() == np.inf
    for request in (lambda: loaded.conf_int(0.1), loaded.prior_sensitivity):
        with pytest.raises(TypeError, match="loaded from a file"):
            request()


@pytest.mark.parametrize("prior", [None, {"mu": stats.halfnorm(scale=100)}])
def test_mass_against_a_bound_gets_the_likelihood_ratio_interval(prior):
    y = stats.zscore(np.random.default_rng(0).standard_normal(100)) + 0.03
    result = fit(normal_mean(y, bounds={"mu": (0, None)}), prior)
    assert result.flagged == {"mu": "bound"}
    np.testing.assert_allclose(result.conf_int(), [[0, 0.03 + 0.196]], atol=1e-4)
    assert result.bse["mu"] == pytest.approx(result.draws["mu"].std())


def test_misspecification_widens_the_likelihood_ratio_interval():
    y = 3 * stats.zscore(np.random.default_rng(0).standard_normal(100)) + 0.03
    result = fit(normal_mean(y, bounds={"mu": (0, None)}))
    np.testing.assert_allclose(result.conf_int(), [[0, 0.03 + 3 * 0.196]], atol=1e-3)


def test_perfect_separation_reaches_the_edge_of_the_box():
    x = np.random.default_rng(0).standard_normal(40)

    def density(theta, x):
        return log_expit(np.sign(x) * (theta[0] + theta[1] * x))

    def ratio(slope):
        best = optimize.minimize_scalar(lambda a: -density([a, slope], x).sum())
        return 2 * (best.fun - 40 * result.extremum.criterion) - 3.841459

    result = fit(Likelihood(density, x, {"a": 0.0, "b": 0.0}), dict.fromkeys("ab", (-50, 50)))
    expected = [optimize.brentq(ratio, 1, 50), 50]
    np.testing.assert_allclose(result.conf_int().loc["b"], expected, rtol=1e-3)
    assert result.bse["b"] >= 0.999 * result.draws["b"].std()
    assert result.pvalues["b"] < 1e-6


def test_exam_scores_have_no_upper_limit(reference_data):
    scores = reference_data("exam_scores").iloc[:, -1].to_numpy()

    def density(theta, y):
        upper, lower = log_ndtr((np.array([450, 0]) - theta[0]) / theta[1])
        mass = upper + np.log1p(-np.exp(lower - upper))
        return -np.log(theta[1]) - ((y - theta[0]) / theta[1]) ** 2 / 2 - mass

    start, bounds = {"mu": 400.0, "sigma": 100.0}, {"sigma": (0, None)}
    result = fit(Likelihood(density, scores, start, bounds=bounds))
    assert (result.conf_int()[1] == np.inf).all()
    assert 400 < result.conf_int().loc["mu", 0] < 500


def test_weights_with_a_far_too_wide_posterior_get_the_robust_set():
    y = 0.01 * np.random.default_rng(0).exponential(size=400)
    model = Moments(lambda t, y: (y - np.exp(t[0]))[:, None], y, {"log": -4.0}, "identity")
    result = fit(model, {"log": (-10, 0)})
    expected = np.log(y.mean() + np.array([-1, 1]) * 1.959964 * y.std() / 20)
    np.testing.assert_allclose(result.conf_int(), [expected], rtol=1e-4)
    assert result.bse["log"] >= 0.999 * result.extremum.bse["log"]
