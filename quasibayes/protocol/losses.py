"""The base of objectives that average a loss over observations."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quasibayes.core.box import Bounds
from quasibayes.core.typing import Array
from quasibayes.inference.sampling_scheme import SamplingScheme
from quasibayes.protocol.capabilities import Offers
from quasibayes.protocol.objective import BLACK_BOX, BaseObjective, Kind
from quasibayes.protocol.records import Estimated
from quasibayes.tables.documents import Summary


class LossObjective(BaseObjective):
    """Q_N is the mean of :meth:`losses`, which subclasses write.

    Set ``kind = "likelihood"`` where the loss is minus a log density; the units of any other
    loss are calibrated away. Override :meth:`criteria` for a faster batched mean.

    Parameters
    ----------
    names : sequence of str
    scheme : SamplingScheme
        The number of rows, with their weights and dependence.
    start, bounds
        As for :class:`BaseObjective`.
    """

    offers: Offers = frozenset({"losses"})
    kind: Kind = "loss"
    cost = BLACK_BOX

    def __init__(
        self,
        names: Sequence[str],
        scheme: SamplingScheme,
        *,
        start: Any = None,
        bounds: Bounds | None = None,
    ) -> None:
        super().__init__(names, scheme.nobs, start=start, bounds=bounds)
        self.scheme = scheme

    def losses(self, theta: Array) -> Array:
        """The loss of each observation, of shape (N,)."""
        raise NotImplementedError

    def scores(self, theta: Array) -> Array | None:
        """The gradient of each loss, of shape (N, k); None leaves it to finite differences."""
        return None

    def criteria(self, thetas: Array) -> Array:
        """The mean loss for each row of ``thetas``."""
        return np.array([self.scheme.mean(self.losses(theta)) for theta in thetas])

    def describe(self, estimate: Estimated) -> Summary:
        """The variance estimator."""
        return Summary(type(self).__name__, {"Variance": str(self.scheme)})
