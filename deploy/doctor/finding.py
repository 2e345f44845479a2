"""What a check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "problem"]  # a note is a limit of this machine, or a part that is not installed
    text: str
    fix: str = ""
