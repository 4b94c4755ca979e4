import numpy as np
import pytest
from scipy import stats
from scipy.special import xlogy

import quasibayes as qb
from objectives import LinearIV


class MissingOutcomes:
    """A share `seen` of binary outcomes is observed, and those missing have mean `unseen`.

    The data identify only P(seen and one) = seen * `rate`, so the overall mean lies in an interval.
    """

    names = ("mean", "unseen", "seen")
    kind = "likelihood"

    def __init__(self, counts):
        self.counts, self.nobs = counts, counts.sum()

    def criterion(self, theta):
        mean, unseen, seen = np.moveaxis(theta, -1, 0)
        ones = mean - unseen * (1 - seen)
        cells = np.stack([ones, seen - ones, 1 - seen], axis=-1)
        return -xlogy(self.counts, cells).sum(axis=-1) / self.nobs


COUNTS = np.array([400, 400, 200])
UNIT_BOX = dict.fromkeys(MissingOutcomes.names, (0, 1))


def binomial_limit(count, side):
    shares = count / 1000 + side * np.linspace(0, 0.1, 20_001)
    ratios = 2 * (
        stats.binom.logpmf(count, 1000, shares[0]) - stats.binom.logpmf(count, 1000, shares)
    )
    return shares[ratios <= stats.chi2.isf(0.05, 1)][-1]


def test_sets_cover_the_identified_set_where_percentiles_fail():
    result = qb.fit(MissingOutcomes(COUNTS), UNIT_BOX, ess=1000, seed=0)
    sets, exact = result.identified_set(), [binomial_limit(400, -1), binomial_limit(600, 1)]
    low, high = result.draws["mean"].quantile([0.025, 0.975])
    assert high - low < 0.85 * (exact[1] - exact[0])
    np.testing.assert_allclose(sets.conf_int().loc["mean"], exact, atol=2e-4)
    np.testing.assert_allclose(sets.conf_int().loc["unseen"], [0, 1])
    assert (
        sets.projections().loc["mean", 0] < exact[0] < exact[1] < sets.projections().loc["mean", 1]
    )
    assert sets.contains(
        [[0.4, 0, 0.8], [0.6, 1, 0.8], [0.6, 0, 0.8], [0.7, 1.5, 0.8]]
    ).tolist() == [True, True, False, False]
    assert sets.contains({"seen": 0.8, "mean": 0.5, "unseen": 0.5}) is True
    assert sets.contains(result.draws).mean() == pytest.approx(0.95, abs=0.002)
    np.testing.assert_allclose(result.conf_int().loc["mean"], exact, atol=2e-4)


@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_cutoff_counts_the_identified_dimensions_at_any_scale(scale):
    result = qb.fit(MissingOutcomes(COUNTS), UNIT_BOX, ess=2000, scale=scale, seed=0)
    assert result.identified_set(0.1).cutoff == pytest.approx(stats.chi2.isf(0.1, 2), rel=0.08)


def test_projections_of_a_normal_posterior_are_scheffes(iv_data):
    result = qb.fit(LinearIV(*iv_data(0, 400), weighting="two-step"), ess=1000, seed=0)
    sets, extremum = result.identified_set(), result.extremum
    reach = np.sqrt(sets.cutoff) * extremum.standard_errors["laplace"]
    np.testing.assert_allclose(sets.projections()[1], extremum.params + reach, rtol=1e-6)
    with pytest.raises(ValueError, match="one value for each"):
        sets.contains([1.0])


def test_inefficient_weights_are_refused(iv_data):
    result = qb.fit(LinearIV(*iv_data(0, 400), weighting="identity"), ess=400, seed=0)
    with pytest.raises(ValueError, match="not efficient"):
        result.identified_set()
