"""Where frames come from: images, folders, video files and cameras."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from deploy.errors import CamosegError
from deploy.files import require_file
from deploy.images import is_image, read_image
from deploy.sources.base import Source, TimedImages
from deploy.sources.camera import capture_camera

DEFAULT_OUTPUT_ROOT = "camoseg-output"
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".3gp", ".h264"}
)
# Phones store these as tiles, and FFmpeg would give the first tile as if it were the photo.
TILED_SUFFIXES = frozenset({".heic", ".heif", ".avif"})


def camera_source(index: int) -> Source:
    if not 0 <= index < 100:  # OpenCV reads the hundreds as the choice of a driver
        raise CamosegError(f"camera {index}: the number must be from 0 to 99")
    return Source("camera", f"camera {index}", f"camera{index}", partial(capture_camera, index))


def file_sources(paths: Sequence[str | Path]) -> list[Source]:
    """A source per file. A folder stands for the images and videos in and below it, in name order."""
    files = [file for path in paths for file in _expand(path)]
    names = _unique_names([relative for _, relative in files])
    return [
        Source("image" if is_image(path) else "video", str(path), name, partial(_read_file, path), path)
        for (path, _), name in zip(files, names, strict=True)
    ]


def _read_file(path: Path) -> TimedImages:
    if path.suffix.lower() in TILED_SUFFIXES:
        raise CamosegError(f"{path}: this photo format is not supported; save it as JPEG")
    if is_image(path):
        yield 0.0, read_image(path)
    else:
        from deploy.sources.video import decode_video  # photos need not wait for FFmpeg to load

        yield from decode_video(path)


def _expand(given: str | Path) -> list[tuple[Path, Path]]:
    """Each file, and its path relative to what was given."""
    if "://" in str(given):  # not repeated, as it may hold a password
        raise CamosegError(f"{str(given).split('://')[0]}:// sources are not supported; give a file, folder or camera")
    path = Path(given)
    if not path.is_dir():
        return [(require_file(path), Path(path.name))]
    files = [(file, file.relative_to(path)) for file in sorted(_walk(path))]
    if not files:
        raise CamosegError(f"{path}: holds no images or videos")
    return files


def _walk(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        for entry in entries:
            path = folder / entry.name
            if entry.name.startswith(".") or entry.name == DEFAULT_OUTPUT_ROOT:
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(path)
            elif is_image(path) or path.suffix.lower() in VIDEO_SUFFIXES | TILED_SUFFIXES:
                yield path


def _unique_names(paths: Sequence[Path]) -> list[str]:
    """Paths without their suffix; with it where two would clash; numbered where even that clashes.

    Case is ignored, as memory cards and most laptops ignore it.
    """
    stems = [path.with_suffix("").as_posix() for path in paths]
    suffixes = Counter(
        stem for stem, _ in {(s.casefold(), p.suffix.lower()) for s, p in zip(stems, paths, strict=True)}
    )
    names, taken = [], set()
    for stem, path in zip(stems, paths, strict=True):
        name = base = stem if suffixes[stem.casefold()] == 1 else path.as_posix()
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{base}-{number}"
        taken.add(name.casefold())
        names.append(name)
    return names
