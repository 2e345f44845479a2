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

    At the close, a thread that is stuck in `items` is left behind after `patience` seconds.
    """

    def __init__(self, items: Generator[Item, None, None], depth: int, *, patience: float = 5) -> None:
        self._queue: deque[Item] = deque()
        self._patience = patience
        self._changed = threading.Condition()
        self._finished = self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._produce, args=(items, depth), daemon=True)
        self._thread.start()

    def _produce(self, items: Generator[Item, None, None], depth: int) -> None:
        try:
            with closing(items):
                for item in items:
                    with self._changed:
                        self._changed.wait_for(lambda: self._closed or len(self._queue) < depth)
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
        return self.next_within(None)

    def next_within(self, seconds: float | None) -> Item:
        with self._changed:
            if not self._changed.wait_for(lambda: self._queue or self._finished or self._closed, seconds):
                raise TimeoutError
            if self._queue and not self._closed:
                self._changed.notify_all()
                return self._queue.popleft()
        raise self._error if self._error and not self._closed else StopIteration

    def close(self) -> None:
        """End the iteration, for any thread that waits on it too."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(self._patience)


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
