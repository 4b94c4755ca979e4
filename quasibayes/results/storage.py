"""Saving a fit and opening it again, with no pickle."""

from dataclasses import asdict
from os import PathLike
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from quasibayes.core.archive import read_archive, write_archive
from quasibayes.core.box import Box
from quasibayes.distributions.joint_prior import JointPrior
from quasibayes.inference.curvature import Curvature
from quasibayes.inference.hypotheses import ChiSquareTest
from quasibayes.protocol.objective import BaseObjective
from quasibayes.results.extremum import ExtremumResult
from quasibayes.results.fit import FitResult
from quasibayes.sampling.diagnostics import Diagnostics
from quasibayes.tables.documents import Summary, Table

_BY_PARAMETER = ("ess", "rhat", "mcse")


class SavedObjective(BaseObjective):
    """What a file keeps of an objective: its description, but neither its code nor its data."""

    def __init__(self, stored: dict[str, Any]) -> None:
        bounds = dict(zip(stored["names"], zip(*stored["bounds"], strict=True), strict=True))
        super().__init__(stored["names"], stored["nobs"], bounds=bounds)
        self.kind, self.efficient = stored["kind"], stored["efficient"]
        tables = [Table(pd.DataFrame(**frame), title) for title, frame in stored["tables"]]
        self._description = Summary(stored["title"], stored["facts"], tables, stored["notes"])

    def describe(self, estimate: ExtremumResult) -> Summary:
        """The description at the time of saving."""
        return self._description

    def criteria(self, thetas: Any) -> NoReturn:
        """Raise an error that explains what a loaded result cannot do."""
        raise TypeError(
            "This result was loaded from a file, which holds neither the data nor the objective's "
            "code. Fit again for anything that evaluates the objective."
        )

    def predict(self, theta: Any, data: Any = None) -> NoReturn:
        """Raise the same error."""
        self.criteria(theta)


def save(result: FitResult, path: str | PathLike[str]) -> None:
    """Write ``result`` to ``path``, atomically."""
    extremum, objective, prior = result.extremum, result.objective, result.prior
    result.conf_int()  # intervals that need the objective must be found now
    description = objective.describe(extremum)
    diagnostics = dict(vars(result.diagnostics))
    meta = {
        "objective": {
            "names": result.names,
            "nobs": result.nobs,
            "bounds": [objective.box.low, objective.box.high],
            "kind": objective.kind,
            "efficient": objective.efficient,
            "title": description.title,
            "facts": dict(description.facts),
            "tables": [(table.title, table.frame.to_dict("split")) for table in description.tables],
            "notes": description.notes,
        },
        "scale": result.scale,
        "learning_rate": result.learning_rate,
        "prior_labels": prior.labels,
        "criterion": extremum.criterion,
        "smooth": extremum.smooth,
        "j_test": asdict(extremum.j_test),
        "diagnostics": diagnostics,
        "identification": result.identification,
    }
    arrays = {
        "chains": result.chains,
        "criteria": result.criteria,
        "adjusted": result.adjusted,
        "prior_support": np.array([prior.support.low, prior.support.high]),
        "prior_default": prior.default,
        "theta": extremum.theta,
        "basis": extremum.basis,
        "jacobian": extremum.jacobian,
        "hessian_root": extremum.curvature.root,
        "meat": extremum.curvature.meat,
        **{name: diagnostics.pop(name).to_numpy() for name in _BY_PARAMETER},
    }
    write_archive(path, "result", meta, {k: v for k, v in arrays.items() if v is not None})


def load(path: str | PathLike[str]) -> FitResult:
    """Open a result that ``result.save(path)`` wrote.

    It has the draws, estimates, standard errors, diagnostics and summary. The file holds neither
    data nor code, so methods that evaluate the objective again raise an error.

    Raises
    ------
    ArchiveError
        If the file is damaged, foreign, or from a newer version.
    """
    meta, arrays = read_archive(path, "result")
    objective = SavedObjective(meta["objective"])
    names = objective.names
    extremum = ExtremumResult(
        names=names,
        nobs=objective.nobs,
        theta=arrays["theta"],
        criterion=meta["criterion"],
        j_test=ChiSquareTest(**meta["j_test"]),
        curvature=Curvature(arrays["hessian_root"], arrays.get("meat")),
        jacobian=arrays.get("jacobian"),
        basis=arrays["basis"],
        smooth=meta["smooth"],
        objective=objective,
    )
    by_parameter = {name: pd.Series(arrays[name], names, name=name) for name in _BY_PARAMETER}
    return FitResult(
        chains=arrays["chains"],
        criteria=arrays["criteria"],
        scale=meta["scale"],
        learning_rate=meta["learning_rate"],
        prior=JointPrior(
            names, Box(*arrays["prior_support"]), arrays["prior_default"], meta["prior_labels"]
        ),
        extremum=extremum,
        adjusted=arrays["adjusted"],
        diagnostics=Diagnostics(**by_parameter, **meta["diagnostics"]),
        identification=meta["identification"],
    )
