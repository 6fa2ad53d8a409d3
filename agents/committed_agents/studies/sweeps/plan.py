"""Checks a whole sweep, and gives each of its cells a key made from all that determines it."""

import dataclasses
import functools
import hashlib
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from committed_agents.studies.agent_recipe import make_agent, settings_of
from committed_agents.studies.env_recipe import EnvRecipe
from committed_agents.studies.sweeps.grid import Point, blaming, read_grid
from committed_agents.studies.sweeps.store import Cell
from committed_agents.training.env_source import EnvSource
from committed_agents.training.job import Job
from committed_agents.training.train import compiles, prepare
from committed_gym import ModelEnv, horizon_of

#: Part of every key. Raise it when a release changes what a seed gives.
RESULTS = 1
#: The most runs of single seeds in one sweep.
MAX_RUNS = 10**8

# The steps in a block: about a second's worth, which is what an interruption can cost.
_COMPILED_BLOCK, _STEPPED_BLOCK = 2 * 10**8, 300_000
_REFERENCE = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


@dataclass(frozen=True)
class Task:
    """A cell, and all that a worker needs to run some of its seeds without reading a file."""

    cell: Cell
    agent: bytes
    env: bytes
    budget: Mapping[str, Any]
    block: int


def plan(path: Path) -> list[Task]:
    """Make every env and agent of a file, and check that they fit together."""
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # for what the file names as module:Class
    _code.cache_clear()
    shared, envs, agents = read_grid(path)
    learners = [_agent(point) for point in agents]
    tasks: dict[tuple[str, str], Task] = {}
    runs = 0
    for env in envs:
        plain = _env(env, [], path.parent, env.where)
        for agent, learner in zip(agents, learners, strict=True):
            world = _env(env, agent.wrappers, path.parent, agent.where) if agent.wrappers else plain
            with blaming(f"{path}, {agent.label} on {env.label}"):
                asked = _budget(shared, env, agent)
                job = prepare(learner.made, world.made, **asked)
                if (runs := runs + len(job.seeds)) > MAX_RUNS:
                    raise ValueError(f"the grid is past the limit of {MAX_RUNS:,} runs")
                budget: dict[str, Any] = {"steps": job.steps, "episodes": job.episodes}
                budget["checkpoints"] = job.checkpoints.tolist()
                key = _digest([RESULTS, world.identity, learner.identity, budget])
                varied = {f"env.{name}": value for name, value in env.varied.items()}
                varied |= {f"agent.{name}": value for name, value in agent.varied.items()}
                cell = Cell(key, env.label, agent.label, agent.group, varied, asked["seeds"])
                task = Task(cell, learner.message, world.message, budget, _block(job))
                if tasks.setdefault((cell.env, cell.agent), task).cell != cell:
                    raise ValueError("two entries have this name. Give one a label")
    return list(tasks.values())


class _Part(NamedTuple):
    """An agent or an env source, the message that carries it to a worker, and its hash."""

    made: Any
    message: bytes
    identity: str


def _agent(point: Point) -> _Part:
    with blaming(point.where):
        agent = make_agent(point.name, point.arguments)
        identity = [point.name, settings_of(agent) or point.arguments]
        return _Part(agent, cloudpickle.dumps(agent), _digest(identity))


def _env(point: Point, outer: list[Any], folder: Path, where: str) -> _Part:
    with blaming(where):
        wrappers = [*point.wrappers, *outer]
        source = EnvSource(EnvRecipe(point.name, point.arguments, wrappers).make(folder))
        base = source.sample.unwrapped
        identity: list[Any] = [point.name, point.arguments]
        # A model stands for itself, however it was named, so this covers the content of a file.
        if isinstance(base, ModelEnv):
            identity = [base.model.fingerprint, source.model and source.model.fingerprint]
        elif not type(base).__module__.startswith(("committed_gym.", "gymnasium.")):
            identity.append(type(base))
        identity += [horizon_of(source.sample), wrappers]
        return _Part(source, cloudpickle.dumps(source.sample), _digest(identity))


def _budget(shared: Mapping[str, Any], env: Point, agent: Point) -> dict[str, Any]:
    for key in env.budget.keys() & agent.budget.keys():
        if env.budget[key] != agent.budget[key]:
            raise ValueError(f"both the env and the agent set {key}. Set it in one of them")
    budget = {**shared, **env.budget, **agent.budget}
    for key in ("steps", "seeds"):
        if key not in budget:
            raise ValueError(f"{key} is not set, at the top of the file or in an entry")
    return budget


def _block(job: Job) -> int:
    if compiles(job):
        seeds = _COMPILED_BLOCK // job.steps
        return min(2**16, max(128 if seeds >= 8 else 16, seeds // 128 * 128))
    return (
        1
        if getattr(job.agent, "has_memory", False)
        else max(1, min(256, _STEPPED_BLOCK // job.steps))
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(_canonical(value), sort_keys=True).encode()).hexdigest()[:32]


def _canonical(value: Any) -> Any:
    """Plain data in which equal settings look the same, and a named function brings its code."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if isinstance(value, Mapping):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, str):
        return [value, _code(value)] if _REFERENCE.fullmatch(value) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if callable(value) and hasattr(value, "__qualname__"):
        return _canonical(f"{value.__module__}:{value.__qualname__}")
    return value if isinstance(value, int | float | None) else repr(value)


@functools.cache
def _code(reference: str) -> str | None:
    """A hash of the file that defines a user's class or function, so that an edit counts."""
    try:
        module = inspect.getmodule(pkgutil.resolve_name(reference))
        if module is None or module.__name__.startswith(("committed_agents.", "committed_gym.")):
            return None
        return hashlib.sha256(inspect.getsource(module).encode()).hexdigest()
    except (ImportError, AttributeError, ValueError, OSError, TypeError):
        return None  # it was only text, or there is no source
