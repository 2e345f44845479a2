"""How the picture changed from one frame to the next."""

import cv2
import numpy as np

from deploy.preprocess import preprocess

SIDE = 128  # of the thumbnails that are compared
CUT_SIDE = 32
CUT_CHANGE = 14  # grey levels, at the median pixel


def thumbnail(image: np.ndarray) -> np.ndarray:
    return preprocess(image, SIDE)


def is_cut(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether most of the picture changed in a way that no shift of the camera explains."""
    first, second = (cv2.resize(i, (CUT_SIDE,) * 2, interpolation=cv2.INTER_AREA) for i in (before, after))
    if _change(first, second) <= CUT_CHANGE:
        return False
    shift, _ = cv2.phaseCorrelate(*(grey(image).astype(np.float32) for image in (before, after)))
    x, y = (round(np.clip(np.nan_to_num(value), -SIDE // 3, SIDE // 3)) for value in shift)
    parts = (
        image[max(sign * y, 0) : SIDE + min(sign * y, 0), max(sign * x, 0) : SIDE + min(sign * x, 0)]
        for image, sign in ((before, -1), (after, 1))
    )
    first, second = (cv2.resize(part, (CUT_SIDE,) * 2, interpolation=cv2.INTER_AREA) for part in parts)
    return _change(first, second) > CUT_CHANGE


def _change(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.median(cv2.absdiff(first, second).max(axis=2)))


class Flow:
    """For each pixel of a thumbnail, the way back to where it was in the last one."""

    def __init__(self) -> None:
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._dis.setFinestScale(1)
        self._last: np.ndarray | None = None

    def __call__(self, thumbnail: np.ndarray) -> np.ndarray:
        last, self._last = self._last, grey(thumbnail)
        if last is None:
            return np.zeros((SIDE, SIDE, 2), np.float32)
        return self._dis.calc(self._last, last, None)  # type: ignore[call-overload]


def moved(last: np.ndarray, flow: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """A picture of the last frame, of any size, as it would be now."""
    height, width = last.shape[:2]
    x, y = cv2.split(cv2.resize(flow, (width, height)))
    x = x * np.float32(width / SIDE) + np.arange(width, dtype=np.float32)
    y = y * np.float32(height / SIDE) + np.arange(height, dtype=np.float32)[:, None]
    return cv2.remap(last, x, y, cv2.INTER_LINEAR, borderMode=border)


def grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
