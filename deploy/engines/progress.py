"""A progress bar for a build, which is also the only way to stop one."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from deploy.interrupts import on_interrupt


@contextmanager
def build_progress(api: Any) -> Iterator[Any]:
    """A monitor for the builder's configuration. The bar counts the longest phase that is under way."""
    phases: dict[str, tuple[int, int]] = {}  # steps in all, and done
    lock, interrupted = threading.Lock(), threading.Event()

    class Monitor(api.IProgressMonitor):
        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            with lock:
                phases[phase] = steps, 0

        def phase_finish(self, phase: str) -> None:
            with lock:
                phases.pop(phase, None)

        def step_complete(self, phase: str, step: int) -> bool:
            with lock:
                if phase in phases:
                    phases[phase] = phases[phase][0], step + 1
                    bar.desc = max(phases, key=phases.__getitem__)
                    bar.total, bar.n = phases[bar.desc]
                    bar.refresh()
            return not interrupted.is_set()

    layout = "{desc}: {n_fmt}/{total_fmt} [{elapsed}]"
    with tqdm(desc="building", bar_format=layout, disable=None, leave=False) as bar, on_interrupt(interrupted.set):
        yield Monitor()
    if interrupted.is_set():
        raise KeyboardInterrupt
