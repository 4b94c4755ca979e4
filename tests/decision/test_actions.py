import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from quasibayes import empirical as eb
from quasibayes.decision import CheckLoss, LinearLoss, ZeroOneLoss, bayes_action, expected_loss

SKEWED = stats.gamma(2, scale=3)


@pytest.mark.parametrize(
    ("loss", "function", "exact"),
    [
        ("quadratic", lambda a, t: (a - t) ** 2, 6.0),
        ("absolute", lambda a, t: abs(a - t), SKEWED.median()),
        (CheckLoss(0.9), lambda a, t: (t - a) * (0.9 - (t <= a)), SKEWED.ppf(0.9)),
    ],
)
def test_formula_and_search_give_the_known_action(loss, function, exact):
    assert bayes_action(SKEWED, loss) == pytest.approx(exact, rel=1e-12)
    assert bayes_action(SKEWED, function) == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e9])
def test_linex_action_at_any_scale(scale):
    def scaled(action, theta):
        return np.exp(2 * (action - theta) / scale) - 2 * (action - theta) / scale

    assert bayes_action(stats.norm(3 * scale, scale), scaled) == pytest.approx(2 * scale, rel=1e-5)


def test_search_leaves_the_posteriors_range():
    action = bayes_action(stats.norm(100, 1), lambda a, t: (a - t**2) ** 2)
    assert action == pytest.approx(10001, rel=1e-7)


def test_a_loss_with_jumps_finds_the_higher_mode():
    draws = np.r_[stats.norm(-5).ppf(np.linspace(0.01, 0.99, 450)), np.linspace(4.9, 5.1, 300)]
    assert bayes_action(draws, lambda a, t: abs(a - t) > 0.2) == pytest.approx(5, abs=0.1)


def test_a_loss_defined_only_for_positive_actions():
    stein = bayes_action(SKEWED, lambda a, t: a / t - np.log(a / t))
    assert stein == pytest.approx(3.0, rel=1e-4)  # 1 / E(1 / theta)


def test_a_loss_written_for_single_numbers():
    action = bayes_action([1.0, 2.0, 7.0], lambda a, t: math.fabs(a - t) if a > t else t - a)
    assert action == pytest.approx(2.0)


def test_draws_are_read_column_by_column_and_keep_their_labels():
    draws = pd.DataFrame(np.random.default_rng(0).gamma([1, 5], size=(400, 2)), columns=["a", "b"])
    result = SimpleNamespace(draws=draws)
    pd.testing.assert_series_equal(bayes_action(result), draws.mean())
    pd.testing.assert_series_equal(bayes_action(result, "absolute"), draws.median())
    assert_allclose(bayes_action(draws.to_numpy(), lambda a, t: (a - t) ** 2), draws.mean(), 1e-6)
    assert bayes_action(draws["b"]) == pytest.approx(draws["b"].mean())
    assert_allclose(expected_loss(draws, draws.mean()[::-1]), draws.var(ddof=0))


def test_array_parameters_discrete_families_and_the_multivariate_normal():
    assert_allclose(bayes_action(stats.norm([1, 2], scale=3), CheckLoss(0.975)), [6.88, 7.88], 1e-4)
    assert bayes_action(stats.poisson(3.3), "absolute") == 3
    assert_allclose(bayes_action(stats.binom([10, 20], 0.3)), [3, 6])
    assert_allclose(bayes_action(stats.multivariate_normal([1, 2], [[2, 1], [1, 2]])), [1, 2])


def test_expected_losses_match_closed_forms():
    assert expected_loss(stats.norm(1, 2), 0) == pytest.approx(5)
    assert expected_loss(stats.norm(1, 2), 1, "absolute") == pytest.approx(2 * np.sqrt(2 / np.pi))
    assert expected_loss(stats.expon(), False, LinearLoss(2)) == pytest.approx(np.exp(-2))
    loss = ZeroOneLoss(2, false_positive=3)
    assert expected_loss(stats.expon(), True, loss) == pytest.approx(3 * (1 - np.exp(-2)))


