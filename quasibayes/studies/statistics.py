"""Summaries of replications, each with its Monte Carlo standard error."""

import numpy as np
import pandas as pd

from quasibayes.core.typing import Array


def accuracy(records: pd.DataFrame) -> dict[str, float]:
    """Bias, standard deviation and RMSE of one statistic."""
    errors = (records["estimate"] - records["truth"]).to_numpy()
    row = _with_error("bias", *_mean(errors))
    row |= _with_error("sd", *_root(*_variance(errors)))
    return row | _with_error("rmse", *_root(*_mean(errors**2)))


def coverage(records: pd.DataFrame) -> dict[str, float]:
    """Coverage and length of one interval, and its standard error beside the true one.

    An interval with a missing end counts as not covering.
    """
    lower, upper, truth = (records[column].to_numpy() for column in ("lower", "upper", "truth"))
    lengths = np.nan_to_num(upper - lower, nan=0.0, posinf=np.inf)
    row = _with_error("coverage", *_mean((lower <= truth) & (truth <= upper)))
    row |= _with_error("mean_se", *_mean(records["se"].dropna().to_numpy()))
    row |= _with_error("true_sd", *_root(*_variance(records["estimate"].to_numpy())))
    row |= _with_error("mean_length", *_mean(lengths))
    row |= _with_error("median_length", *_median(lengths))
    return row | _with_error("unbounded", *_mean(np.isinf(lengths)))


def _with_error(name: str, value: float, error: float) -> dict[str, float]:
    return {name: value, f"{name}_mcse": error}


def _mean(values: Array) -> tuple[float, float]:
    if len(values) < 2 or not np.isfinite(values).all():
        return (float(values.mean()) if len(values) else np.nan), np.nan
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def _variance(values: Array) -> tuple[float, float]:
    if len(values) < 2:
        return np.nan, np.nan
    return _mean((values - values.mean()) ** 2 * len(values) / (len(values) - 1))


def _root(value: float, error: float) -> tuple[float, float]:
    """The delta method for a square root."""
    return np.sqrt(value), error / (2 * np.sqrt(value)) if value > 0 else error


def _median(values: Array) -> tuple[float, float]:
    """The error is a quarter of the distance between order statistics two errors either side."""
    reach = min(1 / np.sqrt(len(values)), 0.5)
    low, high = np.quantile(values, [0.5 - reach, 0.5 + reach], method="inverted_cdf")
    usable = len(values) > 1 and np.isfinite(high)
    return float(np.median(values)), float(high - low) / 4 if usable else np.nan
