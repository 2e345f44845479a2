"""A CSV file that a spreadsheet opens as it was meant."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from deploy.files import write_atomically


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """A cell is blank where its row has no such key."""
    text = io.StringIO()
    csv.writer(text).writerows([columns, *([_cell(row.get(key)) for key in columns] for row in rows)])
    # The byte-order mark tells Excel that it is UTF-8. A file's name may not be.
    write_atomically(path, text.getvalue().encode("utf-8-sig", "backslashreplace"))


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return round(value, 4) if isinstance(value, float) else value
