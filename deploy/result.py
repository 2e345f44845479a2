"""From a network's outputs to objects in the frame's own pixels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from deploy.attributes import ATTRIBUTES

PIXEL_THRESHOLD = 0.5
MIN_AREA_SHARE = 0.0005  # of the frame: a quarter of one backbone patch, below which a blob is noise

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class DetectedObject:
    """One connected region. `frame[y0:y1, x0:x1]` is its box; `area` counts its pixels."""

    box: Box
    area: int
    score: float


@dataclass(frozen=True, eq=False)
class Result:
    """What a frame holds. The arrays have the frame's height and width."""

    probability: np.ndarray  # float32 in 0..1, never stretched per image
    mask: np.ndarray  # bool: the pixels of `objects`
    objects: list[DetectedObject]  # best score first
    attributes: dict[str, float] | None = None  # why it is hidden: 17 shares that sum to 1, if the model gives them
    _fixation: np.ndarray | None = field(default=None, repr=False)

    @cached_property
    def fixation(self) -> np.ndarray | None:
        """Where the eye is drawn, float32 in 0..1, if the model gives it. It is enlarged only when asked for."""
        return None if self._fixation is None else cv2.resize(self._fixation, self.mask.shape[::-1])


def make_result(outputs: Mapping[str, np.ndarray], size_hw: tuple[int, ...], threshold: float) -> Result:
    """Report each region of likely pixels whose score reaches `threshold`.

    The score is the region's mean probability times the model's belief that the frame holds anything at all.
    """
    height, width = size_hw[:2]
    probability = cv2.resize(outputs["probability"][0].clip(0, 1), (width, height), interpolation=cv2.INTER_LINEAR)
    presence = float(outputs["presence"][0]) if "presence" in outputs else 1.0
    mask = np.zeros((height, width), bool)
    objects: list[DetectedObject] = []
    shares = dict(zip(ATTRIBUTES, outputs["attributes"][0].tolist(), strict=True)) if "attributes" in outputs else None
    result = Result(probability, mask, objects, shares, outputs["fixation"][0] if "fixation" in outputs else None)
    if presence < threshold:
        return result

    for (x0, y0, x1, y1), region in _regions(probability > PIXEL_THRESHOLD, MIN_AREA_SHARE * height * width):
        score = presence * cv2.mean(probability[y0:y1, x0:x1], region)[0]
        if score >= threshold:
            mask[y0:y1, x0:x1] |= region.view(bool)
            objects.append(DetectedObject((x0, y0, x1, y1), cv2.countNonZero(region), score))
    objects.sort(key=lambda found: -found.score)
    return result


def _regions(likely: np.ndarray, min_area: float) -> Iterator[tuple[Box, np.ndarray]]:
    """Each connected region's box, and its pixels there as 0 and 1. Filling outlines is far quicker than labelling."""
    outlines, links = cv2.findContours(likely.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, outline in enumerate(outlines):
        x, y, width, height = cv2.boundingRect(outline)
        is_hole = links[0, index, 3] >= 0
        if not is_hole and width * height >= min_area:
            region = np.zeros((height, width), np.uint8)
            cv2.drawContours(region, outlines, index, (1,), cv2.FILLED, hierarchy=links, maxLevel=1, offset=(-x, -y))
            if cv2.countNonZero(region) >= min_area:
                yield (x, y, x + width, y + height), region
