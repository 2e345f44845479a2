"""Reading and writing still images."""

from pathlib import Path

import cv2
import numpy as np

from deploy.errors import CamosegError
from deploy.files import require_file, write_atomically

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def read_image(path: Path, mode: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """By default an upright 8-bit BGR image, whatever the file's depth, channels and EXIF rotation."""
    data = require_file(path).read_bytes()
    if data.startswith(b"\x89PNG") and data.rfind(b"IEND") < 0:  # libpng would print a message of its own
        raise CamosegError(f"{path}: the image is cut off")
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), mode)
    except cv2.error as error:  # raised from the header, before any decoding
        raise CamosegError(f"{path}: too large; the limit is 2^30 pixels") from error
    if image is None:
        raise CamosegError(f"{path}: not a readable image")
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        raise CamosegError(f"{path}: this format cannot hold the image")
    write_atomically(path, data.tobytes())
