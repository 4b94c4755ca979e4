"""What a ready design holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import quasibayes as qb
from quasibayes.modelling import Array


@dataclass(frozen=True, eq=False, repr=False)
class StudyDesign:
    """The first three arguments of :func:`quasibayes.study`.

    Attributes
    ----------
    title : str
    generate : callable
        ``generate(rng)`` gives a data frame.
    truth : dict of str to float
    estimators : dict of str to callable
        Each maps a data frame to an objective.
    """

    title: str
    generate: Callable[[np.random.Generator], pd.DataFrame]
    truth: dict[str, float]
    estimators: dict[str, Callable[..., qb.Objective]]

    def run(self, *, ess: float = 4000, **options: Any) -> qb.StudyResult:
        """Run the study with fits of this ``ess``; ``options`` go to :func:`quasibayes.study`."""
        fits = {label: partial(_fit, build, ess) for label, build in self.estimators.items()}
        return qb.study(self.generate, self.truth, fits, **options)

    def __repr__(self) -> str:
        return (
            f"StudyDesign({self.title!r}, truth={self.truth}, estimators={list(self.estimators)})"
        )


def numbered(prefix: str, columns: Array) -> dict[str, Array]:
    """The columns of a matrix, named ``prefix1``, ``prefix2``, ..."""
    return {f"{prefix}{j}": column for j, column in enumerate(columns.T, start=1)}


def _fit(build: Callable[..., qb.Objective], ess: float, data: Any, seed: int) -> qb.FitResult:
    return qb.fit(build(data), ess=ess, seed=seed)
