"""What `fit` promises for any objective."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quasibayes as qb
from objectives import LinearIV, Moments, QuantileIV

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(2000), RNG.normal(size=2000)])
Y = X @ [1, 2] + RNG.normal(size=2000)
BOX = {"a": (-5, 5), "b": (-5, 5)}


class Bowl:
    """The posterior is N((1, 2), I / 100)."""

    names, nobs = ("a", "b"), 100

    def criterion(self, theta):
        return np.square(theta - np.array([1, 2])).sum(axis=-1) / 2


def test_a_bare_objective_needs_no_prior_and_no_start():
    result = qb.fit(Bowl(), seed=0)
    assert isinstance(Bowl(), qb.Objective)
    assert_allclose(result.params, [1, 2], atol=0.01)
    assert_allclose(result.bse, 0.1, rtol=0.05)
    assert_allclose(
        result.conf_int(0.1), np.array([[1], [2]]) + stats.norm.ppf([0.05, 0.95]) / 10, atol=0.015
    )
    assert result.chains.shape[2] == result.draws.shape[1] == 2
    errors = result.standard_errors
    assert list(errors) == ["posterior", "laplace", "sandwich", "adjusted", "corrected"]
    assert "flat on [1, 3] (default)" in str(result.summary())
    assert "does not apply" in repr(result.extremum.j_test)


def test_one_seed_fixes_everything_and_global_state_is_untouched():
    before = np.random.get_state()  # noqa: NPY002
    model = QuantileIV(Y, X, tau=0.3)
    first, second, other = (
        qb.fit(model, {"x0": stats.norm(0, 3)}, ess=500, seed=s) for s in (1, 1, 2)
    )
    assert_array_equal(first.chains, second.chains)
    assert str(first.summary()) == str(second.summary())
    assert first.params["x1"] != other.params["x1"]
    after = np.random.get_state()  # noqa: NPY002
    assert all(np.array_equal(left, right) for left, right in zip(before, after, strict=True))


@pytest.mark.parametrize(
    "prior",
    [
        {"a": stats.norm(0, 0.1), "b": stats.Normal(mu=0, sigma=0.1)},
        {("b", "a"): stats.multivariate_normal([0, 0], 0.01)},
        stats.multivariate_normal([0, 0], 0.01),
    ],
)
def test_normal_priors_in_every_form_give_the_conjugate_posterior(prior):
    result = qb.fit(Bowl(), prior, seed=0)
    assert_allclose(result.params, [0.5, 1], atol=0.005)
    assert_allclose(result.bse, 200**-0.5, rtol=0.05)
    assert_allclose(result.extremum.params, [1, 2], atol=1e-6)


def test_the_criterion_is_never_called_outside_the_prior():
    class Fussy(Bowl):
        def criterion(self, theta):
            assert (theta[..., 0] >= 1.1).all()
            assert (theta[..., 1] >= 0).all()
            return super().criterion(theta)

    result = qb.fit(Fussy(), {"a": (1.1, 3), "b": stats.expon(scale=100)}, seed=0)
    assert_allclose(result.params["a"], stats.truncnorm(1, 20, 1, 0.1).mean(), atol=0.003)
    assert_allclose(result.extremum.params, [1.1, 2], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        (
            {"prior": {"c": (0, 1)}},
            ValueError,
            r"'c', an unknown parameter; use one of \['a', 'b'\]",
        ),
        ({"prior": {"a": (1, 0)}}, ValueError, "low must be below high"),
        ({"prior": {"a": (0, np.inf)}}, ValueError, "improper"),
        ({"prior": {"a": stats.norm}}, TypeError, "frozen"),
        ({"prior": {"a": stats.poisson(1)}}, TypeError, "continuous"),
        ({"prior": stats.norm()}, ValueError, "dimension 1"),
        (
            {"prior": {"a": (0, 1), ("a", "b"): stats.multivariate_normal([0, 0])}},
            ValueError,
            "twice",
        ),
        ({"ess": 0}, ValueError, "ess is 0"),
        ({"scale": -1}, ValueError, "scale is -1"),
        ({"ess": 1e9}, ValueError, "past the limit"),
    ],
)
def test_bad_arguments_name_their_cause(options, error, cause):
    with pytest.raises(error, match=cause):
        qb.fit(Bowl(), **options)


def test_limits_are_enforced_before_memory_is_taken():
    class Huge(Bowl):
        names = tuple(f"t{j}" for j in range(5000))

    tracemalloc.start()
    with pytest.raises(ValueError, match="5,000 parameters is past the limit of 200"):
        qb.fit(Huge())
    assert tracemalloc.get_traced_memory()[1] < 5e7
    tracemalloc.stop()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_non_finite_criterion_is_a_counted_rejection(bad):
    class Holed(Bowl):
        def criterion(self, theta):
            return np.where(theta[..., 0] < 0.9, bad, super().criterion(theta))

    result = qb.fit(Holed(), BOX, seed=0)
    assert_allclose(result.params["a"], stats.truncnorm(-1, 40, 1, 0.1).mean(), atol=0.005)
    assert result.diagnostics.rejected > 100
    assert result.diagnostics.rejected_theta["a"] < 0.9
    assert "non-finite criterion" in str(result.summary())


def test_a_criterion_that_is_never_finite_is_an_error():
    class Void(Bowl):
        def criterion(self, theta):
            return np.full(theta.shape[:-1], np.nan)

    with pytest.raises(ValueError, match="not finite at any"):
        qb.fit(Void(), BOX)


def test_an_exception_names_the_theta_that_raised_it():
    class Brittle(Bowl):
        def criterion(self, theta):
            if (theta[..., 0] > 4.9).any():
                raise ZeroDivisionError("too far")
            return super().criterion(theta)

    with pytest.raises(
        qb.CriterionError, match=r"ZeroDivisionError at theta = \{'a': 4\.9.*too far"
    ) as caught:
        qb.fit(Brittle(), BOX, seed=0)
    assert caught.value.theta["a"] > 4.9
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_spent_budget_keeps_the_draws_and_says_so():
    with pytest.warns(qb.ConvergenceWarning, match="budget of 3,000"):
        result = qb.fit(Bowl(), BOX, budget=3000, seed=0)
    assert not result.diagnostics.converged
    assert result.diagnostics.evaluations < 3500
    assert_allclose(result.params, [1, 2], atol=0.05)
    assert "NOT CONVERGED" in str(result.summary())


@pytest.mark.parametrize("model", [QuantileIV(Y, X), LinearIV(Y, X)], ids=["steps", "smooth"])
def test_scale_narrows_the_draws_but_not_the_inference(model):
    default, doubled = (qb.fit(model, scale=scale, seed=0) for scale in (1, 2))
    assert_allclose(doubled.draws.std(), default.draws.std() / np.sqrt(2), rtol=0.1)
    assert_allclose(doubled.bse, default.bse, rtol=0.15)
    assert (
        (doubled.conf_int() - default.conf_int()).abs().le(0.4 * default.bse, axis=0).all(axis=None)
    )
    assert (default.bse_source, doubled.bse_source) == ("corrected", "corrected")
    assert "Chernozhukov-Hong" in default._repr_html_()


def test_derive_wald_and_bayes_estimates_match_normal_theory():
    result = qb.fit(Bowl(), seed=0)
    derived = result.derive(
        lambda theta: {"growth": np.exp(theta["a"]), "sum": theta[0] + theta[1]}
    )
    lognormal = stats.lognorm(0.1, scale=np.e)
    assert_allclose(derived.estimate, [lognormal.mean(), 3], atol=0.015)
    assert_allclose(
        [derived.lower["growth"], derived.upper["growth"]], lognormal.interval(0.95), rtol=0.015
    )
    assert_allclose(derived.delta_se, [0.1 * np.e, 0.1 * np.sqrt(2)], rtol=1e-4)
    assert_allclose(
        result.bayes_estimate(qb.decision.CheckLoss(0.9)), result.draws.quantile(0.9), atol=1e-3
    )
    assert_allclose(result.bayes_estimate("absolute"), result.draws.median(), atol=1e-3)
    for restrictions in (
        "a = 0.8, b = 2.1",
        (np.eye(2), [0.8, 2.1]),
        lambda theta: theta - [0.8, 2.1],
    ):
        test = result.extremum.wald_test(restrictions)
        assert_allclose([test.statistic, test.pvalue], [5, np.exp(-2.5)], rtol=1e-4)
    with pytest.raises(ValueError, match="unknown parameter"):
        result.wald_test("c = 0")
    with pytest.raises(ValueError, match="repeat"):
        result.wald_test("a = 0, 2 * a = 0")


def test_derive_uses_the_corrected_spread():
    result = qb.fit(Moments(lambda t, y: y[:, None] - t, 5 * Y, {"mu": 0}, "identity"), seed=0)
    assert_allclose(result.derive(lambda theta: 2 * theta[0]).se, 10 * stats.sem(Y), rtol=0.06)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_a_progress_bar_shows_on_long_work_in_a_terminal():
    import pty

    script = (
        "import numpy as np, quasibayes as qb, objectives, quasibayes.core.progress as p;"
        "p._DELAY_SECONDS = 0;"
        "qb.fit(objectives.Moments(lambda t, y: y[:, None] - t, np.arange(9.), {'m': 0}), ess=9000)"
    )
    ours, theirs = pty.openpty()
    environment = os.environ | {"TQDM_MININTERVAL": "0.01", "TQDM_NCOLS": "100", "TQDM_NROWS": "9"}
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=theirs, env=environment
    ) as process:
        os.close(theirs)
        shown = b""
        while b"Sampling" not in shown:
            shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)
    assert b"evaluations" in shown


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys, quasibayes; print({'pandas', 'scipy', 'emcee'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_the_default_box_follows_a_prior_that_drags_its_neighbour():
    x = X + np.array([0, 50])
    model = LinearIV(Y, x, weighting="two-step")
    estimate = qb.extremum(model)
    scores = (Y - x @ estimate.theta)[:, None] * x
    precision = x.T @ x @ np.linalg.solve(scores.T @ scores, x.T @ x)
    exact = np.linalg.solve(precision + np.diag([0, 1e4]), precision @ estimate.params)
    result = qb.fit(model, {"x1": stats.norm(0, 0.01)}, seed=0)
    assert abs(exact[0] - estimate.params["x0"]) > 50 * estimate.bse["x0"]
    assert (np.abs(result.params - exact) < 4 * result.diagnostics.mcse).all()


def test_a_criterion_that_cannot_take_a_batch_gets_the_remedy():
    class Single(Bowl):
        def criterion(self, theta):
            return theta[0] ** 2 + theta[1] ** 2

    with pytest.raises(TypeError, match=r"theta\[\.\.\., j\]"):
        qb.fit(Single())
