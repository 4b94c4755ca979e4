"""Our estimates against the point estimates of linearmodels, statsmodels and estimagic."""

import warnings

import estimagic
import numpy as np
from linearmodels.iv import IVGMMCUE
from statsmodels.sandbox.regression.gmm import GMM

import quasibayes as qb
from benchmarks import problems
from benchmarks.timing import best_seconds, row
from objectives import LinearIV, Moments, SimulatedMoments


def linear_iv(nobs, k):
    y, x, z = problems.iv_data(nobs, k)
    ours = best_seconds(lambda: qb.fit(LinearIV(y, x, z, "cue"), ess=10_000, seed=0), 3)
    theirs = best_seconds(lambda: IVGMMCUE(y, x[:, :-1], x[:, -1:], z[:, -2:]).fit(), 2)
    return row(
        f"LinearIV CUE, whole posterior, N = {nobs:,}, k = {k}",
        "linearmodels' CUE estimate",
        ours,
        theirs,
        2,
    )


def against(work, peer, build, estimate_theirs):
    """Time both to estimates with standard errors, and check that our criterion is no higher."""
    ours = qb.extremum(build(), seed=0)
    assert ours.criterion <= ours.objective.criterion(estimate_theirs()) * (1 + 1e-9)
    ours_seconds = best_seconds(lambda: qb.extremum(build(), seed=0).bse)
    return row(work, peer, ours_seconds, best_seconds(estimate_theirs, 3), 2)


def log_linear_start(data):
    """Least squares on logs, as an array and by name."""
    values = np.linalg.lstsq(data[1], np.log(data[0] + 0.5))[0]
    return values, dict(zip(problems.names(len(values)), values, strict=True))


def two_step_gmm(label, data):
    k, (values, start) = data[1].shape[1], log_linear_start(data)

    class Counts(GMM):
        def momcond(self, params):
            return problems.count_moments(params, data)

    def theirs():
        model = Counts(*data, k_moms=k + 1, k_params=k)
        fitted = model.fit(values, maxiter=2, optim_args={"disp": 0})
        assert np.isfinite(fitted.bse).all()
        return fitted.params

    def build():
        return Moments(problems.count_moments, data, start, "two-step")

    return against(f"qb.extremum, two-step GMM, {label}", "statsmodels' GMM", build, theirs)


def simulated_moments(label, data):
    y, x, z = data
    nobs, (values, start) = len(y), log_linear_start(data)
    shocks = np.random.default_rng(3).normal(size=(5, nobs))
    rows = y[:, None] * z
    targets, covariance = rows.mean(axis=0), np.cov(rows.T) / nobs

    def simulate(theta):
        return np.exp(x @ theta + shocks / 3).mean(axis=0) @ z / nobs

    def theirs():
        fitted = estimagic.estimate_msm(
            simulate, targets, covariance, values, "scipy_lbfgsb", weights="optimal"
        )
        assert np.isfinite(fitted.se()).all()
        return fitted.params

    def build():
        return SimulatedMoments.from_targets(
            targets, covariance, simulate, start, simulations=5, weighting="two-step"
        )

    return against(f"qb.extremum, simulated moments, {label}", "estimagic", build, theirs)


def run():
    warnings.simplefilter("ignore")  # the peers'
    yield linear_iv(100_000, 10)
    for label, data in {
        "N = 500, k = 3": problems.count_data(500, 3),
        "N = 20,000, k = 8": problems.count_data(20_000, 8),
        "fertility data, k = 6": problems.fertility_data(),
    }.items():
        yield two_step_gmm(label, data)
        yield simulated_moments(label, data)
