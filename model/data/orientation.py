"""EXIF orientation, for labels that were drawn on a photo's pixels as they are stored."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from deploy.images import open_header

UPRIGHT = 1


def orientation_of(header: Image.Image | None) -> int:
    """From 1 to 8. Pillow would decode a whole PNG to look for a tag after its pixels, where none is written."""
    tagged = header is not None and (header.format != "PNG" or "exif" in header.info)
    value = header.getexif().get(ExifTags.Base.Orientation) if header and tagged else None
    return value if isinstance(value, int) and 1 <= value <= 8 else UPRIGHT


def read_orientation(path: Path) -> int:
    return orientation_of(open_header(path.read_bytes()))


def swaps_sides(orientation: int) -> bool:
    return orientation >= 5


def turn_upright(stored: np.ndarray, orientation: int) -> np.ndarray:
    turned = stored.swapaxes(0, 1) if swaps_sides(orientation) else stored
    return np.ascontiguousarray(np.flip(turned, ((), (1,), (0, 1), (0,))[(orientation - 1) % 4]))
