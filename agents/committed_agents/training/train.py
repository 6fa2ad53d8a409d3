"""`train`: one way to run any agent on any env over many seeds."""

import os
from collections.abc import Iterable

import numpy as np

from committed_agents.protocol import Agent
from committed_agents.results.run import Run
from committed_agents.training import job as jobs
from committed_agents.training import on_processes, on_threads
from committed_agents.training.env_source import EnvLike, EnvSource
from committed_agents.training.scoring import checked_episodes
from committed_gym import Model
from committed_gym.utils import checks
from committed_gym.utils.progress import Progress

#: The most threads or processes.
MAX_WORKERS = 1024


def train(
    agent: Agent,
    env: EnvLike,
    steps: int,
    seeds: int | Iterable[int] = 1,
    *,
    checkpoints: Iterable[int] | None = None,
    workers: int | None = None,
    episodes: int | None = None,
    progress: bool | None = None,
) -> Run:
    """Train an agent once for each seed, and score its greedy policy along the way.

    A seed's result depends on that seed alone: not on the other seeds, workers or checkpoints.

    Args:
        agent: One of this package's agents, or any object with a `learn` method.
        env: An id, a .POMDP or .pomdpx path, a `Model`, an env, which is copied, or a function
            that makes one.
        steps: The steps of the innermost env that each seed may take.
        seeds: A count, for the seeds from 0 on, or a list.
        checkpoints: The steps at which to score. By default log-spaced, and ending at `steps`.
        workers: The threads or processes to use. By default one for each core.
        episodes: Where scores are not exact, the episodes behind the final one. Earlier
            checkpoints get a tenth as many. By default the final one is as for `score`, and
            earlier ones get 10.
        progress: Whether to show a progress bar. By default only on a terminal or in a notebook.

    Returns:
        The scores and final policies of all seeds.

    >>> from committed_agents import CommittedQ
    >>> train(CommittedQ(), "Corridor-v0", steps=1000, seeds=20).returns.shape
    (20, 28)
    """
    job = prepare(agent, EnvSource(env), steps, seeds, checkpoints, episodes)
    execute = on_threads.executor(job) or on_processes.execute
    with Progress(type(agent).__name__, job.steps * len(job.seeds), progress) as bar:
        return execute(job, checked_workers(workers), bar)


def prepare(
    agent: Agent,
    source: EnvSource,
    steps: int,
    seeds: int | Iterable[int],
    checkpoints: Iterable[int] | None = None,
    episodes: int | None = None,
) -> jobs.Job:
    """Check all that can be checked before training starts."""
    agent, steps = jobs.checked_agent(agent), checks.whole("steps", steps, 1, jobs.MAX_STEPS)
    if callable(check := getattr(agent, "check", None)):
        check(source.sample, steps)
    costly = (
        source.model is None
        or _large(source.model)
        or any(getattr(agent, trait, False) for trait in ("has_memory", "costly_policy"))
    )
    scored_at = jobs.checked_checkpoints(checkpoints, steps, costly)
    cells = 0 if source.model is None else source.model.n_features * source.model.n_actions
    checked = jobs.checked_seeds(seeds, 8 + 9 * len(scored_at) + 8 * cells)
    return jobs.Job(agent, source, steps, checked, scored_at, checked_episodes(episodes))


def _large(model: Model) -> bool:
    """Whether exact scores are so slow, or so seldom shared, that they could outweigh training."""
    if not model.sampler.random_steps:
        return model.n_features * model.n_actions > 500
    own = model.underlying  # the transitions between hidden states are counted, and not listed
    return int(np.diff(own.joint_offsets[:: model.n_actions])[own.state_of].sum()) > 500


def checked_workers(workers: int | None) -> int:
    """`workers`, or the number of cores that this process may use."""
    if workers is not None:
        return checks.whole("workers", workers, 1, MAX_WORKERS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
