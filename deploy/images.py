"""Reading and writing still images."""

from pathlib import Path

import cv2
import numpy as np

from deploy.errors import CamosegError
from deploy.files import require_file, write_atomically

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def read_image(path: Path, *, grey: bool = False) -> np.ndarray:
    """An upright 8-bit image: BGR, or one channel if `grey`."""
    data = np.fromfile(require_file(path), np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR)
    if image is None:
        raise CamosegError(f"{path}: not a readable image")
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        raise CamosegError(f"{path}: this format cannot hold the image")
    write_atomically(path, data.tobytes())
