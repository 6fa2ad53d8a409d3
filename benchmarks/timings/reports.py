"""The report, an episode with its losses, and a picture, for some of our envs."""

import io
from functools import partial

from committed_gym import analysis
from committed_gym.drawing import draw, play
from timings.clock import duration, make, once

ENVS = "TMaze", "CheeseMaze", "Tiger", "Hallway"
HEADER = "", *ENVS
JOBS = {
    "`analyze`": lambda env, **limit: analysis.analyze(env, **limit),
    "`play`, 20 steps": lambda env, **limit: str(play(env, steps=20, **limit)),
    "`draw`, as a PNG": lambda env, **_: draw(env).figure.savefig(io.BytesIO(), format="png"),
}


def rows():
    for what, job in JOBS.items():
        # Optima are remembered, so the call that compiles gets another horizon.
        for name in ENVS:
            job(make(name, horizon=make(name).horizon + 1), seconds=2)
        yield what, *(duration(once(partial(job, make(name)))) for name in ENVS)
