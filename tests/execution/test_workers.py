import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

from quasibayes.execution import remote
from quasibayes.execution.workers import Workers

ITEMS = range(40)
SQUARES = [item**2 for item in ITEMS]


def process_pool(kind=ProcessPoolExecutor):
    return kind(2, mp_context=multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture(params=["n_jobs", "processes", "dask", "dask executor"])
def options(request):
    if request.param == "n_jobs":
        yield {"n_jobs": 2}
    elif request.param == "processes":
        with process_pool() as pool:
            yield {"executor": pool}
    else:
        client = request.getfixturevalue("client")
        yield {"executor": client if request.param == "dask" else client.get_executor()}


def logged_square(log):
    """A function from a notebook, which logs each process that unpickles it."""

    def arrive():
        with open(log, "a") as file:
            print(os.getpid(), file=file)
        return lambda item: item**2

    class Square:
        def __reduce__(self):
            return arrive, ()

    return Square()


def test_results_are_ordered_and_the_function_is_unpickled_once_a_worker(options, tmp_path):
    with Workers(logged_square(tmp_path / "log"), **options) as workers:
        assert workers.count == 2
        assert workers.map([]) == []
        for size in 1, 2, 40, 7:
            assert workers.map(iter(ITEMS[:size])) == SQUARES[:size]
        assert list(workers.imap(ITEMS[:9])) == SQUARES[:9]
    processes = (tmp_path / "log").read_text().split()
    assert 1 <= len(processes) == len(set(processes)) <= 2
    assert str(os.getpid()) not in processes
    if "executor" in options:
        assert options["executor"].submit(abs, -1).result() == 1


def test_the_function_does_not_ride_with_every_task():
    carried = []

    class Counting(ProcessPoolExecutor):
        def submit(self, function, token, items, payload):
            carried.append(payload is not None)
            return super().submit(function, token, items, payload)

    with process_pool(Counting) as pool, Workers(lambda i: i**2, executor=pool) as workers:
        assert list(workers.imap(range(400)))[:40] == SQUARES
    assert sum(carried) < 20


def test_the_first_exception_keeps_its_type_and_notes(options):
    class SolverError(Exception):
        def __init__(self, item, reason):
            super().__init__(f"{reason} at {item}")
            self.item, self.lock = item, threading.Lock()

    def solve(item):
        if item >= 5:
            error = SolverError(item, "diverged") if item < 40 else KeyError(item)
            error.add_note(f"theta = {item}")
            raise error
        return item

    with Workers(solve, **options) as workers:
        with pytest.raises(SolverError, match="diverged at 5") as caught:
            workers.map(ITEMS)
        assert (caught.value.item, caught.value.__notes__) == (5, ["theta = 5"])
        assert "in solve" in str(caught.value.__cause__)
        with pytest.raises(KeyError, match="theta = 50"):
            workers.map([50])
        assert workers.map([1, 2]) == [1, 2]


@pytest.mark.parametrize("options", ["n_jobs", "processes", "dask"], indirect=True)
def test_a_killed_worker_does_not_end_the_map(options, tmp_path):
    def die_once(item):
        if item == 17 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return item**2

    with Workers(die_once, **options) as workers:
        assert workers.map(ITEMS) == SQUARES
        assert workers.map(ITEMS) == SQUARES
    assert (tmp_path / "died").exists()


def test_work_that_always_kills_its_worker_is_given_up():
    with (
        Workers(lambda item: os._exit(1), n_jobs=2) as workers,
        pytest.raises(RuntimeError, match="died 4 times"),
    ):
        workers.map([1])


def test_inline_and_threads_pickle_nothing():
    lock = threading.Lock()
    with ThreadPoolExecutor(3) as pool:
        for options, count in ({}, 1), ({"executor": pool}, 3):
            with Workers(lambda item: (lock, 1 / item), **options) as workers:
                assert (workers.count, workers.map([1, 2])) == (count, [(lock, 1), (lock, 0.5)])
                with pytest.raises(ZeroDivisionError):
                    workers.map([1, 0])
    with Workers(lambda item: lock, n_jobs=2) as workers, pytest.raises(TypeError, match="sent"):
        workers.map([1])


def test_local_workers_have_one_blas_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    with Workers(lambda name: os.environ[name], n_jobs=2) as workers:
        assert workers.map(["OPENBLAS_NUM_THREADS"]) == ["1"]


@pytest.mark.parametrize("interrupt", [True, False])
def test_workers_end_with_an_interrupted_or_killed_parent(interrupt):
    if interrupt and sys.platform == "win32":
        pytest.skip("Windows cannot send Ctrl-C to one process")
    script = """
import signal, time
from quasibayes.execution.workers import Workers
signal.signal(signal.SIGINT, signal.default_int_handler)
with Workers(lambda item: (print(flush=True), time.sleep(600)), n_jobs=2) as workers:
    workers.map(range(50))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as parent:
        parent.stdout.readline()
        parent.send_signal(signal.SIGINT) if interrupt else parent.kill()
        parent.communicate(timeout=60)  # returns once no worker holds the pipes
    if sys.platform != "win32":
        assert parent.returncode == -(signal.SIGINT if interrupt else signal.SIGKILL)


@pytest.fixture
def one_worker():
    cluster = LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        yield client


def test_dask_workers_that_join_late_are_used(one_worker, tmp_path):
    def meet(item):
        """Wait until three processes are at work together."""
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 40
        while len(os.listdir(tmp_path)) < 3 and time.monotonic() < deadline:
            time.sleep(0.05)
        return len(os.listdir(tmp_path))

    with Workers(meet, executor=one_worker) as workers:
        assert workers.count == 1
        threading.Timer(1, one_worker.cluster.scale, [3]).start()
        assert list(workers.imap(range(6))) == [3] * 6
        assert workers.count == 3


@pytest.mark.parametrize("event", ["restart", "close"])
def test_a_dask_client_that_stops_gives_a_message(one_worker, event):
    with Workers(time.sleep, executor=one_worker) as workers:
        results = workers.imap([0, 2, 2, 2])
        next(results)
        getattr(one_worker, event)()
        with pytest.raises(RuntimeError, match="restarted or closed"):
            list(results)
        if event == "restart":
            assert workers.map([0, 0]) == [None, None]


def test_an_abandoned_map_starts_nothing_more():
    started = []
    with ThreadPoolExecutor(1) as pool:
        workers = Workers(lambda item: (started.append(item), time.sleep(0.001)), executor=pool)
        results = workers.imap(range(1000))
        next(results)
        results.close()
    assert len(started) <= 4


def test_workers_keep_few_functions(client):
    with Workers(abs, executor=client) as workers:
        workers.map([1])
    assert not any(client.run(lambda: len(remote._functions)).values())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for _ in range(10):
            kept = Workers(lambda _: len(remote._functions), executor=pool).map([0])
    assert kept == [remote.CACHED_FUNCTIONS]


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ({"n_jobs": 0}, ValueError),
        ({"n_jobs": -2}, ValueError),
        ({"n_jobs": 1.5}, TypeError),
        ({"n_jobs": True}, TypeError),
        ({"executor": "dask"}, TypeError),
        ({"executor": ThreadPoolExecutor}, TypeError),
        ({"n_jobs": 2, "executor": ThreadPoolExecutor(1)}, ValueError),
    ],
)
def test_bad_options_are_named(bad, error):
    with pytest.raises(error, match=next(iter(bad))):
        Workers(abs, **bad)
