"""A run's figures, round by round: `log.jsonl`, and the curves drawn from it."""

import io
import json
from collections.abc import Collection
from pathlib import Path

from matplotlib.figure import Figure

from deploy.errors import CamosegError
from deploy.files import read_text, write_atomically

Row = dict[str, float]
CHANCE = 0.5  # of one validation photo's Dice: by this much, a round is ahead of another by chance
CURVES = ("dice", "s_measure", "detection_rate", "false_alarm_rate")


def merit(row: Row) -> float:
    """What the best round is chosen by."""
    return row["dice"] - row.get("false_alarm_rate", 0)


class History:
    """Rows after `step` are from work that a kill undid. Only those at `round_ends` can be the best."""

    def __init__(self, output: Path, step: int, round_ends: Collection[int]) -> None:
        self.path, self.round_ends = output / "log.jsonl", round_ends
        try:
            rows = [json.loads(line) for line in read_text(self.path).splitlines()] if self.path.exists() else []
            self.rows: list[Row] = [row for row in rows if row["step"] <= step]
        except (ValueError, KeyError, TypeError) as error:
            raise CamosegError(f"{self.path}: is damaged, so the run cannot go on") from error

    def add(self, row: Row) -> None:
        self.rows.append(row)
        write_atomically(self.path, "".join(json.dumps(row) + "\n" for row in self.rows).encode())

    @property
    def best(self) -> Row | None:
        """The latest that is behind no other by more than chance: on a few photos, the highest is mostly the luckiest.

        A stop within a round does not compete, as an unbroken run would not have it.
        """
        rows = [row for row in self.rows if "dice" in row and row["step"] in self.round_ends]
        highest = max(map(merit, rows), default=0)
        return next((row for row in reversed(rows) if merit(row) >= highest - CHANCE / row["images"]), None)

    def draw(self) -> None:
        names = list(dict.fromkeys(name for row in self.rows for name in row))
        panels = {
            "Training losses": [name for name in names if name.endswith("_loss")],
            "Validation": [name for name in CURVES if name in names],
        }
        panels = {title: shown for title, shown in panels.items() if shown}
        if not panels:
            return
        figure = Figure(figsize=(5.5 * len(panels), 4))
        for axes, (title, shown) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
            for name in shown:
                points = [(row["step"], row[name]) for row in self.rows if name in row]
                axes.plot(*zip(*points, strict=True), marker=".", label=name)
            if self.best:
                axes.axvline(self.best["step"], color="grey", linestyle=":", label="best")
            axes.set(title=title, xlabel="step")
            axes.grid(alpha=0.3)
            axes.legend()
        figure.savefig(picture := io.BytesIO(), format="png")
        write_atomically(self.path.with_name("curves.png"), picture.getvalue())
