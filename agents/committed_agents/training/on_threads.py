"""Runs a job on the compiled kernel: batches of seeds, on threads."""

import threading
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

import numpy as np

from committed_agents.results.run import Run
from committed_agents.tabular.lanes.trainer import Lanes, Trainer
from committed_agents.tabular.q_learning import QLearning
from committed_agents.training.exact_scores import Codes, Scorer, best_value, encode
from committed_agents.training.job import Job
from committed_agents.training.scoring import finite
from committed_gym._support.progress import Progress

# Compiled code cannot be interrupted, so one call updates about this many entries of Q.
_CALL = 2 * 10**7
# A batch's limits on seeds, on the entries of its tables, and on the words that await scoring.
_BATCH_SEEDS, _BATCH_CELLS, _WAITING = 4096, 10**6, 10**6


def execute(job: Job, workers: int, progress: Progress) -> Run:
    """Train and score every seed."""
    work = _Work(job)
    width, seeds = work.trainer.width, len(job.seeds)
    most = min(_BATCH_SEEDS, _BATCH_CELLS // work.q[0].size + 1)
    count = -(-seeds // (most * workers)) * workers
    size = -(-seeds // (count * width)) * width
    pool = ThreadPoolExecutor(workers)
    try:
        batches = [slice(first, first + size) for first in range(0, seeds, size)]
        pending = {pool.submit(work.train, batch) for batch in batches}
        while pending:
            finished, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
            for future in finished:
                future.result()
            progress.show(sum(work.done.copy().values()))
    finally:
        work.stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
    finite(float(np.abs(work.returns).max()))
    best = work.scorer.best
    optimal = None if best is None else work.optimal
    return job.run(returns=work.returns, optimal=optimal, best=best, exact=True, q=work.q)


class _Work:
    """What the threads share. Each batch writes only its own rows of the results."""

    def __init__(self, job: Job) -> None:
        model, seeds = job.source.model, len(job.seeds)
        assert model is not None
        assert isinstance(job.agent, QLearning)
        self.job = job
        self.trainer = Trainer(job.agent, job.source.sample, model, job.steps, seeds)
        self.scorer = Scorer(model, self.trainer.job.horizon, best_value(model))
        self.returns = np.empty((seeds, len(job.checkpoints)))
        self.optimal = np.empty(self.returns.shape, dtype=bool)
        self.q = np.empty((seeds, model.n_features, model.n_actions))
        self.done: dict[int, int] = {}
        self.stopped = threading.Event()

    def train(self, batch: slice) -> None:
        lanes = Lanes(self.trainer, self.job.seeds[batch])
        waiting: list[Codes] = []
        for index, checkpoint in enumerate(self.job.checkpoints.tolist(), start=1):
            waiting.append(self._advance(lanes, batch, checkpoint))
            if index == len(self.job.checkpoints) or len(waiting) * waiting[0].size >= _WAITING:
                returns, optimal = self.scorer(np.array(waiting), self._pause)
                columns = slice(index - len(waiting), index)
                self.returns[batch, columns], self.optimal[batch, columns] = returns.T, optimal.T
                waiting.clear()
        self._advance(lanes, batch, self.job.steps)
        self.q[batch] = lanes.tables()

    def _advance(self, lanes: Lanes, batch: slice, step: int) -> Codes:
        stride = _CALL // (lanes.count * self.q.shape[2]) + 1
        while lanes.step < step:
            self._pause()
            lanes.advance(min(step, lanes.step + stride))
            self.done[batch.start] = lanes.count * lanes.step
        codes = encode(np.ascontiguousarray(lanes.tables()))
        if not codes[:, 0].all() and not (sound := codes.any(axis=1)).all():
            seed = self.job.seeds[batch][sound.argmin()]
            raise FloatingPointError(f"Q has diverged to inf or NaN in seed {seed} by step {step}")
        return codes

    def _pause(self) -> None:
        if self.stopped.is_set():
            raise CancelledError
