"""The names by which commands, sweep files and stored runs refer to agents and policies."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from committed_agents import deep
from committed_agents.protocol import Agent
from committed_agents.tabular.schedules import Decay
from committed_gym._support import checks

AGENTS = {
    "committed-q": "committed_agents.tabular.q_learning:CommittedQ",
    "regular-q": "committed_agents.tabular.q_learning:RegularQ",
    "sarsa-lambda": "committed_agents.tabular.sarsa:SarsaLambda",
    **deep.LEARNERS,
}


def agent_class(name: str) -> Any:
    """The class of one of `AGENTS`, or of a user's own agent given as "module:Class"."""
    own = isinstance(name, str) and ":" in name
    return checks.function("agent", name if own else AGENTS[checks.choice("agent", name, AGENTS)])


def make_agent(name: str, settings: Mapping[str, Any]) -> Agent:
    """An agent from plain data, in which a table with `start` or `end` stands for a `Decay`."""
    cls = agent_class(name)
    checks.arguments(f"setting of {name}", cls, settings)
    agent: Agent = cls(**{key: _setting(value) for key, value in settings.items()})
    return agent


def settings_of(agent: Agent) -> dict[str, Any]:
    """All settings of an agent that is a dataclass, with the defaults."""
    if not dataclasses.is_dataclass(agent):
        return {}
    return {field.name: getattr(agent, field.name) for field in dataclasses.fields(agent)}


def _setting(value: Any) -> Any:
    if isinstance(value, Mapping) and {"start", "end"} & set(value):
        checks.arguments("key of a decay", Decay, value)
        return Decay(**value)
    return value
