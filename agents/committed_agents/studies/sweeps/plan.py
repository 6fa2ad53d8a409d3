"""Checks a whole sweep, and makes a plan for each of its cells."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from committed_agents.protocol import Agent
from committed_agents.studies.agent_recipe import make_agent
from committed_agents.studies.env_recipe import make_env
from committed_agents.studies.sweeps.grid import Point, blaming, read_grid
from committed_agents.studies.sweeps.keys import Keys
from committed_agents.studies.sweeps.payloads import Payload, importing_from, pack
from committed_agents.studies.sweeps.store import Cell
from committed_agents.tabular.agent import TabularAgent
from committed_agents.tabular.q_learning import QLearning
from committed_agents.training.env_source import EnvSource
from committed_agents.training.scoring import EPISODES, is_on_model
from committed_agents.training.train import prepare
from committed_gym.policies.episodes import may_repeat
from committed_gym.task import Env, layers
from committed_gym.utils.identity import digest
from committed_gym.utils.sources import is_ours

#: The most runs of single seeds in one sweep.
MAX_RUNS = 10**8

#: Q-learning runs this many seeds at once in little more time than one.
LANES = 16

# The steps of a built-in tabular agent's first block: a second or less.
_FIRST_STEPS = 2 * 10**7


@dataclass(frozen=True)
class CellPlan:
    """A cell, and all that a worker needs to run some of its seeds without reading a file.

    Attributes:
        env: Holds an env, or a function that makes one.
        budget: The arguments of `train`, but for the seeds.
        block: How many seeds make the first job.
    """

    cell: Cell
    agent: Payload
    env: Payload
    budget: Mapping[str, Any]
    block: int


def plan(path: Path, keys: Keys | None = None) -> list[CellPlan]:
    """Make every env and agent of a file, and check that they fit together."""
    with importing_from(path.parent):
        return _plan(path, keys or Keys())


def keyed(budget: Mapping[str, Any]) -> dict[str, Any]:
    """A budget as it counts in a key, where the default episodes are always 100."""
    return {**budget, "episodes": budget["episodes"] or EPISODES}


def scoring_name(episodes: int | None) -> str:
    """The `scoring` of a cell on a model. Change it whenever a seed's sampled score changes."""
    return f"precise-{episodes or 'default'}"


def block_size(agent: Agent, steps: int, has_model: bool) -> int:
    """How many seeds make the first job. It is one, unless they are known to be quick."""
    if not (isinstance(agent, TabularAgent) and has_model and is_ours(type(agent).__module__)):
        return 1
    if isinstance(agent, QLearning):
        return LANES * min(8, max(1, _FIRST_STEPS // steps))
    return min(8 * LANES, max(1, _FIRST_STEPS // steps))


class _Packed(NamedTuple):
    """An agent or an env source, the payload that carries it to a worker, and its hash."""

    made: Any
    payload: Payload
    identity: str


def _plan(path: Path, keys: Keys) -> list[CellPlan]:
    shared, envs, agents = read_grid(path)
    learners = [_agent(point, path.parent, keys) for point in agents]
    plans: dict[tuple[str, str], CellPlan] = {}
    runs = 0
    for env in envs:
        stacks = {"[]": _env(env, [], path.parent, env.where)}
        for agent, learner in zip(agents, learners, strict=True):
            if (outer := repr(agent.wrappers)) not in stacks:
                stacks[outer] = _env(env, agent.wrappers, path.parent, agent.where)
            with blaming(f"{path}, {agent.label} on {env.label}"):
                stack, asked = stacks[outer], _budget(shared, env, agent)
                job = prepare(learner.made, stack.made, **asked)
                if (runs := runs + len(job.seeds)) > MAX_RUNS:
                    raise ValueError(f"the grid is past the limit of {MAX_RUNS:,} runs")
                budget: dict[str, Any] = {"steps": job.steps, "episodes": job.episodes}
                budget["checkpoints"] = job.checkpoints.tolist()
                key = digest([stack.identity, learner.identity, keyed(budget)])
                scoring = scoring_name(job.episodes) if is_on_model(job.source) else ""
                varied = {f"env.{name}": value for name, value in env.varied.items()}
                varied |= {f"agent.{name}": value for name, value in agent.varied.items()}
                cell = Cell(
                    key, env.label, agent.label, agent.group, varied, asked["seeds"], scoring
                )
                block = block_size(job.agent, job.steps, job.task.model is not None)
                planned = CellPlan(cell, learner.payload, stack.payload, budget, block)
                if plans.setdefault((cell.env, cell.agent), planned).cell != cell:
                    raise ValueError("two entries have this name. Give one a label")
    return list(plans.values())


def _agent(point: Point, folder: Path, keys: Keys) -> _Packed:
    with blaming(point.where):
        agent = make_agent(point.name, point.arguments)
        return _Packed(agent, pack(agent, folder), keys.of(agent))


def _env(point: Point, outer: list[Any], folder: Path, where: str) -> _Packed:
    with blaming(where):
        given = point.arguments | {"wrappers": [*point.wrappers, *outer]}
        source = EnvSource(make_env(point.name, given, folder))
        try:
            payload = pack(source.sample, folder)
        except TypeError:  # it holds a window or a clock, say, so each worker makes its own
            classes = [type(layer) for layer in layers(source.sample)]
            maker = functools.partial(_made, classes, point.name, given, folder.resolve())
            payload = pack(maker, folder)
        identity = source.task.identity
        if may_repeat(source.sample):  # version 2 discounted a repeated action as one step
            identity = digest([identity, "each step of the task is discounted"])
        return _Packed(source, payload, identity)


def _made(_classes: list[type], *recipe: Any) -> Env:
    """The classes travel along so that the payload knows of the user's code."""
    return make_env(*recipe)


def _budget(shared: Mapping[str, Any], env: Point, agent: Point) -> dict[str, Any]:
    for key in env.budget.keys() & agent.budget.keys():
        if env.budget[key] != agent.budget[key]:
            raise ValueError(f"both the env and the agent set {key}. Set it in one of them")
    budget = {**shared, **env.budget, **agent.budget}
    for key in ("steps", "seeds"):
        if key not in budget:
            raise ValueError(f"{key} is not set, at the top of the file or in an entry")
    return budget
