"""From what a user names to live sources."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from deploy.errors import CamosegError
from deploy.files import InputGuard, read_text, require_file
from deploy.passwords import URL, shown_url
from deploy.sources.base import LiveSource
from deploy.sources.camera import camera_source

SCHEMES = ("rtsp", "rtsps", "http", "https")


def is_live(given: str | Path) -> bool:
    """A URL, or a camera's device file."""
    return bool(URL.fullmatch(str(given))) or (str(given).startswith(("/dev/video", "/dev/v4l/")))


def read_streams(path: Path, outputs: Sequence[str | None]) -> list[str]:
    """A URL a line; blank lines and those that start with # are left out. None of `outputs` may be that file."""
    InputGuard([require_file(path)]).check_all(Path(place) for place in outputs if place and Path(place).is_file())
    lines = {number: line.strip() for number, line in enumerate(read_text(path).splitlines(), 1)}
    urls = {number: line for number, line in lines.items() if line and not line.startswith("#")}
    if wrong := [number for number, url in urls.items() if not is_live(url)]:
        raise CamosegError(f"{path}: line {wrong[0]} is not a URL")
    return list(urls.values())


def live_sources(
    named: Sequence[str | Path], cameras: Sequence[int], pipelines: Sequence[str], timeout: float
) -> list[LiveSource]:
    if not 0 < timeout <= 3600:
        raise CamosegError(f"the timeout must be above 0 and at most 3600 seconds, not {timeout}")
    sources = [camera_source(index, f"camera{index}", timeout) for index in dict.fromkeys(cameras)]
    for number, given in enumerate(map(str, named), 1):
        if URL.fullmatch(given):
            sources.append(_stream_source(given, number, [source.label for source in sources], timeout))
        else:
            sources.append(camera_source(given, f"device{number}", timeout))
    for number, pipeline in enumerate(pipelines, 1):
        from deploy.sources.gstreamer import gstreamer_source

        sources.append(gstreamer_source(pipeline, number, timeout))
    return sources


def _stream_source(url: str, number: int, taken: Sequence[str], timeout: float) -> LiveSource:
    from deploy.sources.stream import connect_stream  # a camera need not wait for FFmpeg to load

    label, (scheme, _, rest) = shown_url(url), url.partition("://")
    if scheme.lower() not in SCHEMES:
        raise CamosegError(f"{label}: is not supported; a stream's URL starts with one of {', '.join(SCHEMES)}")
    try:
        parts = urlsplit(url)
        readable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        readable = False
    if not readable:
        raise CamosegError(f"{label}: has no valid host and port; in a password, write / ? # as %2F %3F %23")
    label = f"{label} ({number})" if label in taken else label
    return LiveSource("live", label, f"stream{number}", partial(connect_stream, f"{scheme.lower()}://{rest}", timeout))
