"""The one path from the engine to an objective: counted, shared among workers, checkpointed."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from quasibayes.core.progress import Progress
from quasibayes.core.typing import Array
from quasibayes.protocol.objective import BLACK_BOX, BaseObjective, CriterionError

if TYPE_CHECKING:
    from quasibayes.execution.checkpoint import Journal
    from quasibayes.execution.workers import Workers

_TASK_SECONDS = 0.1  # long enough to hide a task's overhead, short enough to lose little
_REMEMBERED_CALLS = 8
_REMEMBERED_ROWS = 2  # for each parameter


def run_task(objective: Any, task: tuple[str, Array, bool]) -> Array:
    """Call one of the objective's batched methods; if speculative, an exception gives NaN."""
    method, thetas, speculative = task
    try:
        with np.errstate(all="ignore"):
            return getattr(objective, method)(thetas)
    except CriterionError:
        if not speculative:
            raise
    if len(thetas) > 1:
        return np.concatenate([run_task(objective, (method, row[None], True)) for row in thetas])
    return np.full(1 if method == "criterion" else (1, len(objective.moment_names)), np.nan)


class Evaluator:
    """Calls an objective's batched methods for the engine.

    Parameters
    ----------
    objective : BaseObjective
    workers : Workers, optional
        Workers that apply :func:`run_task` to this objective.
    journal : Journal, optional
        Holds the values of an earlier run of this fit, and takes new ones.
    progress : Progress, optional

    Attributes
    ----------
    count : int
        Number of parameter values evaluated so far.
    """

    def __init__(
        self,
        objective: BaseObjective,
        workers: "Workers | None" = None,
        journal: "Journal | None" = None,
        progress: Progress | None = None,
    ) -> None:
        self.objective, self.workers, self.journal = objective, workers, journal
        self.progress = progress or Progress(enabled=False)
        self.count = 0
        self._seconds_each = _TASK_SECONDS
        self._speculative = False
        self._recent: dict[tuple[str, bytes, bool], Array] = {}
        self._split = objective.cost >= BLACK_BOX or workers is not None or journal is not None

    def __call__(self, method: str, thetas: Array) -> Array:
        """The objective's ``method`` for each row of ``thetas``."""
        if len(thetas) > _REMEMBERED_ROWS * thetas.shape[1]:
            return self._evaluate(method, thetas)
        key = method, thetas.tobytes(), self._speculative
        if key not in self._recent:  # a search returns to its last points and differences
            if len(self._recent) == _REMEMBERED_CALLS:
                del self._recent[next(iter(self._recent))]
            self._recent[key] = self._evaluate(method, thetas)
        return self._recent[key].copy()

    def _evaluate(self, method: str, thetas: Array) -> Array:
        self.count += len(thetas)
        parts = []
        if self.journal is not None:
            parts = self.journal.replay(method, thetas, partial(self._inline, method))
        done = sum(map(len, parts))
        self.progress.advance(done)
        for chunk, values in self._compute(method, thetas[done:]):
            parts.append(values)
            if self.journal is not None:
                self.journal.record(method, chunk, values)
            self.progress.advance(len(chunk))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @contextmanager
    def speculating(self, enabled: bool = True) -> Iterator[None]:
        """Treat exceptions as NaN, at far points that the user never asked us to visit."""
        self._speculative = enabled
        try:
            yield
        finally:
            self._speculative = False

    def _inline(self, method: str, thetas: Array) -> Array:
        return run_task(self.objective, (method, thetas, self._speculative))

    def _compute(self, method: str, thetas: Array) -> Iterator[tuple[Array, Array]]:
        if not len(thetas):
            return
        count = 1 if self.workers is None else self.workers.count
        pieces = 1
        if self._split:
            rounds = math.ceil(len(thetas) * self._seconds_each / _TASK_SECONDS / count)
            pieces = min(len(thetas), max(rounds, 1) * count)
        if self.journal is not None and self.workers is None and self.objective.cost >= BLACK_BOX:
            pieces = len(thetas)  # so that an interruption loses no finished call
        chunks = np.array_split(thetas, pieces) if pieces > 1 else [thetas]
        started = time.perf_counter()
        if self.workers is None or len(thetas) == 1:
            results: Iterator[Array] = (self._inline(method, chunk) for chunk in chunks)
        else:
            results = self.workers.imap([(method, chunk, self._speculative) for chunk in chunks])
        yield from zip(chunks, results, strict=True)
        self._seconds_each = (time.perf_counter() - started) * min(count, pieces) / len(thetas)
