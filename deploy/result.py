"""From a network's outputs to objects in the frame's own pixels."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from deploy.attributes import ATTRIBUTES
from deploy.metadata import MIN_AREA

PIXEL_THRESHOLD = 0.5
OUTLINE_ERROR = 0.001  # of the side of what the network sees: a third of one of the network's pixels

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class DetectedObject:
    """One connected region. `frame[y0:y1, x0:x1]` is its box; `area` counts its pixels."""

    box: Box
    area: int
    score: float
    outline: tuple[tuple[int, int], ...] = field(default=(), repr=False)  # x, y of its outer edge's corners
    track: int | None = None  # from a Tracker: the same from frame to frame


@dataclass(frozen=True, eq=False)
class Result:
    """What a frame holds. The arrays have the frame's height and width."""

    probability: np.ndarray  # float32 in 0..1, never stretched per image
    mask: np.ndarray  # bool: the pixels of `objects`
    objects: list[DetectedObject]  # best score first
    attributes: dict[str, float] | None = None  # why it is hidden: 17 shares that sum to 1, if the model gives them
    _fixation: tuple[np.ndarray, Box] | None = field(default=None, repr=False)

    @cached_property
    def fixation(self) -> np.ndarray | None:
        """Where the eye is drawn, float32 in 0..1, if the model gives it. It is enlarged only when asked for."""
        return None if self._fixation is None else _enlarged(*self._fixation, self.mask.shape)


def iou(first: np.ndarray, second: np.ndarray) -> float:
    """Of two masks, or of two probability maps."""
    union = np.maximum(first, second).sum()
    return float(np.minimum(first, second).sum() / union) if union else 1.0


def _enlarged(small: np.ndarray, box: Box, size_hw: tuple[int, ...]) -> np.ndarray:
    """Stretched over `box`, with zeros around it."""
    (x0, y0, x1, y1), (height, width) = box, size_hw[:2]
    inside = cv2.resize(small, (x1 - x0, y1 - y0), interpolation=cv2.INTER_LINEAR)
    return inside if inside.shape == (height, width) else np.pad(inside, ((y0, height - y1), (x0, width - x1)))


def make_result(
    outputs: Mapping[str, np.ndarray],
    size_hw: tuple[int, ...],
    threshold: float,
    box: Box | None = None,
    tile: int | None = None,
    min_area: float = MIN_AREA,
) -> Result:
    """Report each region of likely pixels whose score reaches `threshold`.

    The score is the region's mean probability times the model's belief that the frame holds anything at all.
    The outputs are for `box`, by default the whole frame, seen in tiles of that side. `min_area` is a share of
    what the network sees at once.
    """
    left, top, right, bottom = box = box or (0, 0, size_hw[1], size_hw[0])
    probability = _enlarged(outputs["probability"][0].clip(0, 1), box, size_hw)
    presence = float(outputs["presence"][0]) if "presence" in outputs else 1.0
    mask = np.zeros(probability.shape, bool)
    objects: list[DetectedObject] = []
    shares = dict(zip(ATTRIBUTES, outputs["attributes"][0].tolist(), strict=True)) if "attributes" in outputs else None
    result = Result(
        probability, mask, objects, shares, (outputs["fixation"][0], box) if "fixation" in outputs else None
    )
    if presence < threshold:
        return result

    seen = math.prod(min(side, tile or side) for side in (right - left, bottom - top))
    for (x0, y0, x1, y1), region, outline in _regions(probability > PIXEL_THRESHOLD, min_area * seen):
        score = presence * cv2.mean(probability[y0:y1, x0:x1], region)[0]
        if score >= threshold:
            mask[y0:y1, x0:x1] |= region.view(bool)
            corners = cv2.approxPolyDP(outline, OUTLINE_ERROR * math.sqrt(seen), closed=True)[:, 0].tolist()
            objects.append(
                DetectedObject((x0, y0, x1, y1), cv2.countNonZero(region), score, tuple(map(tuple, corners)))
            )
    objects.sort(key=lambda found: -found.score)
    return result


def _regions(likely: np.ndarray, min_area: float) -> Iterator[tuple[Box, np.ndarray, np.ndarray]]:
    """Each connected region's box, its pixels there, and its outline. Filling that is far quicker than labelling."""
    outlines, links = cv2.findContours(likely.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, outline in enumerate(outlines):
        x, y, width, height = cv2.boundingRect(outline)
        is_hole = links[0, index, 3] >= 0
        if not is_hole and width * height >= min_area:
            region = np.zeros((height, width), np.uint8)
            cv2.drawContours(region, outlines, index, (1,), cv2.FILLED, hierarchy=links, maxLevel=1, offset=(-x, -y))
            if cv2.countNonZero(region) >= min_area:
                yield (x, y, x + width, y + height), region, outline
