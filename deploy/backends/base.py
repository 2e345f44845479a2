"""The interface of a backend."""

from typing import Protocol

import numpy as np

from deploy.metadata import INPUT_NAME, PROMPT_NAME, ModelInfo


def model_inputs(info: ModelInfo, pixels: np.ndarray, prompt: int) -> dict[str, np.ndarray]:
    arrays = {INPUT_NAME: pixels, PROMPT_NAME: np.array([prompt], np.int32)}
    return {name: arrays[name] for name in info.input_shapes}


class Backend(Protocol):
    name: str  # tensorrt, cuda or cpu
    description: str  # what is really running, for people
    info: ModelInfo

    def __call__(self, pixels: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        """The model's outputs for 1 x size x size x 3 pixels and a place in `info.prompts`.

        The arrays are the caller's to keep.
        """
