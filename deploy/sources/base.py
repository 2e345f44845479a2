"""What a source is, and what it gives."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

TimedImages = Generator[tuple[float, np.ndarray], None, None]  # seconds, and an upright BGR uint8 image


@dataclass(frozen=True, eq=False)
class Source:
    kind: Literal["image", "video", "camera"]
    label: str  # how messages and JSON name it
    name: str  # the relative path, without a suffix, that its outputs get; unique in a run
    read: Callable[[], TimedImages]
    path: Path | None = None


@dataclass(frozen=True, eq=False)
class Frame:
    source: Source
    index: int
    time: float
    image: np.ndarray
