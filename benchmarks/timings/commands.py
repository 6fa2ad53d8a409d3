"""Whole commands, each in a new process, with a warm numba cache and with an empty one."""

import os
import tempfile
from pathlib import Path

from timings.clock import once, python, row, versus

LIGHT = "import gymnasium, tyro"
HEAVY = f"{LIGHT}, numba, scipy.sparse.linalg, matplotlib.figure, rich, joblib"
SWEEP = 'steps = 1000\nseeds = 100\n[[envs]]\nid = "TMaze"\n[[agents]]\nname = "committed-q"'


def rows():
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}}
        Path(folder, "sweep.toml").write_text(SWEEP)

        def command(line):
            return lambda: python("-m", "committed_agents", *line.split(), **options)

        def first(what, line):
            return row(what, once(command(line)), "the second run", once(command(line)))

        yield first("`corridor`, empty cache", "corridor")
        yield first("then `train` on a new table shape, 200,000 steps", "train SuttonMaze")
        yield first("then the same with 20 million steps", "train SuttonMaze --seeds 1000")
        yield first("then the first `analyze`", "analyze TMaze")
        for line, imports in {
            "--help": LIGHT,
            "list": LIGHT,
            "corridor": HEAVY,
            "train TMaze": HEAVY,
            "analyze Fig4Gadget": HEAVY,
            "analyze SuttonMaze": HEAVY,
            "analyze Corridor --length 1000": HEAVY,
            "sweep sweep.toml --out sweep": LIGHT,
            "report sweep": HEAVY,
        }.items():
            name = "light imports" if imports == LIGHT else "all imports"
            yield versus(
                f"`{line}`", command(line), name, lambda code=imports: python("-c", code), repeats=3
            )
