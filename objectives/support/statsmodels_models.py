"""Per-observation log densities of statsmodels' models."""

import warnings
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.special import gammaln, log_ndtr

from quasibayes.core.typing import Array
from quasibayes.inputs import as_matrix, as_vector, check_full_rank


@dataclass(frozen=True, eq=False)
class StatsmodelsLikelihood:
    """What :class:`~objectives.Likelihood` needs of a statsmodels model."""

    model: Any
    log_densities: Callable[[Array, Any], Array]
    batched: bool
    start: dict[str, float]
    pilot: tuple[Array, Array] | None = None
    facts: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The model's class name."""
        return type(self.model).__name__

    def predict(self, theta: Array, data: Any) -> Any:
        """The model's own prediction, through its formula if it has one."""
        from statsmodels.base.model import Results

        return Results(self.model, theta).predict(data)


def translate(model: Any) -> StatsmodelsLikelihood:
    """Read a Logit, Probit, Poisson, GLM or GenericLikelihoodModel."""
    from statsmodels.base.model import GenericLikelihoodModel
    from statsmodels.discrete.discrete_model import Logit, Poisson, Probit
    from statsmodels.genmod.generalized_linear_model import GLM

    if isinstance(model, GenericLikelihoodModel):
        return _generic(model)
    if type(model) not in (Logit, Probit, Poisson, GLM):
        raise TypeError(
            f"from_statsmodels got a {type(model).__name__}. Pass a Logit, Probit, Poisson, GLM or "
            "GenericLikelihoodModel, not its fit; for others, give Likelihood its loglikeobs."
        )
    names, y = list(model.exog_names), as_vector(model.endog, str(model.endog_names))
    x, _ = as_matrix(model.exog, "exog")
    check_full_rank(x, names, "regressors")
    offset = sum(
        term for name in ("offset", "exposure") if (term := getattr(model, name, None)) is not None
    )
    fitted, facts = _quiet_fit(model), {"Outcome": str(model.endog_names)}
    density: Callable[[Array], Array]
    if type(model) is GLM:
        if np.any(model.freq_weights != 1):
            raise ValueError("freq_weights are not supported; repeat each row that many times.")
        dispersion = 1.0 if fitted is None else float(fitted.scale)
        density = partial(_glm, model.family, y, model.var_weights, dispersion)
        facts |= {"Family": type(model.family).__name__, "Dispersion": f"{dispersion:.6g} (fixed)"}
    elif type(model) is Poisson:
        density = partial(_poisson, y, gammaln(y + 1))
    else:
        density = partial(_logit if type(model) is Logit else _probit, y)
    start, pilot = np.zeros(len(names)), None
    if fitted is not None:
        start = np.asarray(fitted.params)
        pilot = start, np.asarray(fitted.cov_params())
    log_densities = partial(_of_index, density, np.ascontiguousarray(x.T), offset)
    return StatsmodelsLikelihood(
        model, log_densities, True, dict(zip(names, start, strict=True)), pilot, facts
    )


def _quiet_fit(model: Any) -> Any:
    """The statsmodels fit, or None if it fails; the engine then searches, and names the cause."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            fitted = copy(model).fit(disp=0)
            np.linalg.cholesky(fitted.cov_params())
        except np.linalg.LinAlgError:
            return None
    return fitted if fitted.converged else None


def _generic(model: Any) -> StatsmodelsLikelihood:
    names, start = list(model.exog_names or []), getattr(model, "start_params", None)
    if start is None:
        # Many subclasses choose their start, and name extra parameters, only inside fit().
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            start = model.fit(disp=0, maxiter=200).params
        names = list(model.exog_names or [])
    names += [f"par{j}" for j in range(len(start) - len(names))]
    values = dict(zip(names, np.asarray(start), strict=False))
    return StatsmodelsLikelihood(model, partial(_own_density, model), False, values)


def _own_density(model: Any, theta: Array, _: None) -> Array:
    return model.loglikeobs(theta)


def _of_index(
    density: Callable[[Array], Array], x_transposed: Array, offset: Any, thetas: Array, _: None
) -> Array:
    return density(thetas @ x_transposed + offset)


def _logit(y: Array, index: Array) -> Array:
    # np.logaddexp is several times slower.
    return y * index - np.maximum(index, 0) - np.log1p(np.exp(-np.abs(index)))


def _probit(y: Array, index: Array) -> Array:
    if np.array_equal(y, y * y):
        return log_ndtr((2 * y - 1) * index)
    return y * log_ndtr(index) + (1 - y) * log_ndtr(-index)


def _poisson(y: Array, log_factorials: Array, index: Array) -> Array:
    return y * index - np.exp(index) - log_factorials


def _glm(family: Any, y: Array, var_weights: Array, dispersion: float, index: Array) -> Array:
    return np.array(
        [family.loglike_obs(y, family.fitted(row), var_weights, dispersion) for row in index]
    )
