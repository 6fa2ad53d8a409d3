"""The first run of a command after installing, when nothing is compiled yet, and the second."""

import os
import tempfile

from timings.clock import once, row
from timings.commands import command

LINES = ("corridor", "train TMaze", "analyze Corridor", "analyze TMaze")


def rows():
    for line in LINES:
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
            first, second = (
                once(command(f"{line} --out {out}", cwd=folder, env=environment)) for out in "ab"
            )
            yield row(f"the first `{line}`", first, "the second", second)
