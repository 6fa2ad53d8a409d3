"""Files and logs at two sizes, of which the larger is ten times the smaller."""

import tempfile
from functools import partial
from pathlib import Path

from committed_agents import CommittedQ, RegularQ, Run, compare, train
from committed_gym import Episodes, Model
from random_models import random_model
from timings.clock import duration, make, side_by_side

HEADER = "job", "time", "at ten times the size"


def jobs(folder, scale):
    folder.mkdir()
    pomdp, log, saved = (folder / name for name in ("model.pomdp", "log.csv", "a.run"))
    random_model(0, 330 * scale, 27, 4, discount=0.95).to_pomdp(pomdp)
    collect = partial(Episodes.collect, make("Hallway"), 100_000 * scale)
    agents = {"committed": CommittedQ(), "regular": RegularQ()}
    runs = {name: train(agent, "Corridor", 1000, 1000 * scale) for name, agent in agents.items()}
    return {
        "`from_pomdp`, 0.3 MB": partial(Model.from_pomdp, pomdp),
        "`Episodes.collect`, 100,000 steps of Hallway": collect,
        "their `to_csv`": partial(collect().to_csv, log),
        "their `from_csv`": partial(Episodes.from_csv, log),
        "saving and loading 1,000 seeds": lambda: runs["regular"].save(saved) or Run.load(saved),
        "the `difference` of two such runs": lambda: compare(runs).difference(*runs),
    }


def rows():
    with tempfile.TemporaryDirectory() as folder:
        small, large = (jobs(Path(folder, str(scale)), scale) for scale in (1, 10))
        for name in small:
            yield name, *map(duration, side_by_side(small[name], large[name], repeats=2))
