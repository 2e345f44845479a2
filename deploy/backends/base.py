"""The interface of a backend."""

from abc import ABC, abstractmethod

import numpy as np

from deploy.metadata import INPUT_NAME, PROMPT_NAME, ModelInfo
from deploy.preprocess import preprocess


def prompt_input(info: ModelInfo, prompt: int) -> dict[str, np.ndarray]:
    return {PROMPT_NAME: np.array([prompt], np.int32)} if PROMPT_NAME in info.input_shapes else {}


def model_inputs(info: ModelInfo, pixels: np.ndarray, prompt: int) -> dict[str, np.ndarray]:
    return {INPUT_NAME: pixels, **prompt_input(info, prompt)}


class Backend(ABC):
    """Threads may share one."""

    name: str  # as --backend names it
    precision: str
    description: str  # what is really running, for people
    info: ModelInfo
    lanes = 1  # how many frames it gains from having at once

    @abstractmethod
    def __call__(self, pixels: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        """The model's outputs for 1 x size x size x 3 pixels and a place in `info.prompts`.

        The arrays are the caller's to keep.
        """

    def infer(self, image: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        """The same for a whole BGR frame."""
        return self(preprocess(image, self.info.input_size)[None], prompt)
