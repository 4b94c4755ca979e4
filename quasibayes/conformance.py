"""The checks that every objective should pass, for users to run on their own."""

from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from quasibayes.core.box import Box
from quasibayes.core.typing import Array
from quasibayes.execution.evaluator import Evaluator
from quasibayes.numerics import differences
from quasibayes.optimization.criteria import criterion_function
from quasibayes.optimization.starts import default_start
from quasibayes.protocol.capabilities import capabilities
from quasibayes.protocol.objective import Objective, complete
from quasibayes.tables.documents import Table

Check = tuple[str, Callable[[], Any]]


def check_objective(objective: Objective, theta: Any = None) -> Table:
    """Test an objective against the protocol, and its fast paths against its plain definition.

    Parameters
    ----------
    objective : Objective
    theta : array-like, optional
        A point at which the criterion is finite; by default the pilot estimate or the start.

    Returns
    -------
    Table
        The checks that it passed.

    Raises
    ------
    AssertionError
        Lists every check that it failed.
    """
    model = complete(objective)
    if theta is None:
        pilot = model.pilot()
        theta = default_start(model, model.box) if pilot is None else pilot[0]
    theta = np.asarray(theta, dtype=float)
    nearby = 1e-2 * np.where(theta == 0, 1, np.abs(theta))
    shifts = np.random.default_rng(0).standard_normal((len(theta) + 2, len(theta)))
    thetas = model.box.clip(np.vstack([theta, theta + nearby * shifts]))

    passed, failures = [], []
    for name, check in (*_protocol_checks(objective, thetas), *_extra_checks(model, thetas)):
        try:
            with np.errstate(all="ignore"):
                problem = "" if check() else "no"
        except Exception as error:  # reported below, beside the other failures
            problem = f"{type(error).__name__}: {error}"
        passed += [] if problem else [name]
        failures += [f"- {name}: {problem}"] if problem else []
    if failures:
        raise AssertionError("\n".join([f"The objective fails near theta = {theta}:", *failures]))
    return Table(pd.DataFrame({"result": "passed"}, passed), "Conformance")


def _protocol_checks(objective: Objective, thetas: Array) -> Iterator[Check]:
    criterion = objective.criterion

    def one_by_one(points: Array) -> Array:
        return np.array([criterion(point.copy()) for point in points])

    def keeps_theta() -> bool:
        batch, single = thetas.copy(), thetas[0].copy()
        criterion(batch), criterion(single)
        return np.array_equal(batch, thetas) and np.array_equal(single, thetas[0])

    def survives_pickling() -> bool:
        copied = cloudpickle.loads(cloudpickle.dumps(objective))
        return _close(one_by_one(thetas), [copied.criterion(point.copy()) for point in thetas])

    yield (
        "one theta gives one finite number",
        lambda: np.isfinite(one_by_one(thetas[:1])).tolist() == [True],
    )
    yield (
        "a batch gives the value of each row",
        lambda: all(
            _close(criterion(thetas[:size].copy()), one_by_one(thetas[:size]))
            for size in (1, thetas.shape[1], len(thetas))
        ),
    )
    yield (
        "the same theta gives the same value",
        lambda: _close(one_by_one(thetas), one_by_one(thetas)),
    )
    yield "theta is left unchanged", keeps_theta
    yield "it can be sent to a worker", survives_pickling


def _extra_checks(model: Any, thetas: Array) -> Iterator[Check]:
    theta, offers = thetas[0], capabilities(model)
    if "losses" in offers:
        yield (
            "the criterion is the mean loss",
            lambda: _close(
                model.criterion(thetas),
                [model.scheme.mean(model.losses(point)) for point in thetas],
            ),
        )
    if "moments" not in offers:
        return

    def is_quadratic_form() -> bool:
        pairs = zip(thetas, model.mean_moments(thetas) + model.shift, strict=True)
        halves = [np.square(mean @ model.weight_root(point)).sum() / 2 for point, mean in pairs]
        return _close(model.criterion(thetas), halves)

    def paths_agree() -> bool:
        means, covariances = model.moments_and_covariances(thetas)
        errors = np.sqrt(np.diag(covariances[0]))
        return _close(means / errors, model.mean_moments(thetas) / errors, 1e-9) and _close(
            covariances[0] / np.outer(errors, errors),
            model.moment_covariance(theta) / np.outer(errors, errors),
            1e-9,
        )

    if "least squares" in offers:
        yield "the criterion is g'Wg / 2", is_quadratic_form
    yield "g and S agree across their methods", paths_agree
    if model.smooth is not False and model.jacobian(theta) is not None:
        yield "the Jacobian matches differences", lambda: _jacobian_matches(model, theta, model.box)


def _jacobian_matches(model: Any, theta: Array, box: Box) -> bool:
    basis = differences.axis_basis(criterion_function(Evaluator(model)), theta, box)[0]
    numeric = differences.jacobian(model.mean_moments, theta, basis, differences.FINE, box)
    errors = np.abs(np.asarray(model.jacobian(theta)) @ basis - numeric)
    return bool((errors <= 1e-3 * np.abs(numeric).max(axis=1, keepdims=True)).all())


def _close(left: Any, right: Any, atol: float = 1e-14) -> bool:
    same_shape = np.shape(left) == np.shape(right)
    return same_shape and np.allclose(left, right, rtol=1e-7, atol=atol, equal_nan=True)
