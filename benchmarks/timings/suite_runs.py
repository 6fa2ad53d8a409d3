"""`benchmark` with a compiled agent and 10 seeds, on two workers, against its time limits."""

import tempfile

from committed_agents import benchmark
from timings.clock import once, row


def rows():
    def run(out, **filters):
        return once(lambda: benchmark("committed-q-lambda", out, workers=2, **filters))

    with tempfile.TemporaryDirectory() as folder:
        run(f"{folder}/compiles", difficulty="easy")
        yield row("the reactive track", run(f"{folder}/a", track="reactive"), "the target", 60)
        yield row("the whole suite", run(f"{folder}/b"), "the target", 300)
        yield row("the same again, with nothing to train", run(f"{folder}/b"), "the target", 300)
