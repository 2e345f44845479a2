"""Writing H.264 video that keeps the source's timestamps."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

TIME_BASE = Fraction(1, 90_000)
BT601 = 6  # FFmpeg's number for the colour matrix that OpenCV converts with


class VideoWriter:
    """The first image sets the size. H.264 needs even sides, so an odd one gains a copy of its last row or column."""

    def __init__(self, path: Path, size_hw: tuple[int, ...]) -> None:
        self.height, self.width = size_hw[:2]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("wb").close()  # FFmpeg would report a path that cannot be written only frames later
        self.container = av.open(str(path.resolve()), "w")
        # With no B-frames, packets leave in frame order, so the gap to each one's successor is its duration.
        self.stream = self.container.add_stream("libx264", options={"preset": "superfast", "crf": "22", "bf": "0"})
        codec = self.stream.codec_context
        codec.width, codec.height = self.width + self.width % 2, self.height + self.height % 2
        codec.pix_fmt, codec.colorspace = "yuv420p", BT601
        codec.thread_type = "SLICE"  # with a frame to each thread, 1080p would take 20 MB for each core
        self.stream.time_base = codec.time_base = TIME_BASE
        self.last_pts: int | None = None
        self.shift = 0
        self.duration = round(1 / (25 * TIME_BASE))

    def write(self, image: np.ndarray, time: float) -> None:
        if image.shape[:2] != (self.height, self.width):
            image = cv2.resize(image, (self.width, self.height))
        if self.height % 2 or self.width % 2:
            image = cv2.copyMakeBorder(image, 0, self.height % 2, 0, self.width % 2, cv2.BORDER_REPLICATE)
        pts = round(time / TIME_BASE) + self.shift
        if self.last_pts is not None:
            if pts <= self.last_pts:  # the source's clock jumped back, as in joined recordings: carry on from here
                self.shift += self.last_pts + self.duration - pts
                pts = self.last_pts + self.duration
            self.duration = pts - self.last_pts
        self.last_pts = pts
        frame = av.VideoFrame.from_ndarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).view(np.uint8), "yuv420p")
        frame.pts, frame.time_base = pts, TIME_BASE
        self._encode(frame)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self.stream.encode(frame):
            packet.duration = self.duration  # the muxer uses only the last one; without it, players drop that frame
            self.container.mux(packet)

    def close(self) -> None:
        with self.container:
            self._encode(None)
