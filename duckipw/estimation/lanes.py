"""Share a stream of jobs among threads, so that the result does not depend on their timing."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from threading import Event, Lock
from typing import TypeVar

Job = TypeVar("Job")
MAX_THREADS = 8
MAX_LANES = 2 * MAX_THREADS  # with lanes to spare, a thread that falls behind holds no other up


def in_lanes(lanes: int, jobs: Iterable[Job], work: Callable[[int, Job], None]) -> None:
    """Call `work` with a lane's number and a job. Jobs go to the lanes in turn, and each lane does its own in order.

    A thread fetches its job itself, so that the rows are still in its cache. The caller's is one of the threads.
    """
    dealt = zip(cycle(enumerate([Lock() for _ in range(lanes)])), jobs)
    fetching, ended = Lock(), Event()

    def run(_: int) -> None:
        try:
            while True:
                with fetching:
                    if ended.is_set() or not (turn := next(dealt, None)):
                        return
                    (lane, busy), job = turn
                    busy.acquire()
                try:
                    work(lane, job)
                finally:
                    busy.release()
        finally:
            ended.set()

    threads = min(lanes, os.cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(run, range(1, threads))
        run(0)
        list(others)  # raises their errors
