"""The interface of a backend."""

from typing import Protocol

import numpy as np

from deploy.metadata import ModelInfo


class Backend(Protocol):
    name: str  # tensorrt, cuda or cpu
    description: str  # what is really running, for people
    info: ModelInfo

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """The model's outputs for 1 x size x size x 3 pixels. The arrays are the caller's to keep."""
