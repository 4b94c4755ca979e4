"""What runs in a worker process: a small cache of functions, and the tasks that call them."""

import contextlib
import os
import pickle
import signal
import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

CACHED_FUNCTIONS = 4
# State of the worker process: a token's function, still pickled until its first task.
_functions: OrderedDict[str, bytes | Callable[[Any], Any]] = OrderedDict()
_lock = threading.RLock()


class WorkerError(Exception):
    """The traceback from a worker, shown as the cause of the exception raised there."""


def install(token: str, payload: bytes) -> None:
    """Keep a pickled function, in place of the one that has gone unused for longest."""
    with _lock:
        _functions.setdefault(token, payload)
        while len(_functions) > CACHED_FUNCTIONS:
            _functions.popitem(last=False)


def forget(token: str) -> None:
    """Free a function and its data."""
    with _lock:
        _functions.pop(token, None)


def start_local_worker(token: str, payload: bytes, parent: Connection) -> None:
    """Set up a process of our own pool, which leaves Ctrl-C to its parent and ends with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()
    install(token, payload)


def run(token: str, items: bytes, payload: bytes | None) -> bytes | None:
    """Return the pickled results or exception, or None if this worker lacks the function."""
    try:
        function = _find(token, payload)
        if function is None:
            return None
        return cloudpickle.dumps(([function(item) for item in pickle.loads(items)], None))
    except Exception as error:
        return cloudpickle.dumps((traceback.format_exc(), _pack(error)))


def unpack(reply: bytes) -> list[Any]:
    """Return the results in a reply from `run`, or raise its exception."""
    content, error = pickle.loads(reply)
    if error is not None:
        raise pickle.loads(error) from WorkerError(f"\n{content}")
    return content


def _find(token: str, payload: bytes | None) -> Callable[[Any], Any] | None:
    with _lock:
        if payload is not None:
            install(token, payload)
        if token not in _functions:
            return None
        _functions.move_to_end(token)
        entry = _functions[token]
        function = pickle.loads(entry) if isinstance(entry, bytes) else entry
        _functions[token] = function
        return function


def _pack(error: Exception) -> bytes:
    """Pickle an exception; one that does not survive that keeps its type, message and notes."""
    try:
        packed = cloudpickle.dumps(error)
        if str(pickle.loads(packed)) == str(error):
            return packed
    except Exception:  # it holds something unpicklable, or its __init__ takes other arguments
        pass
    return cloudpickle.dumps(_Rebuilt(error))


class _Rebuilt:
    def __init__(self, error: Exception) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        state = {name: value for name, value in vars(error).items() if _pickles(value)}
        args = error.args if _pickles(error.args) else (str(error),)
        return _without_init, (type(error), args), state


def _without_init(kind: type[Exception], args: tuple[Any, ...]) -> Exception:
    error = kind.__new__(kind)
    error.args = args
    return error


def _pickles(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _exit_after(parent: Connection) -> None:
    with contextlib.suppress(EOFError, OSError):
        parent.recv_bytes()  # nothing is ever sent: the pipe closes when the parent ends
    os._exit(1)
