"""Reading every photo once before training, so that a bad one shows now and not hours in."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import cv2
import numpy as np
from tqdm import tqdm

from deploy.cores import on_every_core
from deploy.errors import CamosegError, first_line
from deploy.images import read_image
from model.data.copies import Copies
from model.data.masks import AmbiguousMaskError
from model.data.orientation import UPRIGHT, read_orientation, swaps_sides
from model.data.photo import Photo

THUMBNAIL_SIDE = 24


@dataclass(frozen=True, eq=False)
class Facts:
    """What is kept of a photo. Lengths are shares of its sides, and areas of its area."""

    photo: Photo
    stand_in: Photo  # what to train on: the photo, or its smaller copy
    digest: bytes
    thumbnail: np.ndarray  # grey, as one row
    mask_thumbnail: np.ndarray
    largest_area: float  # of an object; 0 for an empty scene
    thickness: float  # of its objects: twice their area over their outline
    border: float  # the share of the photo's border that is object
    turned: bool | None  # was its label drawn before EXIF's rotation? None if the sizes cannot tell

    @property
    def has_object(self) -> bool:
        return self.largest_area > 0


@dataclass
class Survey:
    facts: list[Facts] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    fingerprint: str = ""  # names the data wherever it lies


def survey(photos: Sequence[Photo], copies: Copies) -> Survey:
    found, digest = Survey(), hashlib.sha256()
    ambiguous: list[str] = []
    results = on_every_core(partial(_read, copies=copies), photos)
    for result in tqdm(results, "checking", len(photos), unit="photo", disable=None, leave=False):
        if isinstance(result, CamosegError):
            (ambiguous if isinstance(result, AmbiguousMaskError) else found.problems).append(str(result))
        else:
            found.facts.append(result[0])
            for part in result[1]:
                digest.update(part)
    found.problems += [first + f" ({len(ambiguous)} such masks)" * (len(ambiguous) > 1) for first in ambiguous[:1]]
    found.fingerprint = digest.hexdigest()
    if turned := next((facts.photo for facts in found.facts if facts.turned), None):
        found.problems += [
            f"{facts.photo.image_path}: cannot tell if its label was drawn before its EXIF rotation, as that of "
            f"{turned.image_path.name} was; save the photo and its label upright"
            for facts in found.facts
            if facts.turned is None
        ]
        found.facts = [facts for facts in found.facts if facts.turned is not None]
    return found


def _read(photo: Photo, copies: Copies) -> tuple[Facts, list[bytes]] | CamosegError:
    """The facts, and the bytes that the fingerprint is made of; or else the problem."""
    try:
        image, data = read_image(photo.image_path), photo.image_path.read_bytes()
        drawn = photo.read_label(image.shape[:2])
        mask = photo.fitted(drawn, image.shape[:2])
        fixation = photo.read_fixation(mask.shape).tobytes() if photo.fixation_path else b""
    except CamosegError as error:
        return error
    except OSError as error:
        return CamosegError(f"{error.filename}: {first_line(error)}")

    largest_area = thickness = 0.0
    height, width = mask.shape
    orientation = read_orientation(photo.image_path)
    if area := cv2.countNonZero(mask) / mask.size:
        x, y, box_width, box_height = cv2.boundingRect(mask)
        box = np.pad(mask[y : y + box_height, x : x + box_width], 1)
        largest_area = cv2.connectedComponentsWithStats(box)[2][1:, cv2.CC_STAT_AREA].max() / mask.size
        outline = np.count_nonzero(box[1:] != box[:-1]) / width + np.count_nonzero(box[:, 1:] != box[:, :-1]) / height
        thickness = 2 * area / outline
    told = not area or orientation == UPRIGHT or (swaps_sides(orientation) and width != height)
    image, small_mask, stand_in = copies.shrunk(photo, image, mask)
    facts = Facts(
        photo,
        stand_in,
        hashlib.sha256(data).digest(),
        _thumbnail(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)),
        _thumbnail(small_mask),
        largest_area,
        thickness,
        float(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean() / 255),
        drawn is not mask if told else None,
    )
    labels = repr((photo.attributes, photo.description)).encode()
    return facts, [data, mask.tobytes(), labels, fixation, (photo.class_name or "").encode()]


def _thumbnail(grey: np.ndarray) -> np.ndarray:
    return cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).ravel()
