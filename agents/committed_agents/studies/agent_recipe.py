"""The names by which commands, sweep files and benchmarks refer to agents."""

from collections.abc import Mapping
from typing import Any, get_origin

from committed_agents import deep, model_based, tabular
from committed_agents.protocol import Agent
from committed_agents.studies.setting_types import all_conformed, options_of, type_of
from committed_agents.tabular.schedules import Decay, PowerDecay
from committed_gym.utils import checks

AGENTS = {**tabular.LEARNERS, **model_based.LEARNERS, **deep.LEARNERS}


def agent_class(name: str) -> Any:
    """The class of one of `AGENTS`, or of any other agent given as "module:Class"."""
    own = isinstance(name, str) and ":" in name
    if isinstance(name, str) and not own and "." in name:
        raise ValueError(
            f"unknown agent {name!r}. Name your own as module:Class, such as my:Mine for the "
            "class Mine in my.py"
        )
    return checks.function("agent", name if own else AGENTS[checks.choice("agent", name, AGENTS)])


def make_agent(name: str, settings: Mapping[str, Any]) -> Agent:
    """An agent from plain data, in which a table may stand for a `Decay` or a `PowerDecay`."""
    cls = agent_class(name)
    settings = all_conformed(cls, settings)
    if is_sb3(cls):
        return sb3_agent(cls, **settings)
    checks.arguments(f"setting of {name}", cls, settings)
    agent: Agent = cls(**{k: _setting(type_of(cls, k), value) for k, value in settings.items()})
    return agent


def is_sb3(cls: object) -> bool:
    """Whether this is the class of a stable-baselines3 algorithm."""
    return isinstance(cls, type) and hasattr(cls, "policy_aliases")


def sb3_agent(algorithm: Any, policy: Any = None, **settings: Any) -> Agent:
    """A stable-baselines3 algorithm, by default with its multilayer perceptron."""
    plain = next((name for name in algorithm.policy_aliases if name.startswith("Mlp")), "MlpPolicy")
    return deep.SB3Agent(algorithm, policy or plain, settings)


def _setting(hint: Any, value: Any) -> Any:
    """A table is a decay, unless the setting's type takes a table. With no type its keys decide."""
    kinds = {get_origin(option) or option for option in options_of(hint)}
    if not isinstance(value, Mapping) or any(map(_is_table, kinds)):
        return value
    schedule: Any = PowerDecay if "scale" in value else Decay
    known = set(checks.parameters(schedule))
    if kinds & {Any, object}:
        if not (len(value) > 1 and known >= set(value)):
            return value
    elif not known & set(value):
        return value
    checks.arguments("key of a decay", schedule, value)
    return schedule(**all_conformed(schedule, value))


def _is_table(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Mapping)
