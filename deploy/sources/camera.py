"""Cameras, through OpenCV."""

import time

import cv2

from deploy.errors import CamosegError
from deploy.sources.base import TimedImages


def capture_camera(index: int) -> TimedImages:
    """Frames until the generator is closed, timed from the first one."""
    capture = cv2.VideoCapture(index)
    try:
        if not capture.isOpened():
            raise CamosegError(f"camera {index}: cannot open it; is it plugged in, permitted and not in use?")
        start = None
        while True:
            captured, image = capture.read()
            if not captured:
                raise CamosegError(f"camera {index}: it gives no more frames")
            now = time.monotonic()
            start = now if start is None else start
            yield now - start, image
    finally:
        capture.release()
