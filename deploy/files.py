"""Reading and writing files so that a failure is one clear line and loses nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from deploy.errors import CamosegError


def require_file(path: Path) -> Path:
    """`path`, if it is a file with something in it."""
    if path.is_dir():
        raise CamosegError(f"{path}: is a folder, not a file")
    if not path.exists():
        raise CamosegError(f"{path}: no such file")
    if path.stat().st_size == 0:
        raise CamosegError(f"{path}: the file is empty")
    return path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    if path.is_dir():
        raise CamosegError(f"{path}: is a folder, not a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(data)
