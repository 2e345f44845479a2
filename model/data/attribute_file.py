"""A photo's 17 attribute shares, from a text file as an editor or a spreadsheet saves it."""

import re
from pathlib import Path

from deploy.attributes import ATTRIBUTES
from deploy.errors import CamosegError
from deploy.files import read_text

_NUMBER = r"-?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"


def read_attributes(path: Path) -> tuple[float, ...] | None:
    """In a column or a row, with decimal points or commas, as shares or percentages. None if the file is blank.

    If all the attributes are named, the shares follow those names' order.
    """
    if not (text := read_text(path).strip()):
        return None
    for point in ("." if "." in text else ",", "."):
        shares = [float(number.replace(",", ".")) for number in re.findall(_NUMBER.format(re.escape(point)), text)]
        for whole in (1, 100):
            if len(shares) == len(ATTRIBUTES) and min(shares) >= 0 and abs(sum(shares) / whole - 1) < 0.1:
                return tuple(round(shares[place] / whole, 12) for place in _places(text))
    raise CamosegError(f"{path}: expected {len(ATTRIBUTES)} shares that sum to 1, one a line, such as 0.25")


def _places(text: str) -> list[int]:
    """Where each attribute stands among the names in `text`."""
    plain = (
        text.lower().replace("_", " ").replace("color", "colour").replace("zation", "sation").replace("arti", "arte")
    )
    starts = [plain.find(name) for name in ATTRIBUTES]
    return [sorted(starts).index(start) for start in starts] if min(starts) >= 0 else list(range(len(ATTRIBUTES)))
