"""Runs a job through the Gymnasium API, on several processes once that proves worthwhile."""

import pickle
import time
import warnings
from collections.abc import Generator
from typing import Any

import cloudpickle
import numpy as np

from committed_agents.protocol import TablePolicy
from committed_agents.results.run import Run
from committed_agents.training.job import Job
from committed_agents.training.one_seed import SeedResult, run_seed
from committed_agents.training.scoring import finite
from committed_gym._support.progress import Progress
from committed_gym.task import episode_limit

# Processes take about a second to start, so they get only work that is expected to take longer.
_WORTH_SPREADING = 2.0


def execute(job: Job, workers: int, progress: Progress) -> Run:
    """Train and score every seed."""
    results = _Seeds(job, workers, progress).train()
    policies = [result.policy for result in results]
    logs = [getattr(policy, "logs", {}) for policy in policies]
    names = dict.fromkeys(name for log in logs for name in log)
    return job.run(
        episodes=[result.episodes for result in results],
        logs={name: [np.reshape(log.get(name, ()), (-1, 2)) for log in logs] for name in names},
        **_scores(job, results),
        **_policies(job, policies),
    )


class _Seeds:
    """Starts on the seeds in this process, and hands the rest to others if they prove slow."""

    def __init__(self, job: Job, workers: int, progress: Progress) -> None:
        self.job, self.workers, self.progress = job, workers, progress
        self.results: list[SeedResult] = []
        self.elsewhere: Generator[list[SeedResult]] | None = None
        self.began = time.monotonic()

    def train(self) -> list[SeedResult]:
        try:
            for seed in self.job.seeds.tolist():
                self.results.append(run_seed(self.job, seed, self._tick))
                if self.elsewhere is not None:
                    break
            for results in self.elsewhere or ():
                self.results += results
                self.progress.show(len(self.results) * self.job.steps)
        finally:
            if self.elsewhere is not None:
                with warnings.catch_warnings(action="ignore"):  # that tasks were cancelled
                    self.elsewhere.close()
        return self.results

    def _tick(self, step: int) -> None:
        done = len(self.results) * self.job.steps + step
        self.progress.show(done)
        rest, elapsed = self.job.seeds[len(self.results) + 1 :], time.monotonic() - self.began
        slow = elapsed > 0.1 and elapsed * len(rest) * self.job.steps > _WORTH_SPREADING * done
        if slow and self.workers > 1:
            self.elsewhere, self.workers = _spread(self.job, rest, self.workers), 1


def _spread(job: Job, seeds: Any, workers: int) -> Generator[list[SeedResult]] | None:
    """Start the seeds on other processes, unless the job cannot be sent to them."""
    import joblib

    try:
        message = cloudpickle.dumps(job)
    except (TypeError, pickle.PicklingError):
        return None
    parts = np.array_split(seeds, min(len(seeds), 8 * workers))
    parallel = joblib.Parallel(workers, "loky", "generator", batch_size=1, pre_dispatch="all")
    return parallel(joblib.delayed(_run_seeds)(message, part) for part in parts)  # type: ignore[no-any-return]


def _run_seeds(message: bytes, seeds: Any) -> list[SeedResult]:
    job = pickle.loads(message)
    return [run_seed(job, seed) for seed in seeds.tolist()]


def _scores(job: Job, results: list[SeedResult]) -> dict[str, Any]:
    scores = [score for result in results for score in result.scores]
    tables = [score for score in scores if isinstance(score, np.ndarray)]
    exact = np.array([isinstance(score, np.ndarray) for score in scores])
    returns = np.array([0.0 if isinstance(score, np.ndarray) else score for score in scores])
    best, optimal, shape = None, None, (len(results), -1)
    if tables and (model := job.source.model) is not None:
        from committed_agents.training.exact_scores import Scorer, best_value, encode

        best = best_value(model) if exact.all() else None
        codes = np.array([encode(table[None].astype(np.float64))[0] for table in tables])
        (returns[exact],), optimal = Scorer(model, episode_limit(job.source.sample), best)(
            codes[None]
        )
        finite(float(np.abs(returns).max()))
    return {
        "returns": returns.reshape(shape),
        "optimal": None if best is None or optimal is None else optimal.reshape(shape),
        "best": best,
        "exact": bool(exact.all()),
    }


def _policies(job: Job, policies: list[Any]) -> dict[str, Any]:
    if all(type(policy) is TablePolicy for policy in policies):
        rows = None if job.source.model is None else job.source.model.n_features
        q = np.array([policy.q[:rows] for policy in policies])
        return {"q": q, "first": (policies[0].spaces.observations.first, policies[0].spaces.actions.first)}
    return {"policies": policies}
