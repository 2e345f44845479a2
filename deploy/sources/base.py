"""What a source is, and what it gives."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Literal

import numpy as np

TimedImages = Generator[tuple[float, np.ndarray], None, None]  # seconds, and an upright BGR uint8 image
LiveImages = Generator[np.ndarray | None, None, None]  # None for one that was skipped. It ends only by raising.


@dataclass(frozen=True, eq=False)
class Source:
    kind: Literal["image", "video", "live"]
    label: str  # how messages and JSON name it; never with a password
    name: str  # the relative path, without a suffix, that its outputs get; unique in a run


@dataclass(frozen=True, eq=False, repr=False)
class LiveSource(Source):
    connect: Callable[[], LiveImages]


@dataclass(frozen=True, eq=False)
class Frame:
    source: Source
    index: int
    time: float
    image: np.ndarray
    clock: float | None = None  # for a live source: when it arrived, in seconds since 1970
    dropped: int = 0  # and how many of its frames were dropped so far


@dataclass(frozen=True, eq=False)
class End:
    """Follows a file's last frame, and a live source's last before it was lost."""

    source: Source
    error: str = ""
    stopped: bool = False  # the run ended first
