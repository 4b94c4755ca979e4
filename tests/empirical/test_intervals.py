import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from quasibayes import empirical as eb
from quasibayes.empirical.fitting.classes import GridPoints
from quasibayes.empirical.intervals import localization
from quasibayes.empirical.intervals.cells import Cells, marginal_cdf
from quasibayes.empirical.intervals.chi_square import ChiSquareLocalization

METHODS = ["dkw", "chi2", "amari"]
GRID = np.linspace(-5, 5, 41)
MEAN_AT_ONE = eb.PosteriorMean(eb.StandardNormalSample(1))


def z_scores(nobs, seed=0):
    """Data from a standard normal prior."""
    return eb.StandardNormalSample(np.random.default_rng(seed).normal(0, np.sqrt(2), nobs))


def ends(*arguments, **options):
    interval = eb.confidence_interval(*arguments, **options)
    return np.array([interval.lower, interval.upper])


@pytest.mark.parametrize("grid", [np.linspace(0, 1, 300), None])
def test_lord_and_cressie(reference_data, grid):
    data = reference_data("lord_cressie_test_scores")
    published = data.dropna(subset="Lower1")
    estimand = eb.PosteriorMean(eb.BinomialSample(published.x, 20))
    band = ends(estimand, eb.BinomialSample(data.x, 20), method="chi2", grid=grid, counts=data.N1)
    assert_allclose(band, [published.Lower1, published.Upper1], atol=0.002)


def test_dkw_matches_the_full_linear_program():
    z = np.sort(z_scores(200).z)
    cdf, density = stats.norm.cdf(z[:, None] - GRID), stats.norm.pdf(1 - GRID)
    steps, radius = np.arange(201)[:, None] / 200, np.sqrt(np.log(2 / 0.1) / 400)
    rows = np.vstack([steps[1:] - radius - cdf, cdf - steps[:-1] - radius])
    expected = [
        sign * optimize.linprog(sign * GRID * density, rows, np.zeros(400), [density], [1]).fun
        for sign in (1, -1)
    ]
    actual = ends(MEAN_AT_ONE, eb.StandardNormalSample(z), method="dkw", grid=GRID, alpha=0.1)
    assert_allclose(actual, expected, atol=1e-5)


def test_one_trial_gives_the_textbook_intervals():
    options = {"sample": eb.BinomialSample([0, 1], 1), "counts": [700, 300]}
    wilson = stats.binomtest(300, 1000).proportion_ci(method="wilson")
    assert_allclose(ends(eb.PriorMean(), method="chi2", **options), wilson, atol=1e-6)
    hoeffding = 0.3 + np.array([-1, 1]) * np.sqrt(np.log(40) / 2000)
    assert_allclose(ends(eb.PriorMean(), method="dkw", **options), hoeffding, atol=1e-6)
    # An unbiased estimator exists, and trading a little bias for variance gives almost Wald's.
    wald = stats.norm(0.3, np.sqrt(0.21 / 1000)).interval(0.95)
    assert_allclose(ends(eb.PriorMean(), method="amari", **options), wald, atol=0.001)


def test_coverage_and_length():
    grid = np.linspace(-4, 4, 17)
    bounds = np.array(
        [
            [ends(MEAN_AT_ONE, z_scores(1000, seed), method=m, grid=grid) for m in METHODS]
            for seed in range(40)
        ]
    )
    assert np.all(np.mean((bounds[..., 0] <= 0.5) & (bounds[..., 1] >= 0.5), axis=0) >= 0.9)
    dkw, chi2, amari = np.diff(bounds).mean(axis=0)
    assert amari < chi2 < dkw


@pytest.mark.parametrize("method", METHODS)
def test_default_grid_with_unequal_errors_an_outlier_and_other_units(method):
    rng = np.random.default_rng(0)
    se = rng.choice([1e-6, 0.5, 1, 2], 1500, p=[0.002, 0.3, 0.398, 0.3])
    z = np.append(rng.normal(0, np.hypot(1, se))[:-1], 1e5)
    bounds = [
        ends(eb.PosteriorMean(eb.NormalSample(c, c)), eb.NormalSample(c * z, c * se), method=method)
        / c
        for c in (1e-6, 1e9)
    ]
    assert 0 < bounds[0][0] < 0.5 < bounds[0][1] < 1
    assert_allclose(*bounds, atol=2e-3)


def test_grouping_many_standard_errors_barely_moves_the_marginal_cdf():
    se, cuts = np.random.default_rng(0).lognormal(0, 1.5, 4000), np.linspace(-20, 20, 21)
    grouped = marginal_cdf(eb.NormalSample(0, se), np.ones(4000), GridPoints(GRID[::10]), cuts)
    exact = stats.norm.cdf(cuts[:, None, None], GRID[::10, None], se).mean(axis=-1)
    assert_allclose(grouped, exact, atol=5e-4)


