"""A run on files: which they are, where their results go, and which of them an earlier run has finished."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deploy.cache import cache_path, is_writable
from deploy.command import model_paths
from deploy.errors import CamosegError
from deploy.files import InputGuard
from deploy.outputs.journal import Journal, Row, read_header
from deploy.outputs.plan import Plan, Targets, new_output_folder
from deploy.sources.files import DEFAULT_OUTPUT_ROOT, file_sources

JOURNAL_NAME = ".journal.jsonl"


class Batch:
    """`settings` are all that changes a result: only a run with the same ones, sources and outputs can be resumed."""

    def __init__(
        self, paths: Sequence[str | Path], targets: Targets, settings: dict[str, Any], *, resume: bool
    ) -> None:
        self._is_collection = len(paths) > 1 or Path(paths[0]).is_dir()
        models = model_paths(settings)
        self._settings = {
            "sources": [str(Path(path).absolute()) for path in paths],
            "models": [path.stat().st_mtime_ns for path in models if path.exists()],
            "options": {name: str(value) for name, value in settings.items()},
        }
        self.targets = (self._earlier_targets(targets) if resume else None) or targets
        earlier = self._header(self.targets) if resume else {}
        if resume and not earlier:
            raise CamosegError("--resume: no earlier run had these sources, outputs and options")
        # Output folders inside the sources' folder held no input when the run began, so they hold none now.
        own_folders = [Path(folder) for folder in earlier.get("own_folders", [])]
        self.all = self.left = file_sources(paths, own_folders)
        self._guard = InputGuard([*(source.path for source in self.all), *models])
        self.done: list[Row] = []
        self._plan: Plan | None = None
        if self.targets.named:
            self._plan, journal = self._make_plan()
            if resume:
                self.left, self.done = journal.resume(self.all), list(journal.rows)

    @property
    def can_resume(self) -> bool:
        return self._journal_path(self.targets) is not None

    def plan(self) -> Plan:
        """With no target named, every output goes into a new folder, which is made only now."""
        if self._plan is None:
            self.targets = Targets.everything_in(new_output_folder(), report=self._is_collection)
            self._plan, _ = self._make_plan()
        return self._plan

    def _make_plan(self) -> tuple[Plan, Journal]:
        plan = Plan(self.all, self._guard, self.targets)
        folders = {Path(place).resolve() for place in self.targets.named.values()}
        for folder in map(Path.resolve, {source.path.parent for source in self.all}):
            folders -= {folder, *folder.parents}
        header = {"run": self._identity(self.targets), "own_folders": sorted(map(str, folders))}
        plan.add_journal(journal := Journal(self._journal_path(self.targets), header, plan.lines))
        return plan, journal

    def _identity(self, targets: Targets) -> dict[str, Any]:
        return self._settings | {"outputs": {name: str(Path(path).absolute()) for name, path in targets.named.items()}}

    def _journal_path(self, targets: Targets) -> Path | None:
        """In the report's folder, or else in the cache. Outputs hold one run, so they have one journal."""
        if targets.report:
            return Path(targets.report, JOURNAL_NAME)
        path = cache_path(".jsonl", json.dumps(self._identity(targets)["outputs"]))
        return path if self._is_collection and targets.named and is_writable(path.parent) else None

    def _header(self, targets: Targets) -> dict[str, Any]:
        header = read_header(path) if (path := self._journal_path(targets)) else {}
        return header if header.get("run") == self._identity(targets) else {}

    def _earlier_targets(self, named: Targets) -> Targets | None:
        """With none named, those of the latest such run."""
        folders = [] if named.named else Path(DEFAULT_OUTPUT_ROOT).glob("run-*")
        latest_first = sorted(folders, key=lambda folder: (len(folder.name), folder.name), reverse=True)
        return next(filter(self._header, (Targets.everything_in(folder, report=True) for folder in latest_first)), None)
