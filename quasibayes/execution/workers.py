"""The ordered map over a pool, which survives the loss of a worker."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Future,
    ThreadPoolExecutor,
    wait,
)
from numbers import Integral
from typing import Any, Self

import loky

from .pools import RECOUNT_SECONDS, DaskPool, LocalPool, Pool, ThreadPool, serialize

MAX_RERUNS = 3


class Workers:
    """A context manager that applies one function to many small items, in order.

    The function, with the data that it holds, travels once to each worker. Tasks of a lost worker
    are rerun, an exception from the function keeps its type and notes, and Ctrl-C cancels what is
    pending.

    Parameters
    ----------
    function : callable
        Takes one item. Lambdas and functions defined in a notebook work.
    n_jobs : int
        The number of local processes, or -1 for one on each core. With 1, the function runs in
        this process and nothing is pickled.
    executor : dask.distributed.Client or concurrent.futures.Executor, optional
        Where to run instead. It is left running. If a lost worker breaks it, the work carries on
        in local processes.
    """

    def __init__(
        self, function: Callable[[Any], Any], *, n_jobs: int = 1, executor: Any = None
    ) -> None:
        _check_options(n_jobs, executor)
        self._function, self._executor = function, executor
        self._pool: Pool | None = None
        self._n_jobs = loky.cpu_count() if n_jobs == -1 else int(n_jobs)

    @property
    def count(self) -> int:
        """The number of workers now; a Dask cluster may grow or shrink."""
        return self._n_jobs if self._executor is None else _count_workers(self._executor)

    def map(self, items: Iterable[Any]) -> list[Any]:
        """Return the function's value for each item."""
        return list(self._apply(items, batched=True))

    def imap(self, items: Iterable[Any]) -> Iterator[Any]:
        """Yield the function's value for each item, as soon as it and those before it are done."""
        return self._apply(items, batched=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.close()

    def __repr__(self) -> str:
        where = "" if self._executor is None else f", executor={type(self._executor).__name__}"
        return f"Workers(count={self.count}{where})"

    def _apply(self, items: Iterable[Any], *, batched: bool) -> Iterator[Any]:
        if self._executor is None and self.count == 1:
            return (self._function(item) for item in items)
        batched = batched and not isinstance(self._executor, ThreadPoolExecutor)
        return self._run(_batches(list(items), self.count) if batched else [[i] for i in items])

    def _run(self, tasks: list[list[Any]]) -> Iterator[Any]:
        done = 0
        replies: dict[int, Any] = {}
        losses: Counter[int] = Counter()
        while done < len(tasks):
            pool = self._pool = self._pool or self._open()
            schedule = _Schedule(pool, tasks, done, replies)
            try:
                while done < len(tasks) and schedule.wait_for(done):
                    yield from pool.unpack(replies.pop(done))
                    done += 1
            finally:
                pool.cancel(schedule.running)
            if schedule.broken is not None:
                pool.close()
                self._pool = LocalPool(
                    self._local_count(), pool.payload or serialize(self._function)
                )
                losses[done] += 1
                if losses[done] > MAX_RERUNS:
                    raise RuntimeError(
                        f"A worker process died {losses[done]} times on the same work. The "
                        "function may crash or run out of memory; try it with n_jobs=1."
                    ) from schedule.broken

    def _local_count(self) -> int:
        return self.count if self._executor is None else min(self.count, loky.cpu_count())

    def _open(self) -> Pool:
        executor = self._executor
        if isinstance(executor, ThreadPoolExecutor):
            return ThreadPool(executor, self.count, self._function)
        payload = serialize(self._function)
        if executor is None:
            return LocalPool(self.count, payload)
        if (client := _dask_client(executor)) is None:
            return Pool(executor, self.count, payload)
        executor = client.get_executor(pure=False) if executor is client else executor
        return DaskPool(executor, self.count, payload, client)


class _Schedule:
    """Keeps one pool supplied with the tasks that have no reply yet, until it breaks."""

    def __init__(
        self, pool: Pool, tasks: list[list[Any]], first: int, replies: dict[int, Any]
    ) -> None:
        self._pool, self._tasks, self._replies = pool, tasks, replies
        self._waiting = [(n, False) for n in range(first, len(tasks)) if n not in replies]
        self.running: dict[Future[Any], int] = {}
        self.broken: BrokenExecutor | None = None

    def wait_for(self, number: int) -> bool:
        """Work until that task has its reply; return False if the pool broke first."""
        try:
            while number not in self._replies:
                self._fill()
                self._collect()
            self._fill()
        except BrokenExecutor as error:
            self.broken = error
        except CancelledError as error:
            raise RuntimeError(
                "The executor cancelled unfinished tasks, as it does when it is restarted or "
                "closed. Run again once it is up; with checkpoint=, finished work is kept."
            ) from error
        return self.broken is None

    def _fill(self) -> None:
        capacity = self._pool.capacity()
        while self._waiting and len(self.running) < capacity:
            number, missed = heapq.heappop(self._waiting)
            self.running[self._pool.submit(self._tasks[number], with_function=missed)] = number

    def _collect(self) -> None:
        for future in wait(self.running, RECOUNT_SECONDS, FIRST_COMPLETED).done:
            number = self.running.pop(future)
            if (reply := future.result()) is None:
                heapq.heappush(self._waiting, (number, True))
            else:
                self._replies[number] = reply


def _batches(items: list[Any], workers: int) -> list[list[Any]]:
    """Split into ever smaller batches: few messages, and the workers finish together."""
    edges = [0]
    while edges[-1] < len(items):
        edges.append(edges[-1] + math.ceil((len(items) - edges[-1]) / (2 * workers)))
    return [items[start:stop] for start, stop in itertools.pairwise(edges)]


def _dask_client(executor: Any) -> Any:
    client = getattr(executor, "_client", executor)  # behind Client.get_executor()
    return client if hasattr(client, "get_executor") else None


def _count_workers(executor: Any) -> int:
    if (client := _dask_client(executor)) is not None:
        return max(1, sum(client.nthreads().values()))
    return getattr(executor, "_max_workers", None) or loky.cpu_count()


def _check_options(n_jobs: Any, executor: Any) -> None:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral):
        raise TypeError(f"n_jobs must be a whole number, not {n_jobs!r}.")
    if n_jobs < 1 and n_jobs != -1:
        raise ValueError(f"n_jobs must be at least 1, or -1 for every core, not {n_jobs}.")
    if executor is not None and n_jobs != 1:
        raise ValueError(f"Give n_jobs={n_jobs} or executor, not both; an executor sets the count.")
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise TypeError(
            f"executor must be a Dask Client or a concurrent.futures executor, not {executor!r}."
        )
