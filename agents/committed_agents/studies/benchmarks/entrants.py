"""The agents that enter a benchmark, each with the wrappers that it brings."""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from committed_agents.protocol import Agent
from committed_agents.studies.agent_recipe import is_sb3, make_agent, sb3_agent
from committed_agents.training.job import checked_agent
from committed_gym import suite
from committed_gym.task import Env, horizon_of, model_of

Wrap = Callable[[Env], Env]

_TRIAL_STEPS = 300


class Entrant(NamedTuple):
    """An agent, and what to wrap each task's env in for it."""

    agent: Agent
    wrap: Wrap | None


def entrants_of(agents: Any) -> dict[str, Entrant]:
    """Check what `benchmark` was given. A list or a single agent goes by the agents' own names."""
    if not isinstance(agents, Mapping):
        listed = agents if isinstance(agents, list) else [agents]
        pairs = [(_name(entry), entry) for entry in listed]
    else:
        pairs = [(str(name), entry) for name, entry in agents.items()]
    if len(dict(pairs)) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"the agents need different names, got {names}. Pass a dict to name them")
    return {name: _entrant(name, entry) for name, entry in pairs}


def env_for(task: suite.Task, wrap: Wrap | None) -> Env:
    """A task's env under an agent's wrappers, if returns there are still those of the task."""
    if wrap is None:
        return task.make()
    env = wrap(task.make())
    if (horizon := horizon_of(env)) != task.horizon:
        raise ValueError(f"the wrappers change the horizon from {task.horizon} to {horizon}")
    if model_of(env) is None and _changes_rewards(wrap(task.make())):
        raise ValueError(
            "the wrappers change the rewards, so their sum is not the task's return. Scale or "
            "shape rewards within the agent's own `learn`"
        )
    return env


def _changes_rewards(env: Env) -> bool:
    """Whether some random step pays another reward than the one step of the env within."""
    base: Any = env.unwrapped
    step, paid = base.step, []

    def watched(action: Any) -> Any:
        outcome = step(action)
        paid.append(outcome[1])
        return outcome

    base.step = watched
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(_TRIAL_STEPS):
        paid.clear()
        _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        if len(paid) == 1 and abs(float(reward) - paid[0]) > 1e-6 * abs(paid[0]):
            return True
        if terminated or truncated:
            env.reset()
    return False


def _name(entry: Any) -> str:
    agent = entry[0] if isinstance(entry, tuple) and entry else entry
    return agent if isinstance(agent, str) else getattr(agent, "__name__", type(agent).__name__)


def _entrant(name: str, entry: Any) -> Entrant:
    pair = isinstance(entry, tuple | list) and not hasattr(entry, "learn")
    if pair and not (len(entry) == 2 and (entry[1] is None or callable(entry[1]))):
        raise TypeError(
            f"{name!r} must be an agent, or a pair (agent, wrap) in which wrap(env) returns the "
            f"wrapped env, got {reprlib.repr(entry)}"
        )
    agent, wrap = entry if pair else (entry, None)
    if isinstance(agent, str):
        agent = make_agent(agent, {})
    elif is_sb3(type(agent)):
        raise TypeError(
            f"{name!r} is a model that is tied to one env. Pass its class, or "
            f"SB3Agent({type(agent).__name__}, settings={{...}})"
        )
    return Entrant(checked_agent(sb3_agent(agent) if is_sb3(agent) else agent), wrap)
