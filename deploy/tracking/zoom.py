"""Small objects in video: the place that stirs most is shown to the network again, enlarged."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from deploy.regions import Outputs
from deploy.result import PIXEL_THRESHOLD, Box, DetectedObject, Result, iou, make_result
from deploy.segmenter import Segmenter
from deploy.tracking.motion import moved
from deploy.tracking.stir import SIDE, Stir

ZOOM = 3.5  # a close-up is a square, this many times smaller than one of the frame's area
REACH = 24  # of one mover, in the map's pixels
CALM = 0.2  # the stir that counts as none
LOOK, DOUBTFUL, SURE = 1.1, 0.5, 1.0  # a place's stir, in units of the highest one out of its reach
BOREDOM, PATIENCE = 1.0, 0.8  # the damping that a look in vain adds, and the share of it that each frame keeps
KEPT, SAME = (
    0.97,
    0.2,
)  # the share of its belief that an object keeps while it rests, and the IoU that makes it the same

Window = tuple[slice, slice]


class Zoom:
    """It adds at most one object to a frame, and changes none that the whole view found."""

    def __init__(self, segmenter: Segmenter) -> None:
        self._segmenter, self._stir = segmenter, Stir()
        self._followed = np.zeros((SIDE, SIDE), np.float32)  # the last find's pixels hold the belief in it
        self._dull = np.zeros((SIDE, SIDE), np.float32)

    def __call__(self, image: np.ndarray, box: Box, flow: np.ndarray, result: Result) -> Result:
        """`flow` is that of the image's `box`, and `result` what the whole view found; its maps are added to."""
        x0, y0, x1, y1 = box
        stir = self._stir(image[y0:y1, x0:x1], flow) / (1 + self._dull)
        followed, self._followed = moved(self._followed, flow), np.zeros_like(stir)
        self._dull *= PATIENCE
        _, highest, _, centre = cv2.minMaxLoc(stir)
        if highest < LOOK * _highest_elsewhere(stir, centre):
            if not (mass := cv2.moments(followed))["m00"]:
                return result
            centre = round(mass["m10"] / mass["m00"]), round(mass["m01"] / mass["m00"])
        window, (x0, y0, x1, y1) = _close_up(centre, box)
        if result.mask[y0:y1, x0:x1].any():
            return result

        outputs = self._segmenter.infer_close_up(image[y0:y1, x0:x1])
        stir = stir[window] / _highest_elsewhere(stir, centre)
        probability, belief = _best_region(outputs, result.probability[y0:y1, x0:x1], stir, followed[window])
        close = {"probability": probability[None], "presence": np.array([belief])}
        found = make_result(
            close, (y1 - y0, x1 - x0), self._segmenter.threshold, min_area=self._segmenter.info.min_area
        )
        if not found.objects:
            cv2.circle(near := np.zeros_like(self._dull), centre, REACH // 2, (BOREDOM,), cv2.FILLED)
            self._dull += near
            return result
        self._followed[window] = belief * (cv2.resize(probability, stir.shape[::-1]) > PIXEL_THRESHOLD)
        part = np.s_[y0:y1, x0:x1]
        result.probability[part], result.mask[part] = (
            np.maximum(result.probability[part], found.probability),
            found.mask,
        )
        objects = result.objects + [_shifted(small, x0, y0) for small in found.objects]
        return replace(result, objects=sorted(objects, key=lambda found: -found.score))


def _shifted(found: DetectedObject, right: int, down: int) -> DetectedObject:
    x0, y0, x1, y1 = found.box
    outline = tuple((x + right, y + down) for x, y in found.outline)
    return replace(found, box=(x0 + right, y0 + down, x1 + right, y1 + down), outline=outline)


def _highest_elsewhere(stir: np.ndarray, centre: Sequence[int]) -> float:
    return float(cv2.circle(stir.copy(), centre, REACH, (0,), cv2.FILLED).max()) + CALM


def _close_up(centre: Sequence[int], box: Box) -> tuple[Window, Box]:
    """The square around a place on the map, pushed inside `box`: on the map, and in the frame."""
    lengths = np.subtract(box[2:], box[:2])
    cells = np.ceil(math.sqrt(lengths.prod()) / ZOOM * SIDE / lengths).clip(1, SIDE).astype(int)
    start = (centre - cells // 2).clip(0, SIDE - cells)
    end = start + cells
    x0, y0, x1, y1 = np.ravel([box[:2] + start * lengths // SIDE, box[:2] - (-end * lengths // SIDE)]).tolist()
    return (slice(start[1], end[1]), slice(start[0], end[0])), (x0, y0, x1, y1)


def _best_region(
    outputs: Outputs, wide: np.ndarray, stir: np.ndarray, followed: np.ndarray
) -> tuple[np.ndarray, float]:
    """The map of the likeliest region that the close-up holds whole, and the belief that it is an object.

    A pixel counts if the close-up or the `wide` view marks it. Either the network's presence or the region's own
    motion is enough for belief.
    """
    probability = outputs["probability"][0]
    presence = float(outputs["presence"][0]) if "presence" in outputs else 1.0
    wide, stir, followed = (cv2.resize(picture, probability.shape[::-1]) for picture in (wide, stir, followed))
    probability = np.maximum(probability, wide)
    count, labels = cv2.connectedComponents((probability > PIXEL_THRESHOLD).view(np.uint8))
    cut = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1], [0]])
    best = 0.0, 0.0, np.zeros(labels.shape, bool)
    for label in np.setdiff1d(np.arange(count), cut):
        region = labels == label
        motion = np.interp(np.quantile(stir[region], 0.9), (DOUBTFUL, SURE), (0, 1))
        before = KEPT * followed.max() if iou(region, followed > followed.max() / 2) > SAME else 0
        belief = 1 - (1 - presence) * (1 - max(motion, before))
        best = max(best, (belief * probability[region].mean(), belief, region), key=lambda entry: entry[0])
    return probability * cv2.dilate(best[2].view(np.uint8), np.ones((3, 3), np.uint8)), float(best[1])
