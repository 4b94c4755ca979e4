"""A confidence interval, or a band of them."""

from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from quasibayes.core.records import save_record, stored
from quasibayes.empirical.estimands.base import Estimand


@stored("confidence interval")
@dataclass(frozen=True, eq=False, repr=False)
class ConfidenceInterval:
    """Bounds on an estimand: numbers for one observation and arrays for a column.

    Attributes
    ----------
    lower, upper : float or ndarray
        The bounds.
    estimate : float or ndarray
        The estimand at the maximum likelihood prior of the class. The bounds do not use it.
    points : ndarray or None
        The observations, or values of theta, at which the estimand is taken: a band's x axis.
    estimand : Estimand or str
        In a loaded result, its description.
    method : {"chi2", "dkw", "amari"}
    alpha : float
        One minus the level.
    """

    lower: Any
    upper: Any
    estimate: Any
    points: Any
    estimand: Estimand | str
    method: str
    alpha: float

    @property
    def level(self) -> float:
        """The confidence level."""
        return 1 - self.alpha

    @property
    def simultaneous(self) -> bool:
        """Whether the level holds for all points at once, as it does for F-localization."""
        return self.method != "amari"

    def to_frame(self) -> pd.DataFrame:
        """The estimate and bounds, with a row for each point."""
        columns = {
            name: np.atleast_1d(getattr(self, name)) for name in ("estimate", "lower", "upper")
        }
        index = None if self.points is None else pd.Index(np.atleast_1d(self.points), name="at")
        return pd.DataFrame(columns, index)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result to a file that `quasibayes.load` opens.

        The estimand is saved as its description.
        """
        save_record(replace(self, estimand=self._describe()), path)

    def _describe(self) -> str:
        if isinstance(self.estimand, str) or np.ndim(self.lower) == 0:
            return str(self.estimand)
        return type(self.estimand).__name__

    def __repr__(self) -> str:
        label = f"{100 * self.level:.4g}% {self.method}"
        if np.ndim(self.lower) == 0:
            return f"{label} interval for {self.estimand}: [{self.lower:.4g}, {self.upper:.4g}]"
        kind = "simultaneous" if self.simultaneous else "pointwise"
        with pd.option_context("display.float_format", "{:.4g}".format):
            return f"{label} {kind} band for {self._describe()}\n{self.to_frame()}"