def test_threshold_losses_differ_on_a_skewed_posterior():
    between = (SKEWED.median() + SKEWED.mean()) / 2
    assert bayes_action(SKEWED, ZeroOneLoss(between)) is False
    assert bayes_action(SKEWED, LinearLoss(between)) is True
    assert bayes_action(SKEWED, lambda a, t: LinearLoss(between)(a, t), actions=[0, 1]) == 1


@pytest.mark.parametrize("family", [stats.norm, stats.laplace, stats.logistic, stats.cosine])
def test_threshold_losses_agree_on_symmetric_posteriors(family):
    centres = np.linspace(-1, 2, 12)
    for loss in (ZeroOneLoss(0.4), LinearLoss(0.4)):
        assert (bayes_action(family(centres, 2), loss) == (centres > 0.4)).all()


def test_unequal_costs_move_the_cut_to_a_quantile():
    posterior = stats.norm(stats.norm.ppf([0.79, 0.81]))
    assert list(bayes_action(posterior, ZeroOneLoss(0, false_positive=4))) == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bayes_action(stats.cauchy()), "no finite mean"),
        (lambda: bayes_action(SKEWED, "squared"), "Unknown loss"),
        (lambda: bayes_action(stats.norm(0, -1)), "invalid parameters"),
        (lambda: bayes_action(pd.DataFrame({"b": [1, np.nan]})), "column 'b'"),
        (lambda: expected_loss(stats.cauchy(), 0, "absolute"), "does not converge"),
        (lambda: bayes_action(stats.cauchy(), lambda a, t: (a - t) ** 2), "heavy tails"),
        (lambda: bayes_action([]), "at least one draw"),
        (lambda: bayes_action([1, 2], lambda a, t: a * t), "no minimum"),
        (lambda: bayes_action([1, 2], lambda a, t: a * np.nan), "NaN or infinite"),
        (lambda: expected_loss(SKEWED, [1, 2]), "one for each"),
        (lambda: CheckLoss(1.5), "between 0 and 1"),
        (lambda: ZeroOneLoss(0, false_negative=-1), "false_negative is -1"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def linex(c):
    return lambda action, theta: np.exp(c * (action - theta)) - c * (action - theta) - 1


@pytest.mark.parametrize("c", [4, 10, -10, 20])
def test_steep_linex_on_a_normal(c):
    assert bayes_action(stats.norm(), linex(c)) == pytest.approx(-c / 2, rel=1e-6)


@pytest.mark.parametrize(
    ("posterior", "c", "log_mgf"),
    [
        (stats.gamma(2), -0.9, -2 * np.log(0.1)),
        (stats.poisson(3), -3, 3 * np.expm1(3)),
        (eb.Posterior(eb.NormalSample(0, 2**0.5), stats.norm(0, 2**0.5)), 10, 50),
        (eb.Posterior(eb.NormalSample(0, 2**0.5), stats.gennorm(2, scale=2)), 10, 50),
    ],
)
def test_steep_linex_follows_the_moment_generating_function(posterior, c, log_mgf):
    assert bayes_action(posterior, linex(c)) == pytest.approx(-log_mgf / c, rel=1e-6)


@pytest.mark.parametrize("c", [40, 100])
def test_linex_beyond_floating_point_is_refused(c):
    with pytest.raises(ValueError, match="expected loss"):
        bayes_action(stats.norm(), linex(c))


POINTS = stats.rv_discrete(values=([0, 0.5, 2.5], [0.4, 0.4, 0.2]))


@pytest.mark.parametrize(
    ("posterior", "mean"),
    [
        (POINTS, 0.7),
        (POINTS(), 0.7),
        (POINTS(loc=[0.1, 1]), [0.8, 1.7]),
        (stats.poisson(3, loc=0.1), 3.1),
        (stats.binom(10, [0.3, 0.5], loc=-0.7), [2.3, 4.3]),
    ],
)
def test_discrete_distributions_off_the_integers(posterior, mean):
    assert_allclose(bayes_action(posterior), mean)


def test_a_shifted_lattice_as_a_prior():
    assert eb.PriorMean()(stats.poisson(3, loc=0.1)) == pytest.approx(3.1)
