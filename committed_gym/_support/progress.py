"""A progress bar that appears only on a terminal, and only once the work has proved slow."""

import sys
import time
from typing import Any, Self

from committed_gym._support import checks


class Progress:
    """A context manager. `show(done)` moves the bar toward `total`."""

    def __init__(self, label: str, total: int, enabled: bool | None = None) -> None:
        self._label, self._total = checks.printable(label), total
        self._enabled = (
            sys.stderr is not None and sys.stderr.isatty() if enabled is None else enabled
        )
        self._due = time.monotonic() + 0.3
        self._bar: Any = None

    def show(self, done: int) -> None:
        """Say how much is done."""
        if self._bar is None and self._enabled and time.monotonic() >= self._due:
            from rich import console, markup, progress

            self._bar = progress.Progress(console=console.Console(stderr=True), transient=True)
            self._task = self._bar.add_task(markup.escape(self._label), total=self._total)
            self._bar.start()
        if self._bar is not None:
            self._bar.update(self._task, completed=done)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()
