"""Overlays, masks and JSON lines. Each opens its file at its first result, so a run that fails early changes none."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TextIO

import numpy as np

from deploy.images import write_image
from deploy.outputs.overlay import draw_overlay
from deploy.result import Result
from deploy.sources.base import Frame, Source

if TYPE_CHECKING:
    from deploy.outputs.video import VideoWriter


class Sink(Protocol):
    def write(self, frame: Frame, result: Result) -> None: ...

    def close(self) -> None: ...


class OverlaySink:
    """An image per image, and a video per video or camera."""

    def __init__(self, paths: dict[Source, Path]) -> None:
        self.paths = paths
        self.source: Source | None = None
        self.writer: VideoWriter | None = None

    def write(self, frame: Frame, result: Result) -> None:
        if frame.source is not self.source:
            self.close()
            self.source = frame.source
        overlay = draw_overlay(frame.image, result)
        if frame.source.kind == "image":
            write_image(self.paths[frame.source], overlay)
            return
        if self.writer is None:
            from deploy.outputs.video import VideoWriter  # photos need not wait for FFmpeg to load

            self.writer = VideoWriter(self.paths[frame.source], overlay.shape)
        self.writer.write(overlay, frame.time)

    def close(self) -> None:
        writer, self.writer = self.writer, None
        if writer:
            writer.close()


class MaskSink:
    """A PNG per frame: 255 on the reported objects, 0 elsewhere."""

    def __init__(self, path_of: Callable[[Source, int], Path]) -> None:
        self.path_of = path_of

    def write(self, frame: Frame, result: Result) -> None:
        write_image(self.path_of(frame.source, frame.index), result.mask.view(np.uint8) * np.uint8(255))

    def close(self) -> None:
        pass


def frame_record(frame: Frame, result: Result) -> dict[str, Any]:
    return {
        "source": frame.source.label,
        "frame": frame.index,
        "time": round(frame.time, 6),
        "width": frame.image.shape[1],
        "height": frame.image.shape[0],
        "objects": [{"box": o.box, "area": o.area, "score": round(o.score, 4)} for o in result.objects],
    }


class JsonSink:
    """A line per frame, to a file or, with no path, to standard output."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.file: TextIO | None = None

    def write(self, frame: Frame, result: Result) -> None:
        if self.path and self.file is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.file = self.path.open("w", encoding="utf-8")
        print(json.dumps(frame_record(frame, result)), file=self.file or sys.stdout, flush=True)

    def close(self) -> None:
        if self.file:
            self.file.close()
