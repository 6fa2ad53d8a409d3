"""A sweep's folder: `sweep.json` lists its cells, and `runs/KEY/` holds each one's blocks.

Versions 1 and 2 both wrote format 1. Version 2 added `runs/defaults.json`. Format 3 names the
command that the folder belongs to, and adds `runs/probes.json`, which has the dry runs.
Since version 4, a cell on a model has `scoring`, which is also in the names of its blocks.
"""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from committed_agents.results.run import Run, merged
from committed_agents.studies.outputs import set_aside
from committed_agents.training.job import checked_seeds
from committed_gym import suite
from committed_gym.policies.storage import NewerFormatError, check_format
from committed_gym.utils.checks import Ints
from committed_gym.utils.files import PathLike, replacing, writable_folder

FORMAT = 3

_UNREADABLE = (json.JSONDecodeError, LookupError, TypeError, UnicodeError)


@dataclass(frozen=True)
class Cell:
    """One env with one agent.

    Attributes:
        key: A hash of all that determines a seed's result.
        group: A name shared by the agents that differ only in swept settings.
        varied: The swept values, such as {"env.length": 5}.
        seeds: A count or a list.
        scoring: How its scores are sampled, if they are. Exact ones do not depend on that, so it is
            no part of the key.
    """

    key: str
    env: str
    agent: str
    group: str
    varied: dict[str, Any]
    seeds: int | list[int]
    scoring: str = ""


class Store:
    """Reads and writes one folder. A stored block is never changed or deleted.

    Attributes:
        command: "sweep" or "benchmark". Neither may write to the other's folder.
        damaged: The blocks that could not be read so far.
    """

    def __init__(self, folder: PathLike, command: str = "sweep") -> None:
        self.folder, self.command = Path(folder), command
        self.damaged: list[Path] = []

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other sweeps out. The lock is lifted if this process dies."""
        import filelock

        lock = filelock.FileLock(writable_folder(self.folder) / "sweep.lock", blocking=False)
        try:
            held = lock.acquire()
        except filelock.Timeout:
            raise OSError(
                f"another sweep is running in {self.folder}. Wait, or use another folder"
            ) from None
        with held:
            if (owner := self._owner()) != self.command:
                raise ValueError(
                    f"{self.folder} holds a {owner}, whose list of runs this {self.command} would "
                    "replace. Use another folder"
                )
            yield

    def write_cells(self, cells: Sequence[Cell], defaults: Mapping[str, Any]) -> None:
        """Record what the sweep now consists of, and the defaults that its keys leave out."""
        path, remembered = self.folder / "sweep.json", self.folder / "runs" / "defaults.json"
        if path.exists():
            try:
                self._listing()  # raises if it is a newer release's
                if not remembered.exists():  # version 1, whose keys no sweep can find again
                    set_aside(path, ".version-1.json")
            except _UNREADABLE:
                set_aside(path, ".damaged")
        listed = [dataclasses.asdict(cell) for cell in cells]
        _write(remembered, defaults)
        _write(path, {"format": FORMAT, "command": self.command, "cells": listed})

    def defaults(self) -> dict[str, Any]:
        """What `write_cells` was last given. If that is lost, today's defaults take its place."""
        try:
            found = json.loads((self.folder / "runs" / "defaults.json").read_bytes())
            return {name: [str(first), dict(values)] for name, (first, values) in found.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            return {}

    def write_dry_runs(self, dry_runs: Mapping[str, Sequence[Any]]) -> None:
        """Record the latest dry run under each key."""
        _write(self.folder / "runs" / "probes.json", dry_runs)

    def dry_runs(self) -> dict[str, tuple[int, int, str, bool, dict[str, Any]]]:
        """What `write_dry_runs` was last given. If that is lost, new dry runs are made."""
        try:
            found = json.loads((self.folder / "runs" / "probes.json").read_bytes())
            return {
                key: (int(seed), int(steps), str(outcome), bool(repeats), dict(files))
                for key, (seed, steps, outcome, repeats, files) in found.items()
            }
        except (OSError, ValueError, TypeError, AttributeError):
            return {}

    def cells(self) -> list[Cell]:
        """The cells of the latest sweep into this folder."""
        try:
            return [Cell(**cell) for cell in self._listing()["cells"]]
        except FileNotFoundError:
            raise ValueError(f"{self.folder} holds no sweep: it has no sweep.json") from None
        except _UNREADABLE as error:
            raise ValueError(
                f"{self.folder / 'sweep.json'} is damaged ({error}). Run the sweep again: that "
                "writes it anew and repeats no finished work"
            ) from error

    def write_block(self, cell: Cell, seeds: Ints, run: bytes) -> None:
        """Store a finished block, atomically."""
        digest = hashlib.sha256(seeds.astype("<i8").tobytes()).hexdigest()[:12]
        name = ".".join(filter(None, [f"{seeds[0]}-{digest}", cell.scoring, "run"]))
        with replacing(self.folder / "runs" / cell.key / name) as file:
            file.write(run)

    def blocks(self, cell: Cell) -> Iterator[Run]:
        """Each block of a cell that can be read, but for those that were sampled in another way."""
        for path in sorted((self.folder / "runs" / cell.key).glob("*.run")):
            try:
                if (run := Run.load(path)).exact or path.stem.partition(".")[2] == cell.scoring:
                    yield run
            except NewerFormatError:
                raise
            except ValueError:
                if path not in self.damaged:  # cells with one key read the same blocks
                    self.damaged.append(path)

    def run(self, cell: Cell) -> Run | None:
        """The finished seeds of a cell as one run, in the order in which the sweep lists them."""
        return merged(list(self.blocks(cell)), checked_seeds(cell.seeds))

    def _owner(self) -> str:
        """The command that has used this folder. Format 1 tells it by the names of the envs."""
        try:
            if (listing := self._listing())["format"] > 1:
                return str(listing["command"])
            envs = {cell["env"] for cell in listing["cells"]}
        except (FileNotFoundError, *_UNREADABLE):
            return self.command
        return "benchmark" if envs <= {task.name for task in suite.tasks()} else "sweep"

    def _listing(self) -> Any:
        path = self.folder / "sweep.json"
        listing = json.loads(path.read_text(encoding="utf-8"))
        check_format(path, listing["format"], FORMAT)
        return listing


def _write(path: Path, content: Any) -> None:
    with replacing(path, "w", encoding="utf-8") as file:
        file.write(json.dumps(content, default=str))


def load_sweep(folder: PathLike) -> dict[tuple[str, str], Run]:
    """The finished seeds of a sweep or a benchmark.

    Args:
        folder: Its output folder.

    Returns:
        A `Run` for each (env, agent), under the names that the report gives them.
    """
    store = Store(folder)
    runs = {(cell.env, cell.agent): store.run(cell) for cell in store.cells()}
    if store.damaged:
        raise ValueError(f"{store.damaged[0]} is damaged. Run the sweep again to redo its seeds")
    return {name: run for name, run in runs.items() if run is not None}
