"""The CPU cores that there are to work with."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


def count_cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_every_core(work: Callable[[Item], Value], items: Iterable[Item]) -> Generator[Value, None, None]:
    """`map` on a thread for each core. It stays only a few items ahead, so memory does not grow with their number."""
    cores = count_cores()
    started: deque[Future[Value]] = deque()
    pool = ThreadPoolExecutor(cores)
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > 4 * cores:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
