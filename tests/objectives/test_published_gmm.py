"""Published smooth-GMM and exam-score figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quasibayes as qb
from objectives import Likelihood, LinearIV, Moments


def test_fish_two_stage_least_squares(reference_data):
    formula = "qty ~ day1 + day2 + day3 + day4 + [price ~ stormy]"
    result = qb.extremum(
        LinearIV.from_formula(formula, reference_data("fulton_fish"), weighting="2sls"), seed=0
    )
    errors = result.standard_errors["sandwich"]
    assert_allclose([result.params["price"], errors["price"]], [-1.119417, 0.431049], rtol=1e-5)


def test_hall_euler_equation(reference_data):
    series = reference_data("hall_euler")[["consrat", "ewr"]].to_numpy()
    data = series[2:], np.column_stack([np.ones(465), series[1:-1], series[:-2]])

    def euler(theta, data):
        (growth, returns), instruments = data[0].T, data[1]
        return (theta[1] * returns * growth ** (theta[0] - 1) - 1)[:, None] * instruments

    model = Moments(euler, data, {"alpha": 0.5, "delta": 0.5}, "iterated", centered=False)
    result = qb.extremum(model, seed=0)
    assert_allclose(result.params, [-0.344325, 0.991566], rtol=1e-4)
    assert_allclose(result.standard_errors["sandwich"], [2.21458, 0.0042362], rtol=1e-3)
    assert_allclose(result.j_test.statistic, 11.8103, rtol=1e-3)
    assert_allclose(result.j_test.pvalue, stats.chi2(3).sf(11.8103), rtol=1e-2)


def test_doctor_visits(reference_data):
    data = reference_data("docvis").assign(constant=1.0)
    controls = ["medicaid", "aget", "aget2", "educyr", "actlim", "totchr", "constant"]
    x, z = (
        data[["private", *controls]].to_numpy(),
        data[["income", "ssiratio", *controls]].to_numpy(),
    )
    model = Moments(
        lambda theta, y: (y / np.exp(x @ theta) - 1)[:, None] * z,
        data["docvis"].to_numpy(),
        dict.fromkeys(["private", *controls], 0.0),
        "two-step",
        first_step=np.linalg.inv(z.T @ z),
        centered=False,
    )
    result = qb.extremum(model, seed=0)
    assert_allclose(result.params["private"], 0.6781529, rtol=1e-4)
    errors = result.standard_errors["sandwich"]
    assert_allclose([errors["private"], result.j_test.statistic], [0.2505395, 0.939848], rtol=1e-3)


@pytest.fixture
def scores(reference_data):
    return reference_data("exam_scores")["points"].to_numpy()


def truncated(theta):
    mu, sigma = theta
    return {"a": -mu / sigma, "b": (450 - mu) / sigma, "loc": mu, "scale": sigma}


START = {"mu": 400.0, "sigma": 70.0}
EDGES = [0, 220, 320, 430, 450.001]


def test_exam_score_likelihood(scores):
    model = Likelihood(
        lambda theta, y: stats.truncnorm.logpdf(y, **truncated(theta)), scores, START
    )
    result = qb.extremum(model, seed=0)
    assert_allclose(result.params, [622.045, 198.721], rtol=1e-4)
    assert_allclose(-result.nobs * result.criterion, -910.550, atol=1e-3)


def test_exam_score_mean_and_variance_give_the_mle(scores):
    def moments(theta, y):
        mean, variance = stats.truncnorm.stats(**truncated(theta))
        return np.column_stack([y - mean, (y - mean) ** 2 - variance])

    assert_allclose(
        qb.extremum(Moments(moments, scores, START), seed=0).params, [622.045, 198.721], rtol=1e-4
    )


def bins(y):
    return np.eye(4)[np.digitize(y, EDGES[1:-1])]


def test_three_exam_score_bins_reject_the_model(scores):
    def shares(theta, y):
        return (bins(y) - np.diff(stats.truncnorm.cdf(EDGES, **truncated(theta))))[:, :3]

    assert_allclose(
        qb.extremum(Moments(shares, scores, START), seed=0).j_test.statistic, 14.55, rtol=1e-3
    )


def test_four_exam_score_bins_give_the_estimate_of_three(scores):
    def estimate(count):
        def shares(theta, y):
            return (bins(y) - np.diff(stats.truncnorm.cdf(EDGES, **truncated(theta))))[:, :count]

        return qb.extremum(Moments(shares, scores, START, "cue"), seed=0)

    three, four = estimate(3), estimate(4)
    assert_allclose(four.params, three.params, rtol=1e-4)
    assert_allclose(four.standard_errors["sandwich"], three.standard_errors["sandwich"], rtol=1e-3)
    assert_allclose([four.j_test.statistic, four.j_test.df], [14.55, 1], rtol=1e-3)
    assert "m0, m1, m2, m3 are constant or linearly dependent" in " ".join(four.summary().notes)
