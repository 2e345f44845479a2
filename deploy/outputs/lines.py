"""A file of JSON lines, each of which is there whole or not at all."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from deploy.files import writing


class JsonLines:
    """To a file, which is opened at the first line, or with no path to standard output.

    `size` is how many bytes of an earlier file are kept; it then counts on.
    """

    def __init__(self, path: Path | None, size: int = 0) -> None:
        self.path, self.size = path, size
        self._file: BinaryIO | None = None

    def open(self) -> None:
        if self.path and self._file is None:
            with writing(self.path):
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self.path.open("ab", buffering=0)
                if self.path.is_file():  # not a pipe or a device
                    self._file.truncate(self.size)

    def write(self, record: dict[str, Any]) -> None:
        self.open()
        if self.path is None or self._file is None:
            with writing("standard output"):
                print(json.dumps(record) + "\n", end="", flush=True)
            return
        line = rest = (json.dumps(record) + "\n").encode()
        with writing(self.path):
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError:
                with suppress(OSError):
                    self._file.truncate(self.size)
                raise
        self.size += len(line)

    def close(self) -> None:
        if self._file:
            self._file.close()
