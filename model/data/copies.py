"""Smaller copies of large photos. Decoding a camera's 12 megapixels for each sample would take as long as the step."""

import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from deploy.images import read_image, shrink, write_image
from model.data.photo import Photo

WORTH_IT = 1.25  # times the copy's side


@dataclass(frozen=True)
class SoftMask:
    """A shrunk mask keeps its shades: cut at half, it would lose thin objects."""

    path: Path

    def read(self, size_hw: tuple[int, ...]) -> np.ndarray:
        return read_image(self.path, cv2.IMREAD_GRAYSCALE)


@dataclass(frozen=True)
class Copies:
    folder: Path
    side: int  # the shorter one

    def shrunk(self, photo: Photo, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, Photo]:
        """The image, its mask and the photo that reads as them; all unchanged if it is small enough."""
        if min(mask.shape) < WORTH_IT * self.side:
            return image, mask, photo
        image, mask = (shrink(plane, self.side * max(mask.shape) // min(mask.shape)) for plane in (image, mask))
        path = self.folder / f"{uuid.uuid4().hex}.jpg"
        write_image(path, image)
        write_image(path.with_suffix(".png"), mask)
        return image, mask, replace(photo, image_path=path, label=SoftMask(path.with_suffix(".png")))
