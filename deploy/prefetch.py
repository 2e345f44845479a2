"""One stage of the pipeline on its own thread, ahead of its consumer by a bounded queue."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Generic, TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Prefetch(Generic[Item]):
    """Iterates over `items`, which a thread keeps up to `depth` ahead. Its exception arrives after its last item.

    When the queue is full the thread waits or, with `drop_oldest`, discards: a camera must not fall behind.
    """

    def __init__(self, items: Generator[Item, None, None], depth: int, *, drop_oldest: bool = False) -> None:
        self._queue: deque[Item] = deque(maxlen=depth)
        self._changed = threading.Condition()
        self._finished = self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._produce, args=(items, depth, drop_oldest), daemon=True)
        self._thread.start()

    def _produce(self, items: Generator[Item, None, None], depth: int, drop_oldest: bool) -> None:
        try:
            with closing(items):
                for item in items:
                    with self._changed:
                        self._changed.wait_for(lambda: drop_oldest or self._closed or len(self._queue) < depth)
                        if self._closed:
                            break
                        self._queue.append(item)
                        self._changed.notify_all()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._finished = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Item]:
        return self

    def __next__(self) -> Item:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._finished or self._closed)
            if self._queue and not self._closed:
                self._changed.notify_all()
                return self._queue.popleft()
        raise self._error if self._error and not self._closed else StopIteration

    def close(self) -> None:
        """End the iteration, for any thread that waits on it too. A stuck source is left behind after a while."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(timeout=5)


def in_lanes(
    work: Callable[[Item], Value], items: Iterator[Item], lanes: int
) -> Generator[tuple[Item, Future[Value]], None, None]:
    """Start `work` on each item, `lanes` at a time. An item is taken only once a lane is free, so none goes stale."""
    free = threading.Semaphore(lanes)
    with ThreadPoolExecutor(lanes) as pool:
        while free.acquire() and (item := next(items, None)) is not None:
            future = pool.submit(work, item)
            future.add_done_callback(lambda _: free.release())
            yield item, future
