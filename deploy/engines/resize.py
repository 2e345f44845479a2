"""Getting a frame into the network's input on the GPU: resized there or on the CPU, whichever is quicker."""

import logging
import statistics
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from deploy.engines.cuda import Buffer, Device, Stream, compile_kernel
from deploy.errors import BackendError
from deploy.preprocess import count_halvings, preprocess

log = logging.getLogger("camoseg")
KERNEL = Path(__file__).with_suffix(".cu")
MAX_SIDE = 4096  # bounds the pinned memory that a lane takes for a whole frame
TRIALS = 5

Way = Callable[[np.ndarray, Stream, Buffer], None]


class Resizer:
    """When two frames in a row have one size, as in a video, both ways are timed once for that size."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._frames: dict[Stream, Buffer] = {}
        self._gpu_wins: dict[tuple[int, ...], bool] = {}
        self._last_shape: tuple[int, ...] = ()
        self._lock = threading.Lock()

    def __call__(self, image: np.ndarray, stream: Stream, pixels: Buffer) -> None:
        """Put on `stream` the work that fills `pixels` on the device."""
        with self._lock:
            if image.shape == self._last_shape and image.shape not in self._gpu_wins:
                self._gpu_wins[image.shape] = self._race(image, stream, pixels)
            self._last_shape = image.shape
        (self.on_gpu if self.uses_gpu(image.shape) else self.on_cpu)(image, stream, pixels)

    def uses_gpu(self, shape: tuple[int, ...]) -> bool:
        return self._gpu_wins.get(shape, False)

    @staticmethod
    def on_cpu(image: np.ndarray, stream: Stream, pixels: Buffer) -> None:
        stream.upload(pixels, preprocess(image, pixels.host.shape[1]))

    def on_gpu(self, image: np.ndarray, stream: Stream, pixels: Buffer) -> None:
        frame = self._frames.get(stream)
        if frame is None or frame.host.size < image.size:
            if frame:
                stream.free(self._frames.pop(stream))
            frame = self._frames[stream] = stream.allocate((image.size,), image.dtype)
        stream.upload(Buffer(frame.host[: image.size].reshape(image.shape), frame.device_address), image)
        (height, width), size = image.shape[:2], pixels.host.shape[1]
        stream.launch(self.kernel, pixels.host.size, frame, pixels, width, height, size, count_halvings(image, size))

    @cached_property
    def kernel(self) -> Any:
        """None where it cannot be compiled; `camoseg doctor` says why."""
        try:
            return self.device.load_kernel(compile_kernel(KERNEL, self.device.architecture), "resize")
        except BackendError as error:
            log.info("frames are resized on the CPU: %s", error)
            return None

    def _race(self, image: np.ndarray, stream: Stream, pixels: Buffer) -> bool:
        """Whether the GPU gives the CPU's pixels, and sooner."""
        if max(image.shape) > MAX_SIDE or self.kernel is None:
            return False
        cpu_seconds, expected = _try(self.on_cpu, image, stream, pixels)
        stream.upload(pixels, ~expected)  # a kernel that wrote nothing would otherwise pass
        gpu_seconds, actual = _try(self.on_gpu, image, stream, pixels)
        if np.abs(actual.astype(np.int16) - expected).max() > 2:
            log.warning("frames are resized on the CPU: the GPU's pixels differ")
            return False
        return gpu_seconds < cpu_seconds


def _try(way: Way, image: np.ndarray, stream: Stream, pixels: Buffer) -> tuple[float, np.ndarray]:
    seconds = []
    for _ in range(TRIALS):
        start = time.perf_counter()
        way(image, stream, pixels)
        stream.synchronise()
        seconds.append(time.perf_counter() - start)
    stream.download(pixels)
    stream.synchronise()
    return statistics.median(seconds), pixels.host.copy()
