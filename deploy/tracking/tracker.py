"""One video's frames, in order: smoothing, track numbers and events."""

from dataclasses import replace
from time import monotonic

import numpy as np

from deploy.regions import Outputs, region_box
from deploy.result import Result
from deploy.segmenter import Segmenter, as_bgr
from deploy.tracking import SMOOTH
from deploy.tracking.motion import is_cut, thumbnail
from deploy.tracking.smoothing import Smoother
from deploy.tracking.tracks import Event, Tracks


class Tracker:
    """Call it as you would the segmenter. Its objects have a `track`, and `events` holds those of the last call.

    It starts afresh at a cut, and when the size changes or the clock goes back. Several may share one segmenter.
    """

    def __init__(self, segmenter: Segmenter, *, smooth: bool = SMOOTH, least_frames: int = 2) -> None:
        self.segmenter, self.smooth = segmenter, smooth
        self.events: list[Event] = []
        self._tracks = Tracks(least_frames)
        self._smoother: Smoother | None = None
        self._last: tuple[np.ndarray, tuple[int, ...], float] | None = None

    def __call__(self, frame: np.ndarray, time: float | None = None) -> Result:
        """`time` is the frame's, in seconds; by default the present."""
        image = as_bgr(frame).copy()  # events keep it, and the caller may draw on it or read the next frame into it
        return self.update(image, self.segmenter.infer(image), monotonic() if time is None else time)

    def update(self, image: np.ndarray, outputs: Outputs, time: float) -> Result:
        """With the segmenter's raw outputs for `image`."""
        small, ended = thumbnail(image), []
        if self._last:
            last_small, last_shape, last_time = self._last
            if image.shape != last_shape or time < last_time or is_cut(last_small, small):
                ended = self.reset()
        self._last = small, image.shape, time
        if self.smooth:
            self._smoother = self._smoother or Smoother()
            x0, y0, x1, y1 = region_box(image.shape, self.segmenter.roi)
            outputs = self._smoother(thumbnail(image[y0:y1, x0:x1]) if self.segmenter.roi else small, outputs)
        result = self.segmenter.finish(outputs, image.shape)
        objects, events = self._tracks.update(result.objects, image, time)
        self.events = ended + events
        return replace(result, objects=objects)

    def reset(self) -> list[Event]:
        """Forget the past, as at a video's end. Every object that was there has left; those events are returned."""
        self._last = self._smoother = None
        self.events = self._tracks.end_all()
        return self.events
