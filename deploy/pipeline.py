"""Sources to outputs. Decoding, inference, finding objects and writing each have threads of their own."""

import logging
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tqdm import tqdm

from deploy.errors import CamosegError, first_line
from deploy.files import InputGuard
from deploy.interrupts import on_interrupt
from deploy.outputs import file_sinks, new_output_folder
from deploy.prefetch import Prefetch, in_lanes
from deploy.result import Result, make_result
from deploy.segmenter import Segmenter
from deploy.sources import camera_source, file_sources
from deploy.sources.base import Frame, Source

log = logging.getLogger("camoseg")
QUEUE_DEPTH = 3


@dataclass
class Summary:
    frames: int = 0
    frames_with_objects: int = 0
    seconds: float = 0.0
    failures: list[str] = field(default_factory=list)  # one message per source that could not be read whole
    interrupted: bool = False

    def __str__(self) -> str:
        rate = self.frames / self.seconds if self.seconds else 0
        return f"objects in {self.frames_with_objects} of {self.frames} frames, at {rate:.1f} frames a second"


def run(
    paths: str | Path | Sequence[str | Path] = (),
    *,
    camera: int | None = None,
    output: str | Path | None = None,
    masks: str | Path | None = None,
    json: str | Path | None = None,
    view: bool = False,
    port: int = 0,
    max_frames: int | None = None,
    **model_options: Any,
) -> Summary:
    """Segment files or a camera, as `camoseg run` does. `model_options` are the arguments of `Segmenter`.

    With no output named, a camera gets the live view, and files get every output, in a new folder.
    A source that cannot be read is logged and listed in the summary, and the others are still done.
    """
    if bool(paths) == (camera is not None):
        raise CamosegError("give images, videos or folders, or else --camera N; to try it out, --sample")
    live = camera is not None
    paths = [paths] if isinstance(paths, str | Path) else paths
    sources = file_sources(paths) if camera is None else [camera_source(camera)]
    guard = input_guard(sources, model_options)
    sinks = file_sinks(sources, guard, output, masks, json)
    written = [str(path) for path in (output, masks, json) if path and path != "-"]

    summary, depth = Summary(), 1 if live else QUEUE_DEPTH
    with ExitStack() as stack:
        frames = stack.enter_context(closing(Prefetch(read_frames(sources, summary.failures), depth, drop_oldest=live)))
        if (first := next(frames, None)) is None:  # before the model, whose first start can take minutes
            return summary
        segmenter = Segmenter(**model_options)
        if not sinks and not live:
            folder = new_output_folder()
            sinks, written = (
                file_sinks(sources, guard, folder, folder / "masks", folder / "objects.jsonl"),
                [str(folder)],
            )
        if view or not sinks:
            from deploy.outputs.live_view import LiveView  # slow to import

            sinks.append(LiveView(segmenter.description, port))
        for sink in sinks:
            stack.callback(sink.close)

        start = time.monotonic()
        wanted = islice(chain([first], frames), max_frames)
        results = stack.enter_context(closing(Prefetch(segment_frames(wanted, segmenter, depth), 1)))
        stack.callback(frames.close)  # early, so that the inference thread is not left waiting for a frame
        stack.enter_context(on_interrupt(lambda: _stop(frames, summary)))  # ends the input, so every output is whole
        total = min(filter(None, (_count_frames(sources), max_frames)), default=None)
        for frame, result in tqdm(results, total=total, unit="frame", disable=None, leave=False):
            for sink in sinks:
                sink.write(frame, result)
            summary.frames += 1
            summary.frames_with_objects += bool(result.objects)
    summary.seconds = time.monotonic() - start
    log.info("%s%s", summary, f"; wrote {', '.join(written)}" if written else "")
    return summary


def input_guard(sources: Sequence[Source], model_options: dict[str, Any]) -> InputGuard:
    models = [Path(model_options[key]) for key in ("model", "onnx") if model_options.get(key)]
    return InputGuard([source.path for source in sources if source.path] + models)


def read_frames(sources: Sequence[Source], failures: list[str]) -> Generator[Frame, None, None]:
    """A source that cannot be read is logged and added to `failures`."""
    for source in sources:
        try:
            with closing(source.read()) as images:
                for index, (seconds, image) in enumerate(images):
                    yield Frame(source, index, seconds, image)
        except (CamosegError, OSError) as error:
            message = str(error) if isinstance(error, CamosegError) else f"{source.label}: {first_line(error)}"
            failures.append(message)
            with tqdm.external_write_mode():
                log.error("error: %s", message)


def segment_frames(
    frames: Iterator[Frame], segmenter: Segmenter, depth: int = QUEUE_DEPTH
) -> Generator[tuple[Frame, Result], None, None]:
    """In order. The backend has as many frames at once as it has lanes, and works ahead of the caller."""
    inferring = in_lanes(lambda frame: segmenter.infer(frame.image), frames, segmenter.network.lanes)
    with closing(Prefetch(inferring, depth)) as inferred:
        for frame, outputs in inferred:
            yield frame, make_result(outputs.result(), frame.image.shape, segmenter.threshold)


def _count_frames(sources: Sequence[Source]) -> int | None:
    """For the progress bar. None where it is unknown, or would mean opening a whole card of videos first."""
    videos = [source.path for source in sources if source.kind == "video" and source.path]
    if sources[0].kind == "camera" or len(videos) > 20:
        return None
    total = len(sources) - len(videos)
    for path in videos:
        from deploy.sources.video import count_frames

        if (count := count_frames(path)) is None:
            return None
        total += count
    return total


def _stop(frames: Prefetch[Frame], summary: Summary) -> None:
    summary.interrupted = True
    threading.Thread(target=frames.close, daemon=True).start()  # a signal handler must not wait on a lock
