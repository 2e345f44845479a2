"""The Python API: a frame goes in, its objects come out."""

import logging
import os
from pathlib import Path

import numpy as np

from deploy.backends import open_backend
from deploy.errors import CamosegError
from deploy.images import read_image
from deploy.preprocess import preprocess
from deploy.result import Result, make_result

log = logging.getLogger("camoseg")


class Segmenter:
    """Finds camouflaged objects. One instance may be called from several threads.

    `model` is "default", "fast", or the path of an ONNX file or a TensorRT engine.
    `backend` is "auto", "tensorrt", "cuda" or "cpu". One that is named and cannot start raises `CamosegError`.
    `threshold` replaces the model's own least score for an object.
    `onnx` is the model that an engine was built from, where that does not lie beside it.
    `int8` turns INT8 matrix products on the CPU on or off; by default only the shipped models use them.
    """

    def __init__(
        self,
        model: str | Path = "default",
        backend: str = "auto",
        *,
        threshold: float | None = None,
        onnx: str | Path | None = None,
        int8: bool | None = None,
    ) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise CamosegError(f"the threshold must be from 0 to 1, not {threshold}")
        self._backend = open_backend(model, backend, onnx=onnx, int8=int8)
        self.backend = self._backend.name
        self.info = self._backend.info
        self.threshold = self.info.threshold if threshold is None else threshold
        self.description = f"model {model} at {self.info.input_size} px, backend {self._backend.description}"
        log.info("%s", self.description)

    def __repr__(self) -> str:
        return f"<Segmenter: {self.description}>"

    def __call__(self, frame: np.ndarray | str | os.PathLike[str]) -> Result:
        """`frame` is a BGR uint8 array as OpenCV gives it, or an image's path."""
        image = read_image(Path(frame)) if isinstance(frame, str | os.PathLike) else _as_bgr(frame)
        return make_result(self.infer(image), image.shape, self.threshold)

    def infer(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """The network's raw outputs for a BGR image, at the network's size."""
        outputs = self._backend(preprocess(image, self.info.input_size)[None])
        if not np.isfinite(outputs["probability"]).all():  # would otherwise read as "nothing there"
            raise CamosegError(f"{self.description}: the output is not finite; the model is damaged or overflows")
        return outputs


def _as_bgr(frame: object) -> np.ndarray:
    """OpenCV's 8-bit layouts: grey, BGR and BGRA."""
    if not isinstance(frame, np.ndarray):
        raise CamosegError(f"expected a BGR uint8 array or an image's path, not {type(frame).__name__}")
    image = frame[..., None] if frame.ndim == 2 else frame
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise CamosegError(f"expected a height x width x 3 BGR uint8 array, not {frame.dtype} of shape {frame.shape}")
    return image.repeat(3, axis=2) if image.shape[2] == 1 else image[..., :3]
