"""Sweeps on local processes."""

import itertools
import tempfile
from pathlib import Path

from committed_agents import CommittedQ, report, sweep, train
from timings.clock import make, once, row

GRID = """
steps = {steps}
seeds = {seeds}
[[envs]]
id = "Corridor-v0"
length = {lengths}
[[agents]]
name = "committed-q"
epsilon = {epsilons}
"""


def rows():
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        file, lengths, epsilons = (
            folder / "sweep.toml",
            [5, 10, 20, 50, 100],
            [0.05, 0.1, 0.15, 0.2],
        )
        file.write_text(GRID.format(steps=400_000, seeds=1024, lengths=lengths, epsilons=epsilons))
        train(CommittedQ(), make("Corridor"), 400_000, 128)  # compiles

        def bare():
            for length, epsilon in itertools.product(lengths, epsilons):
                train(
                    CommittedQ(epsilon=epsilon),
                    make("Corridor", length=length),
                    400_000,
                    1024,
                    workers=1,
                )

        one, two = (once(lambda n=n: sweep(file, folder / str(n), workers=n)) for n in (1, 2))
        yield row("20 cells on two workers", two, "one worker", one)
        yield row("the same on one worker", one, "bare train calls", once(bare))

        times = []
        for envs in 2, 20:
            grid = {"lengths": [*range(1, envs + 1)], "epsilons": [i / 100 for i in range(100)]}
            file.write_text(GRID.format(steps=100, seeds=8, **grid))
            out = folder / f"{envs} envs"
            steps = [lambda out=out: sweep(file, out)] * 2 + [lambda out=out: report(out)]
            times.append([once(step) for step in steps])
        for what, small, large in zip(("run", "resume", "report"), *times, strict=True):
            yield row(f"{what} 2,000 tiny jobs", large, "10 × 200", 10 * small)
