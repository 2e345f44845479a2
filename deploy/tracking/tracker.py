"""One video's frames, in order: smoothing, close-ups, track numbers and events."""

from dataclasses import replace
from time import monotonic

import numpy as np

from deploy.regions import Outputs, region_box
from deploy.result import Result
from deploy.segmenter import Segmenter, as_bgr
from deploy.tracking import SMOOTH
from deploy.tracking.motion import Flow, is_cut, thumbnail
from deploy.tracking.smoothing import Smoother
from deploy.tracking.tracks import Event, Tracks
from deploy.tracking.zoom import Zoom


class Tracker:
    """Call it as you would the segmenter. Its objects have a `track`, and `events` holds those of the last call.

    It starts afresh at a cut, and when the size changes or the clock goes back. Several may share one segmenter.
    `zoom` looks closer at small things that move; by default only with the model "default".
    """

    def __init__(
        self, segmenter: Segmenter, *, smooth: bool = SMOOTH, zoom: bool | None = None, least_frames: int = 2
    ) -> None:
        self.segmenter, self.smooth = segmenter, smooth
        self.zoom = segmenter.model == "default" if zoom is None else zoom
        if self.zoom:
            segmenter.load_close_ups()
        self.events: list[Event] = []
        self._tracks = Tracks(least_frames)
        self._forget()

    def _forget(self) -> None:
        self._last: tuple[np.ndarray, tuple[int, ...], float] | None = None
        self._flow, self._smoother, self._zoom = Flow(), Smoother(), Zoom(self.segmenter)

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
        x0, y0, x1, y1 = box = region_box(image.shape, self.segmenter.roi)
        if self.smooth or self.zoom:
            small = thumbnail(image[y0:y1, x0:x1]) if self.segmenter.roi else small
            flow = self._flow(small)
        result = self.segmenter.finish(self._smoother(small, flow, outputs) if self.smooth else outputs, image.shape)
        if self.zoom:
            result = self._zoom(image, box, flow, result)
        objects, events = self._tracks.update(result.objects, image, time)
        self.events = ended + events
        return replace(result, objects=objects)

    def reset(self) -> list[Event]:
        """Forget the past, as at a video's end. Every object that was there has left; those events are returned."""
        self._forget()
        self.events = self._tracks.end_all()
        return self.events