def test_bisection_agrees_with_the_direct_solution(monkeypatch):
    direct = ends(MEAN_AT_ONE, z_scores(500), method="chi2", grid=GRID)
    monkeypatch.setattr(localization, "LEAST_DENSITY", 2)
    assert_allclose(ends(MEAN_AT_ONE, z_scores(500), method="chi2", grid=GRID), direct, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_far_from_the_data_the_interval_admits_a_bounded_prior(method):
    rng, prior = np.random.default_rng(0), eb.DiscretePrior([-1, 1])
    sample = eb.StandardNormalSample(rng.normal(prior.rvs(500, rng)))
    far = eb.PosteriorMean(eb.StandardNormalSample(30))
    lower, upper = ends(far, sample, method=method, grid=np.linspace(-5, 35, 81))
    assert 0 < lower <= far(prior) < 30 < upper


@pytest.mark.parametrize("method", METHODS)
def test_densities_and_signs_over_a_smooth_class(method):
    components = [stats.norm(0, sd) for sd in (0.5, 1, 2)]
    at = eb.StandardNormalSample(1)
    for estimand in [
        eb.PriorDensity(0.5),
        eb.PosteriorDensity(at, 0),
        eb.LocalFalseSignRate(at),
        eb.MarginalDensity(at) - 0.1 * eb.PriorSecondMoment(),
    ]:
        lower, upper = ends(estimand, z_scores(150), method=method, components=components)
        assert lower - 1e-7 <= estimand(stats.norm()) <= upper + 1e-7
        assert upper - lower < 0.5


def test_components_by_quadrature_agree_with_the_closed_form():
    normal = [stats.norm(mean, 0.8) for mean in (-1, 0, 1)]
    disguised = [stats.gennorm(2, mean, 0.8 * np.sqrt(2)) for mean in (-1, 0, 1)]
    closed, numerical = (
        ends(MEAN_AT_ONE, z_scores(300), method="chi2", components=c) for c in (normal, disguised)
    )
    assert_allclose(closed, numerical, atol=1e-5)


def test_a_linear_combination_vanishes_at_the_ends_of_its_ratio():
    options = {"sample": z_scores(300), "method": "chi2", "grid": GRID}
    lower, _ = ends(MEAN_AT_ONE, **options)
    contrast = MEAN_AT_ONE.numerator - lower * MEAN_AT_ONE.denominator
    assert ends(contrast, **options)[0] == pytest.approx(0, abs=1e-6)


def test_a_band_records_what_it_is():
    estimand, sample = eb.PosteriorMean(eb.StandardNormalSample([0, 1])), z_scores(300)
    band = eb.confidence_interval(estimand, sample, method="amari", grid=GRID, alpha=0.1)
    band = pickle.loads(pickle.dumps(band))
    assert (band.method, band.level, band.simultaneous) == ("amari", 0.9, False)
    assert repr(band).startswith("90% amari pointwise band for PosteriorMean")
    assert_allclose(band.estimate, estimand(eb.npmle(sample, GRID).prior))
    single = ends(MEAN_AT_ONE, sample, method="amari", grid=GRID, alpha=0.1)
    assert_allclose(band.to_frame().loc[1, ["lower", "upper"]], single)


@pytest.mark.parametrize("method", METHODS)
def test_a_class_that_cannot_fit_is_reported(method):
    too_narrow = eb.StandardNormalSample(z_scores(2000).z / 3)
    with pytest.raises(eb.PriorClassError, match="prior class does not fit"):
        eb.confidence_interval(MEAN_AT_ONE, too_narrow, method=method, grid=GRID)


@pytest.mark.parametrize(
    ("estimand", "options", "error", "message"),
    [
        (MEAN_AT_ONE, {"method": "npmle"}, ValueError, "no plug-in"),
        (MEAN_AT_ONE, {"alpha": 95}, ValueError, "alpha is 95; pass a level"),
        (MEAN_AT_ONE, {"counts": np.full(20, 0.05)}, ValueError, "whole numbers"),
        (eb.PriorDensity(0), {}, ValueError, "no density"),
        (MEAN_AT_ONE.sample, {}, TypeError, "pass an estimand"),
    ],
)
def test_misuse_is_named(estimand, options, error, message):
    with pytest.raises(error, match=message):
        eb.confidence_interval(estimand, z_scores(20), **{"method": "dkw"} | options)


def test_lord_and_cressies_second_sample(reference_data):
    data = reference_data("lord_cressie_test_scores")
    published = data.dropna(subset="Lower2").sort_values("x")
    counts, grid = data.set_index("x")["N2"].sort_index().to_numpy(), np.linspace(0, 1, 300)
    pool = np.eye(17)[:, np.maximum(np.arange(21) - 4, 0)]  # scores 0 to 4 share a cell
    probabilities = pool @ stats.binom.pmf(np.arange(21)[:, None], 20, grid)
    cells = Cells(pool @ counts / counts.sum(), probabilities, np.zeros(17, int), counts.sum())
    region = ChiSquareLocalization(cells, 0.05)
    band = [
        localization.RatioBounds(region, grid, stats.binom.logpmf(x, 20, grid)).range()
        for x in published.x
    ]
    errors = abs(band - published[["Lower2", "Upper2"]].to_numpy())
    assert (errors < 0.002).sum() >= 18


def test_a_scale_mixture_covers_the_false_sign_rate_of_sparse_effects():
    rng = np.random.default_rng(0)
    sample = eb.StandardNormalSample(rng.normal(rng.normal(0, 2, 2000) * (rng.random(2000) < 0.5)))
    null = stats.norm.pdf(0) / (stats.norm.pdf(0) + stats.norm.pdf(0, 0, np.sqrt(5)))
    rate = eb.LocalFalseSignRate(eb.StandardNormalSample(0))
    lower, upper = ends(rate, sample, method="chi2", components=eb.normal_scale_mixture(sample))
    assert lower < null + (1 - null) / 2 < upper < 1


def test_a_density_is_not_bounded_at_a_point_mass():
    sample = z_scores(2000)
    with pytest.raises(ValueError, match="point_mass=False"):
        ends(
            2 * eb.PriorDensity(0), sample, method="dkw", components=eb.normal_scale_mixture(sample)
        )
    for x in (0, 0.5):
        components = eb.normal_scale_mixture(sample, point_mass=x != 0)
        lower, upper = ends(eb.PriorDensity(x), sample, method="dkw", components=components)
        assert lower < stats.norm.pdf(x) < upper
