import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from quasibayes.core.archive import read_archive
from quasibayes.core.box import Box
from quasibayes.core.records import decode, save_record
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.empirical import MixturePrior, PriorFit

NAMES = ["a", "b", "c"]
FREE = Box.from_bounds(None, NAMES)
COV = [[2.0, 0.5], [0.5, 1.0]]
POINTS = np.array([[0.3, 0.4, 0.5], [1.5, 0.1, 0.9]])


def read(entry):
    return JointPrior.read({"a": entry, "b": (0, 1), "c": (0, 1)}, NAMES, FREE)


def draws(prior, size=50):
    return prior.sample(size, np.random.default_rng(0))


def reloaded(prior, path):
    save_record(prior, path)
    meta, arrays = read_archive(path, "result")
    return decode(meta["record"], arrays)


@pytest.mark.parametrize(
    "spellings",
    [
        [(0, 2), [0, 2], stats.uniform(0, 2), stats.Uniform(a=0, b=2)],
        [(-0.7, 0.1), stats.Uniform(a=-0.7, b=0.1)],
        [
            stats.norm(1, 2),
            stats.Normal(mu=1, sigma=2),
            MixturePrior([stats.norm(1, 2)]),
            PriorFit(stats.norm(1, 2), 0.0, 1),
        ],
    ],
)
def test_spellings_of_one_prior_draw_alike(spellings):
    first, *others = map(read, spellings)
    for other in others:
        assert other.describe() == first.describe()
        assert_array_equal(other.uniform, first.uniform)
        assert_array_equal(draws(other), draws(first))
        assert_array_equal(other.logpdf(POINTS), first.logpdf(POINTS))


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (stats.make_distribution(stats.gamma)(a=2), stats.gamma(2)),
        (stats.truncate(stats.Normal(), 0, 2), stats.truncnorm(0, 2)),
    ],
)
def test_random_variables_match_frozen_distributions(new, old):
    assert_allclose(draws(read(new)), draws(read(old)), 1e-9)
    assert_allclose(read(new).logpdf(POINTS), old.logpdf(POINTS[:, 0]))


def test_a_mixture_has_scipys_density_and_pickles():
    mixture = stats.Mixture([stats.Normal(), stats.Normal() * 2 + 3], weights=[0.3, 0.7])
    prior = pickle.loads(pickle.dumps(read(mixture)))
    assert_allclose(prior.logpdf(POINTS), mixture.logpdf(POINTS[:, 0]))
    assert stats.kstest(draws(prior, 2000)[:, 0], mixture.cdf).pvalue > 0.01


def test_a_subset_renumbers_its_distributions():
    joint = stats.multivariate_normal([0, 1], COV)
    prior = JointPrior.read({("c", "b"): joint}, NAMES, FREE)
    assert prior.describe()[0] == "profiled (default)"
    part = prior.subset(~prior.default)
    assert part.names == ["b", "c"]
    assert_allclose(part.logpdf(POINTS[:, 1:]), joint.logpdf(POINTS[:, :0:-1]))


def test_stretching_widens_boxes_and_distributions():
    bounds, rng = Box.from_bounds({"b": (-1, None)}, NAMES), np.random.default_rng(0)
    prior = JointPrior.read({"a": stats.norm(5, 1), "b": (0, 2)}, NAMES, bounds)
    prior = prior.with_default(Box(np.zeros(3), np.ones(3)))
    wide, narrow = (prior.stretched(width, np.zeros(3), bounds, rng) for width in (4, 0.5))
    assert wide.describe()[1:] == ["flat on [-1, 5]", "flat on [-1.5, 2.5] (default)"]
    assert narrow.describe()[1:] == ["flat on [0, 1]", "flat on [0, 0.5] (default)"]
    assert stats.kstest(draws(wide, 2000)[:, 0], stats.norm(5, 4).cdf).pvalue > 0.01
    assert_allclose(
        np.diff(wide.logpdf(POINTS)), np.diff(stats.norm(5, 4).logpdf([0.3, 1.5])), 0.02
    )


@pytest.mark.parametrize(
    "stated",
    [
        {"a": stats.gamma(2, scale=3), "b": stats.Normal(mu=1, sigma=2)},
        {("a", "c"): stats.multivariate_normal([0, 1], COV)},
        {("a", "c"): stats.multivariate_t([0, 1], COV, df=3)},
        {"a": MixturePrior([stats.norm(), stats.t(3)], [0.1, 0.9])},
    ],
)
def test_a_loaded_prior_has_the_same_density(stated, tmp_path):
    prior = JointPrior.read(stated, NAMES, FREE)
    loaded = reloaded(prior, tmp_path / "prior")
    assert loaded.describe() == prior.describe()
    assert_allclose(loaded.logpdf(POINTS), prior.logpdf(POINTS), 1e-14)


def test_a_prior_saved_by_description_refuses_to_give_a_density(tmp_path):
    histogram = stats.rv_histogram(([1, 2], [0, 1, 2]), density=False, name="norm")
    priors = [reloaded(read(histogram()), tmp_path / "prior")]
    priors.append(JointPrior(NAMES, FREE, np.zeros(3, bool), ["norm(0, 1)", "", ""]))
    for prior in priors:
        assert list(prior.uniform) == [False, True, True]
        with pytest.raises(ValueError, match="description only"):
            prior.logpdf(POINTS)
