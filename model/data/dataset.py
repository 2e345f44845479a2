"""Finding a data set's photos and labels. Files are paired by name; pixels are read only when asked for."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from deploy.attributes import ATTRIBUTES
from deploy.errors import CamosegError
from deploy.files import read_text
from deploy.images import is_image, read_image
from model.data.prompts import GENERIC_PROMPT, read_classes


@dataclass(frozen=True)
class Photo:
    """One photo and its labels. A photo with no mask file is an empty scene."""

    image_path: Path
    mask_path: Path | None = None
    attributes: tuple[float, ...] | None = None
    description: str | None = None
    fixation_path: Path | None = None
    class_name: str | None = None

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """The BGR image, and its mask as uint8 with the object at 255."""
        image = read_image(self.image_path)
        if self.mask_path is None:
            return image, np.zeros(image.shape[:2], np.uint8)
        mask = read_mask(self.mask_path)
        if mask.shape != image.shape[:2]:
            raise CamosegError(f"{self.mask_path}: the mask is {_size(mask)} but its photo is {_size(image)}")
        return image, mask

    def read_fixation(self, size_hw: tuple[int, ...]) -> np.ndarray:
        """The fixation map as uint8 at `size_hw`, with its peak at 255. All zero if there is none."""
        if self.fixation_path is None:
            return np.zeros(size_hw, np.uint8)
        stored = read_image(self.fixation_path, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH)
        fixation = cv2.resize(stored.astype(np.float32), size_hw[::-1], interpolation=cv2.INTER_AREA)
        return cv2.convertScaleAbs(fixation, alpha=255 / (float(fixation.max()) or 1))

    @property
    def prompt(self) -> str:
        return self.class_name or GENERIC_PROMPT


def _size(image: np.ndarray) -> str:
    return f"{image.shape[1]}x{image.shape[0]}"


def read_mask(path: Path) -> np.ndarray:
    """A uint8 mask with the object at 255. One that is too dark to threshold must have a single label, such as 1."""
    mask = read_image(path, cv2.IMREAD_UNCHANGED)
    if mask.ndim == 3:
        has_cutout = mask.shape[2] == 4 and np.ptp(mask[..., 3]) > 0
        mask = mask[..., 3] if has_cutout else mask[..., :3].max(axis=2)
    mask = cv2.convertScaleAbs(mask, alpha=1 / 257 if mask.max() > 255 else 1)
    if 0 < mask.max() <= 128:
        if len(np.unique(mask[mask > 0])) > 1:
            raise CamosegError(f"{path}: cannot tell which value marks the object; save it white on black")
        return (mask > 0).astype(np.uint8) * 255
    return mask


def images_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise CamosegError(f"{folder}: no such folder")
    paths = sorted(path for path in folder.iterdir() if is_image(path) and not path.name.startswith("."))
    if not paths:
        raise CamosegError(f"{folder}: holds no images")
    return paths


def images_by_name(folder: Path) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in images_in(folder):
        if named.setdefault(path.stem, path) != path:
            raise CamosegError(f"{path}: shares its name with {named[path.stem].name}, so they cannot be paired")
    return named


def _read_text(path: Path) -> str | None:
    return read_text(path).strip() or None if path.is_file() else None


def _read_attributes(path: Path) -> tuple[float, ...] | None:
    text = _read_text(path)
    if text is None:
        return None
    try:
        shares = tuple(map(float, text.split()))
    except ValueError:
        shares = ()
    if len(shares) != len(ATTRIBUTES) or min(shares) < 0 or not abs(sum(shares) - 1) < 0.1:
        raise CamosegError(f"{path}: expected {len(ATTRIBUTES)} shares that sum to 1, one a line, such as 0.25")
    return shares


def labelled_photos(root: Path, *, classes: bool = False) -> list[Photo]:
    """The pairs in `root/Imgs` and `root/GT`, with whichever labels `Desc/` and `Fix/` hold, and `classes` if asked."""
    if not root.is_dir():
        raise CamosegError(f"{root}: no such folder")
    if not (root / "Imgs").is_dir() or not (root / "GT").is_dir():
        raise CamosegError(f"{root}: expected photos in Imgs/ and masks in GT/; empty scenes go to --empty")
    images, masks = images_by_name(root / "Imgs"), images_by_name(root / "GT")
    if unpaired := sorted(images.keys() - masks.keys()):
        raise CamosegError(f"{images[unpaired[0]]}: has no mask in {root / 'GT'} ({len(unpaired)} missing in all)")
    fixations = images_by_name(root / "Fix") if any(map(is_image, (root / "Fix").glob("[!.]*"))) else {}
    class_names = read_classes(root / "classes.csv", images) if classes else {}
    return [
        Photo(
            path,
            masks[name],
            _read_attributes(root / "Desc" / "attribute_contribution" / f"{name}.txt"),
            _read_text(root / "Desc" / "overall_description" / f"{name}.txt"),
            fixations.get(name),
            class_names.get(name),
        )
        for name, path in images.items()
    ]


def empty_scenes(folder: Path) -> list[Photo]:
    """A plain folder of photos that hold no object."""
    return [Photo(path) for path in images_in(folder)]
