import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from opgauge import pool
from opgauge.package import Package
from opgauge.pool import Ended, Pool, run_in_pool
from tests.support.helpers import tiny_package
from tests.support.killing import survivors

both_ways = pytest.mark.parametrize("fork", [True, False], ids=["fork", "spawn"])


def square(number, send):
    send(os.getpid())
    if number == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if number == 3:
        raise KeyError("three")
    return number * number


def hang(task, send):
    send(os.getpid())
    time.sleep(600)


def is_a_fork(task, send):
    return sys.path[0] == "a mark"  # a spawned worker has its own search path first


def not_picklable(task, send):
    return lambda: None


@both_ways
@pytest.mark.parametrize(
    ("size", "reuse", "processes"), [(1, True, {3}), (3, True, {3, 4, 5}), (2, False, {6})]
)
def test_a_crash_or_an_exception_costs_one_task(fork, size, reuse, processes):
    events = list(run_in_pool(square, range(6), size, fork=fork, reuse=reuse))
    assert sorted(event for event in events if isinstance(event, Ended)) == [
        Ended(0, 0),
        Ended(1, trouble="its process was killed by SIGKILL (out of memory?)"),
        Ended(2, 4),
        Ended(3, trouble="KeyError: 'three'"),
        Ended(4, 16),
        Ended(5, 25),
    ]
    pids = {event for event in events if not isinstance(event, Ended)}
    assert len(pids) in processes
    assert not any(map(psutil.pid_exists, pids))


@both_ways
def test_without_reuse_a_process_is_gone_before_the_next_starts(fork):
    pids = []
    for event in run_in_pool(square, [0, 2, 4], 1, fork=fork, reuse=False):
        if not isinstance(event, Ended):
            assert not any(map(psutil.pid_exists, pids))
            pids.append(event)
    assert len(pids) == 3


@both_ways
def test_closing_kills_a_busy_worker(fork):
    with closing(Pool(hang, 1, fork=fork)) as workers:
        workers.submit(None)
        events = workers.events(1)
        pid = next(events)
        workers.interrupt()
        assert list(events) == []
    assert not psutil.pid_exists(pid)


@both_ways
def test_what_cannot_be_sent_either_way_costs_one_task(fork):
    events = list(run_in_pool(not_picklable, [0, lambda: None], 1, fork=fork))
    assert ["pickle" in ended.trouble for ended in events] == [True, True]


def test_a_spawned_worker_dies_with_its_parent():
    script = (
        "from opgauge.pool import run_in_pool; from tests.test_pool import hang\n"
        "for pid in run_in_pool(hang, [0], 1): print(pid, flush=True)"
    )
    root = Path(__file__).parents[1]
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=root, stdout=subprocess.PIPE
    ) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert survivors([worker]) == []


@pytest.mark.parametrize("can_fork", [True, False])
def test_workers_are_spawned_where_there_is_no_fork(monkeypatch, can_fork):
    monkeypatch.setattr(pool, "CAN_FORK", can_fork)
    monkeypatch.syspath_prepend("a mark")
    [ended] = run_in_pool(is_a_fork, [None], 1, fork=True)
    assert ended == Ended(0, can_fork)


def test_a_method_can_be_sent_to_a_spawned_worker(tmp_path):
    method = Package(tiny_package(tmp_path / "a.ptn")).method("forward")
    copy = pickle.loads(pickle.dumps(method))
    assert copy == method
    assert np.array_equal(copy.constant("w"), method.constant("w"))
