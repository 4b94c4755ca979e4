"""The places that tasks can run, and how the function reaches each of them."""

import multiprocessing
import pickle
import time
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import Executor, Future
from typing import Any

import cloudpickle
import loky

from . import remote

RECOUNT_SECONDS = 0.5
_ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")
} | {"VECLIB_MAXIMUM_THREADS": "1"}


def serialize(function: Callable[[Any], Any]) -> bytes:
    """Pickle the function, with its data, for other processes."""
    try:
        return cloudpickle.dumps(function)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"The function cannot be sent to worker processes ({error}). Open files, locks and "
            "connections inside the function, or pass a ThreadPoolExecutor as executor."
        ) from error


class Pool:
    """Any executor. Its workers cannot be addressed, so a few tasks carry the function.

    Only ``count`` tasks are out at a time: a worker that lacks the function is then the idle
    one, and receives the task that is sent again with it.
    """

    tasks_per_worker = 1

    def __init__(self, executor: Executor, count: int, payload: bytes) -> None:
        self.executor, self.count, self.payload = executor, count, payload
        self.token = uuid.uuid4().hex
        self._unserved = count

    def capacity(self) -> int:
        """Return how many tasks to have out at a time."""
        return self.count * self.tasks_per_worker

    def submit(self, items: list[Any], *, with_function: bool) -> Future[Any]:
        """Start a task, whose result is None if its worker lacks the function."""
        payload = self.payload if with_function or self._unserved > 0 else None
        self._unserved -= 1
        return self.executor.submit(remote.run, self.token, cloudpickle.dumps(items), payload)

    def unpack(self, reply: Any) -> list[Any]:
        """Return a task's results, or raise the function's exception."""
        return remote.unpack(reply)

    def cancel(self, futures: Collection[Future[Any]]) -> None:
        """Abandon unfinished tasks."""
        for future in futures:
            future.cancel()

    def close(self) -> None:
        """Release what we hold; a user's executor keeps running."""


class ThreadPool(Pool):
    """Threads, which share the function and need no pickling."""

    tasks_per_worker = 2

    def __init__(self, executor: Executor, count: int, function: Callable[[Any], Any]) -> None:
        super().__init__(executor, count, b"")
        self._function = function

    def submit(self, items: list[Any], *, with_function: bool) -> Future[Any]:
        """Start a task."""
        return self.executor.submit(self._run, items)

    def _run(self, items: list[Any]) -> list[Any] | Exception:
        try:
            return [self._function(item) for item in items]
        except Exception as error:  # raised in the order of the items, as from any other pool
            return error

    def unpack(self, reply: Any) -> list[Any]:
        """Return a task's results, or raise the function's exception."""
        if isinstance(reply, Exception):
            raise reply
        return reply


class DaskPool(Pool):
    """A Dask cluster, whose workers are handed the function directly."""

    tasks_per_worker = 2

    def __init__(self, executor: Executor, count: int, payload: bytes, client: Any) -> None:
        super().__init__(executor, count, payload)
        self._client, self._unserved = client, 0
        self._threads: dict[str, int] = {}
        self._next_count = 0.0

    def capacity(self) -> int:
        """Return how many tasks to have out, after handing the function to any new workers."""
        if time.monotonic() >= self._next_count:
            threads = self._client.nthreads()
            if new := list(threads.keys() - self._threads.keys()):
                self._client.run(
                    remote.install, self.token, self.payload, workers=new, on_error="ignore"
                )
            self._threads, self.count = threads, max(1, sum(threads.values()))
            self._next_count = time.monotonic() + RECOUNT_SECONDS
        return super().capacity()

    def close(self) -> None:
        """Free the function on every worker."""
        if self._client.status == "running":
            self._client.run(remote.forget, self.token, on_error="ignore")


class LocalPool(Pool):
    """Processes of our own, which start with the function and with one BLAS thread each."""

    tasks_per_worker = 2
    executor: loky.ProcessPoolExecutor

    def __init__(self, count: int, payload: bytes) -> None:
        self.count, self.payload = count, payload
        self.token, self._unserved = uuid.uuid4().hex, 0
        self._parent_pipe: tuple[Any, Any] = multiprocessing.Pipe(duplex=False)
        self.executor = self._new_executor()

    def _new_executor(self) -> loky.ProcessPoolExecutor:
        return loky.ProcessPoolExecutor(  # its processes start with the first task
            self.count,
            initializer=remote.start_local_worker,
            initargs=(self.token, self.payload, self._parent_pipe[0]),
            env=_ONE_THREAD,
        )

    def cancel(self, futures: Collection[Future[Any]]) -> None:
        """Stop running tasks too, by ending their processes."""
        if not all(future.done() for future in futures):
            self.executor.shutdown(kill_workers=True)
            self.executor = self._new_executor()

    def close(self) -> None:
        """End the processes."""
        self.executor.shutdown(kill_workers=True)
        for end in self._parent_pipe:
            end.close()
