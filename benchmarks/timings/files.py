"""Reading .POMDP files of 273 kB, the size of a large public one, and of ten times that."""

import tempfile
from pathlib import Path

from committed_gym import Model
from random_models import random_model
from timings.analysis import peak
from timings.clock import megabytes, row, side_by_side, versus


def rows():
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("large.pomdp", "small.pomdp")]
        for path, states in zip(paths, (3100, 330), strict=True):
            random_model(0, states, 27, 4, discount=0.95).to_pomdp(path)
        large, small = (path.stat().st_size for path in paths)
        works = [lambda path=path: Model.from_pomdp(path) for path in paths]
        scaled = f"{megabytes(small)}, scaled up"
        times, sizes = side_by_side(*works), [peak(work) for work in works]
        yield row(f"read {megabytes(large)}", times[0], scaled, times[1] * large / small)
        yield row("its peak memory", sizes[0], scaled, sizes[1] * large / small, megabytes)
        model = Model.from_pomdp(paths[0], observe_start=True)
        yield versus("write it", lambda: model.to_pomdp(paths[1]), "reading", works[0])
