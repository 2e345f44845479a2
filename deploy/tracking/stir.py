"""Where something moves against its ground, whether or not the camera moves."""

import cv2
import numpy as np

from deploy.preprocess import preprocess
from deploy.tracking.motion import grey, moved

SIDE = 256  # of the map; the lengths below are in its pixels
GROUND_CELLS = 24  # the ground's flow is a median over 5 x 5 of these, which no small object sways
GROUND_MEMORY, STIR_MEMORY = 0.75, 0.4  # the past's weight
BLUR, SURROUND = 3.5, 81
NOISE = 1.0  # grey levels
NEIGHBOURS = np.ones((3, 3), np.uint8)


class Stir:
    """Keeps a picture of the ground. A place stirs where it differs from that more than its surroundings do."""

    def __init__(self) -> None:
        self._past: np.ndarray | None = None  # the ground, the change, and ones

    def __call__(self, image: np.ndarray, flow: np.ndarray) -> np.ndarray:
        now: np.ndarray = grey(preprocess(image, SIDE)).astype(np.float32)
        change, ones = np.zeros_like(now), np.ones_like(now)
        if self._past is not None:
            cells = cv2.medianBlur(cv2.resize(flow, (GROUND_CELLS,) * 2, interpolation=cv2.INTER_AREA), 5)
            ground, before, seen = cv2.split(moved(self._past, cells, cv2.BORDER_CONSTANT))
            ground = np.where(cv2.erode(seen, NEIGHBOURS, iterations=2) > 0.99, ground, now)
            # The flow may be a pixel off, so any level within a pixel's reach is no change.
            change = np.maximum(now - cv2.dilate(ground, NEIGHBOURS), cv2.erode(ground, NEIGHBOURS) - now).clip(0)
            change = cv2.addWeighted(cv2.GaussianBlur(change, (0, 0), BLUR), 1 - STIR_MEMORY, before, STIR_MEMORY, 0)
            now = cv2.addWeighted(now, 1 - GROUND_MEMORY, ground, GROUND_MEMORY, 0)
        self._past = cv2.merge([now, change, ones])
        return change / (cv2.blur(change, (SURROUND, SURROUND)) + NOISE)
