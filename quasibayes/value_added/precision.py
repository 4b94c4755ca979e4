"""A check that the units' true values do not depend on how precisely they are estimated."""

import numpy as np
import pandas as pd
from scipy import stats

from quasibayes.core.typing import Array
from quasibayes.value_added.units import Units


def precision_check(units: Units, coefficients: Array, tau: float) -> pd.DataFrame:
    """Test whether log(se) predicts the residuals' mean, and their standardised square.

    A test is left out when it cannot be run: the standard errors do not vary, the covariates
    already explain them, or there are too few units.
    """
    used = units.informative & (units.se > 0)
    x, log_se = units.x[used], np.log(units.se[used])
    sd = np.hypot(units.se[used], tau)
    residuals = (units.y[used] - x @ coefficients) / sd
    tests = {
        "mean": _slope(residuals, log_se / sd, x / sd[:, None]),
        "spread": _slope(residuals**2, log_se, np.ones((len(x), 1))),
    }
    rows = {name: test for name, test in tests.items() if test is not None}
    return pd.DataFrame(list(rows.values()), list(rows), ["slope", "t", "pvalue"], dtype=float)


def _slope(outcome: Array, regressor: Array, controls: Array) -> list[float] | None:
    """Least-squares slope on ``regressor``, with its t statistic and p-value."""
    freedom = len(outcome) - controls.shape[1] - 1
    if freedom < 1:
        return None
    triangle = np.asarray(np.linalg.qr(np.column_stack([controls, regressor, outcome]), mode="r"))
    (variation, explained), unexplained = triangle[-2, -2:], abs(triangle[-1, -1])
    if abs(variation) <= 1e-7 * np.linalg.norm(regressor) or unexplained == 0:
        return None
    t = np.sign(variation) * explained / unexplained * np.sqrt(freedom)
    return [explained / variation, t, 2 * stats.t.sf(abs(t), freedom)]
