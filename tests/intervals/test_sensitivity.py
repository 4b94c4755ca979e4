import numpy as np
import pytest
from scipy import stats

import quasibayes as qb
from objectives import LinearIV


class NormalMean:
    """A unit normal likelihood centred at two."""

    names, nobs = ("mu",), 1

    def criterion(self, theta):
        return (theta[..., 0] - 2) ** 2 / 2


def test_fish_slope_changes_sign_with_the_box(fish):
    box = {"Intercept": (7, 10), "price": (-3, 1)}
    report = qb.fit(fish(0.75), box, ess=1000, seed=0).prior_sensitivity()
    means = report.to_frame().loc["price", "mean"]
    assert means["halved"] == pytest.approx(-1, abs=0.2)
    assert means.max() > 5
    assert "The prior matters for price" in str(report)


def test_strong_instruments_do_not_move(iv_data):
    result = qb.fit(LinearIV(*iv_data(0, 400, nobs=800)), ess=1000, seed=0)
    assert "The data decide every parameter" in str(result.prior_sensitivity())


def test_boxes_give_truncated_normals():
    table = qb.fit(NormalMean(), {"mu": (0, 2)}, seed=0).prior_sensitivity().to_frame().loc["mu"]
    np.testing.assert_allclose(
        table[["low", "high"]], [[1, 2], [0, 2], [-3, 5], [-19, 21]], atol=1e-4
    )
    exact = stats.truncnorm(table["low"] - 2, table["high"] - 2, loc=2)
    assert (np.abs(table["mean"] - exact.mean()) < 0.1 * exact.std()).all()
    np.testing.assert_allclose(table["sd"], exact.std(), rtol=0.08)
    margin = exact.std() / 2
    edges = exact.cdf(table["low"] + margin) + exact.sf(table["high"] - margin)
    np.testing.assert_allclose(table["at edges"], edges, atol=0.03)


def test_distributions_are_stretched():
    table = qb.fit(NormalMean(), {"mu": stats.norm(0, 1)}, seed=0).prior_sensitivity().to_frame()
    variances = 1 / (1 + np.array([0.5, 1, 4, 20]) ** -2)
    np.testing.assert_allclose(table["mean"], 2 * variances, atol=0.1)
    np.testing.assert_allclose(table["sd"], np.sqrt(variances), rtol=0.08)
