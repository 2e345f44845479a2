"""Labels that are stored as outlines or run lengths. pycocotools draws those of every format, so that they agree."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco

from deploy.errors import CamosegError
from deploy.images import check_megapixels

FARTHEST = 10  # photo sides from the origin; drawing takes memory in proportion to an outline's length


@dataclass(frozen=True, eq=False)
class Shape:
    name: str  # its class
    region: np.ndarray | dict[str, Any]  # N x 2 corners, in shares of the width and height; or COCO's run lengths
    erases: bool = False


@dataclass(frozen=True)
class Shapes:
    """Drawn in order, at `size_hw` if the file says how large its photo is."""

    path: Path
    shapes: tuple[Shape, ...]
    size_hw: tuple[int, int] | None = None

    def read(self, size_hw: tuple[int, ...]) -> np.ndarray:
        height, width = self.size_hw or size_hw
        mask = np.zeros((height, width), np.uint8, order="F")
        for shape in self.shapes:
            np.copyto(mask, np.uint8(0 if shape.erases else 255), where=self._draw(shape.region, height, width))
        return np.ascontiguousarray(mask)

    def _draw(self, region: np.ndarray | dict[str, Any], height: int, width: int) -> np.ndarray:
        if isinstance(region, np.ndarray):
            corners = (region * (width, height)).round(2)  # shares are saved to a few digits
            return coco.decode(coco.frPyObjects([corners.ravel().tolist()], height, width)[0]) > 0
        damaged = CamosegError(f"{self.path}: holds run lengths that do not fit a photo of {width}x{height}")
        listed = isinstance(region["counts"], list)
        if list(region["size"]) != [height, width] or (listed and sum(region["counts"]) != height * width):
            raise damaged
        runs = coco.frPyObjects(region, height, width) if listed else region
        try:
            drawn = coco.decode(runs) > 0
        except ValueError as error:
            raise damaged from error
        if np.count_nonzero(drawn) != coco.area(runs):
            raise damaged
        return drawn


def photo_size(path: Path, width: Any, height: Any) -> tuple[int, int]:
    """The width and height that a label file gives, checked."""
    if min(size_wh := (int(width), int(height))) < 1:
        raise ValueError(f"the photo's size is given as {width}x{height}")
    check_megapixels(path, *size_wh)
    return size_wh


def polygons(name: str, corners: Any, size_wh: tuple[int, int], *, erases: bool = False) -> list[Shape]:
    """From x, y pairs in units of which the photo has `size_wh`. None for a stray click or two."""
    shares = np.asarray(corners, float).reshape(-1, 2) / size_wh
    if not (np.abs(shares) <= FARTHEST).all():
        raise ValueError("an outline lies far outside its photo")
    return [Shape(name, shares, erases)] if len(shares) >= 3 else []


def run_lengths(mask: np.ndarray) -> dict[str, Any]:
    return coco.encode(np.asfortranarray(mask > 0, np.uint8))
