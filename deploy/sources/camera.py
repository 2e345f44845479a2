"""USB and built-in cameras, through OpenCV."""

import threading
from contextlib import closing
from functools import partial

import cv2

from deploy.errors import CamosegError
from deploy.prefetch import Prefetch
from deploy.sources.base import LiveImages, LiveSource
from deploy.sources.timeouts import within


def camera_source(device: int | str, name: str, timeout: float) -> LiveSource:
    """`device` is a number, or a path such as /dev/video0."""
    if isinstance(device, int) and not 0 <= device < 100:  # OpenCV reads the hundreds as the choice of a driver
        raise CamosegError(f"camera {device}: the number must be from 0 to 99")
    return LiveSource("live", f"camera {device}", name, partial(_connect, device, threading.Lock(), timeout))


def _connect(device: int | str, in_use: threading.Lock, timeout: float) -> LiveImages:
    with closing(Prefetch(_capture(device, in_use), 1, patience=min(timeout, 1))) as images:
        yield from within(images, timeout)


def _capture(device: int | str, in_use: threading.Lock) -> LiveImages:
    if not in_use.acquire(blocking=False):  # each try would leave another thread hanging in it
        raise CamosegError("its driver hangs; unplug it")
    capture = None
    try:
        capture = cv2.VideoCapture(device)
        if not capture.isOpened():
            raise CamosegError("cannot open it; is it plugged in, permitted and not in use?")
        while True:
            captured, image = capture.read()
            if not captured:
                raise CamosegError("it gives no more frames")
            yield image
    finally:
        if capture:
            capture.release()
        in_use.release()
