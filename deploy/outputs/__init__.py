"""Where results go, and the check that none of it lands on an input."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from deploy.errors import CamosegError
from deploy.files import InputGuard
from deploy.images import IMAGE_SUFFIXES
from deploy.outputs.sinks import JsonSink, MaskSink, OverlaySink, Sink
from deploy.sources import DEFAULT_OUTPUT_ROOT, VIDEO_SUFFIXES
from deploy.sources.base import Source

H264_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv")


def new_output_folder() -> Path:
    """`camoseg-output/run-N`, made here, so that no other run, earlier or at the same time, shares it."""
    Path(DEFAULT_OUTPUT_ROOT).mkdir(exist_ok=True)
    number = 1
    while True:
        folder = Path(DEFAULT_OUTPUT_ROOT, f"run-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        number += 1


def file_sinks(
    sources: Sequence[Source],
    guard: InputGuard,
    output: str | Path | None,
    masks: str | Path | None,
    json: str | Path | None,
) -> list[Sink]:
    """The sinks for these options. Raises if a path is unusable, before anything is written."""
    sinks: list[Sink] = []
    planned: list[Path] = []
    if output:
        overlays = _overlay_paths(sources, Path(output))
        planned += overlays.values()
        sinks.append(OverlaySink(overlays))
    if masks:

        def mask_path(source: Source, index: int) -> Path:
            return guard.check(Path(masks, source.name + (".png" if source.kind == "image" else f"_{index:09d}.png")))

        planned += (mask_path(source, 0) for source in sources)
        sinks.append(MaskSink(mask_path))
    if json == "-":
        sinks.append(JsonSink(None))
    elif json:
        planned.append(Path(json))
        sinks.append(JsonSink(Path(json)))
    guard.check_all(planned)
    return sinks


def _overlay_paths(sources: Sequence[Source], output: Path) -> dict[Source, Path]:
    """`output` is a file if it is named like an image or a video, and else a folder."""
    suffix = output.suffix.lower()
    if output.is_dir() or suffix not in IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".gif"}:
        return {source: output / (source.name + (".jpg" if source.kind == "image" else ".mp4")) for source in sources}
    if len(sources) > 1:
        raise CamosegError(f"{output}: {len(sources)} sources need a folder as --output, not one file")
    allowed = sorted(IMAGE_SUFFIXES) if sources[0].kind == "image" else H264_SUFFIXES
    if suffix not in allowed:
        raise CamosegError(f"{output}: the overlay of {sources[0].label} must end in one of {', '.join(allowed)}")
    return {sources[0]: output}
