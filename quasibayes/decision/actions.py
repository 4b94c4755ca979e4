"""Posterior expected loss and the action that minimises it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from quasibayes.decision.checks import check_defined
from quasibayes.decision.losses import LossLike, as_loss
from quasibayes.decision.reading import read_marginals
from quasibayes.decision.search import best_of


def bayes_action(
    posterior: Any, loss: LossLike = "quadratic", *, actions: ArrayLike | None = None
) -> Any:
    """The action with the least posterior expected loss, for each parameter on its own.

    Parameters
    ----------
    posterior : distribution, draws or result
        A ``scipy.stats`` distribution or random variable; a prior, fitted prior or posterior from
        `quasibayes.empirical`; draws, with a column for each parameter; a value-added result; or
        anything with a ``draws`` attribute.
    loss : str, Loss or callable
        ``"quadratic"``, ``"absolute"``, a `Loss`, or a function ``loss(action, theta)``.
    actions : array_like, optional
        The only actions allowed. By default an action is any real number, or yes or no under a
        threshold loss.

    Returns
    -------
    float, bool, ndarray or Series
        One action for each parameter, labelled if the draws are.
    """
    marginals, label = read_marginals(posterior)
    loss = as_loss(loss)
    if actions is None:
        return label(loss.best_action(marginals))
    allowed = np.ravel(actions)
    if not allowed.size:
        raise ValueError("actions is empty. List at least one action, or leave it out.")
    return label(allowed[best_of(loss.expected, marginals, np.tile(allowed, (len(marginals), 1)))])


def expected_loss(posterior: Any, action: ArrayLike, loss: LossLike = "quadratic") -> Any:
    """Posterior expected loss of ``action``: one number, or one for each parameter.

    ``posterior`` and ``loss`` are as in `bayes_action`. A Series of actions is matched to
    labelled draws by name.
    """
    marginals, label = read_marginals(posterior)
    units = np.arange(len(marginals))
    labelled = label(units)
    if isinstance(action, pd.Series) and isinstance(labelled, pd.Series):
        action = action.align(labelled, join="right")[0]
    actions = np.asarray(action, dtype=float).ravel()
    if actions.size not in (1, units.size) or not np.isfinite(actions).all():
        raise ValueError(
            f"action is {actions}. Give one finite number, or one for each of the posterior's "
            f"{units.size} parameters."
        )
    losses = as_loss(loss).expected(np.broadcast_to(actions, units.size), marginals, units)
    return label(check_defined(losses, "The expected loss"))
