"""Share a stream of jobs among threads, so that the result does not depend on their timing."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import cycle
from threading import Lock
from typing import TypeVar

Job = TypeVar("Job")
MAX_THREADS = 8
MAX_WORKERS = 2 * MAX_THREADS  # with workers to spare, a thread that falls behind holds no other up
WORKER_CELLS = 10_000_000  # in all workers' Hessians
REPORT_SECONDS = 0.1


def in_workers(workers: int, jobs: Iterable[Job], work: Callable[[int, Job], None], report: Callable[[], None]) -> None:
    """Call `work` with a worker's number and a job. Workers get jobs in turn, and each does its own in order.

    A thread fetches its job itself, so that the rows are still in its cache. The caller's thread only reports, so
    an interrupt finds it holding no lock.
    """
    dealt = zip(cycle(enumerate([Lock() for _ in range(workers)])), jobs)
    fetching, ended = Lock(), False

    def run() -> None:
        nonlocal ended
        try:
            while True:
                with fetching:
                    if ended or not (turn := next(dealt, None)):
                        return
                    (worker, busy), job = turn
                    busy.acquire()
                try:
                    work(worker, job)
                finally:
                    busy.release()
        finally:
            ended = True

    threads = min(workers, os.cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        try:
            report()
            running = [pool.submit(run) for _ in range(threads)]
            while wait(running, REPORT_SECONDS).not_done:
                report()
        finally:
            ended = True
    for thread in running:
        thread.result()  # raises its error
    report()
