"""Timeouts for the readers of devices, which may hang."""

from deploy.errors import CamosegError
from deploy.prefetch import Prefetch
from deploy.sources.base import LiveImages

WAKING = 3  # a device's first frame may take this many timeouts


def within(images: Prefetch, timeout: float) -> LiveImages:
    """For a reader that cannot time out by itself."""
    try:
        yield images.next_within(WAKING * timeout)
        while True:
            yield images.next_within(timeout)
    except TimeoutError:
        raise CamosegError(f"it gave no frame for {timeout:g} seconds") from None
