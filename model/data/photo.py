"""One photo and its labels. Pixels are read only when asked for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from deploy.errors import CamosegError
from deploy.images import open_header, read_image
from model.data.orientation import UPRIGHT, orientation_of, read_orientation, swaps_sides, turn_upright
from model.data.prompts import GENERIC_PROMPT


class Label(Protocol):
    @property
    def path(self) -> Path: ...

    def read(self, size_hw: tuple[int, ...]) -> np.ndarray:
        """uint8, with the object at 255 and the rest at 0. `size_hw` is for a label that has no size of its own."""


@dataclass(frozen=True)
class Photo:
    """A photo with no label is an empty scene."""

    name: str  # its path within its data set, without the suffix
    image_path: Path
    label: Label | None = None
    split: str | None = None  # train, val or test, if the data set says so
    attributes: tuple[float, ...] | None = None
    description: str | None = None
    fixation_path: Path | None = None
    class_name: str | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The upright BGR image, and its mask."""
        image = read_image(self.image_path)
        return image, self.fitted(self.read_label(image.shape[:2]), image.shape[:2])

    def read_mask(self) -> np.ndarray:
        """Without decoding an upright photo, and so at the size that the mask has."""
        header = open_header(self.image_path.read_bytes())
        return self.read_label(header.size[::-1]) if header and orientation_of(header) == UPRIGHT else self.read()[1]

    def read_label(self, size_hw: tuple[int, ...]) -> np.ndarray:
        """As it was drawn."""
        return self.label.read(size_hw) if self.label else np.zeros(size_hw, np.uint8)

    def fitted(self, mask: np.ndarray, size_hw: tuple[int, ...]) -> np.ndarray:
        """`mask`, which is turned if only its photo's stored pixels have its size."""
        if mask.shape == size_hw or not self.label:
            return mask
        if mask.shape == size_hw[::-1] and swaps_sides(orientation := read_orientation(self.image_path)):
            return turn_upright(mask, orientation)
        sizes = ["x".join(map(str, shape[::-1])) for shape in (mask.shape, size_hw)]
        raise CamosegError(
            f"{self.label.path}: the mask is {sizes[0]} but its photo {self.image_path.name} is {sizes[1]}"
        )

    def read_fixation(self, size_hw: tuple[int, ...]) -> np.ndarray:
        """The fixation map as uint8 at `size_hw`, with its peak at 255. All zero if there is none."""
        if self.fixation_path is None:
            return np.zeros(size_hw, np.uint8)
        stored = read_image(self.fixation_path, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
        fixation = cv2.resize(stored.astype(np.float32), size_hw[::-1], interpolation=cv2.INTER_AREA)
        return cv2.convertScaleAbs(fixation, alpha=255 / (float(fixation.max()) or 1))

    @property
    def paths(self) -> list[Path]:
        return [self.image_path, self.label.path] if self.label else [self.image_path]

    @property
    def prompt(self) -> str:
        return self.class_name or GENERIC_PROMPT
