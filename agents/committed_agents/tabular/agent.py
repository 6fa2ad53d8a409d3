"""`TabularAgent`: a learner as three short methods, and the Gymnasium loop that defines them."""

import difflib
import inspect
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from committed_agents import streams
from committed_agents.protocol import Report, StepCounter, Tabular, learning_discount
from committed_agents.tabular import errors
from committed_agents.tabular.isolation import isolated
from committed_agents.tabular.legal_actions import SeenMasks, restricted
from committed_agents.tabular.now import TRUTH, Now
from committed_agents.tabular.reachability import reachable_from
from committed_agents.tabular.tables import (
    TableDict,
    Tables,
    WholeNumbers,
    error_in,
    overlap_in,
    tables_of,
)
from committed_gym.policies import Policy, TablePolicy
from committed_gym.task import Env, horizon_of, model_of
from committed_gym.utils import checks
from committed_gym.utils.checks import Bools, Floats
from committed_gym.utils.limits import DEFAULT_HORIZON
from committed_gym.utils.seeding import seeded_globals


class TabularAgent:
    """The base of learners that keep all they know in tables. Write `tables`, `act` and `update`.

    Write them in ordinary Python and NumPy. On an env with a model, `train` compiles `act` and
    `update`, and runs them on all cores. On any other env it calls them as they are. Observations
    and actions are always whole numbers from 0, whatever the env's spaces.

    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class MyQ(TabularAgent):
    ...     step_size: float = 0.1
    ...     epsilon: float = 0.1
    ...
    ...     def act(self, tables, observation, now):
    ...         if now.random() < self.epsilon:
    ...             return int(now.random() * tables.q.shape[1])
    ...         return tables.q[observation].argmax()
    ...
    ...     def update(self, tables, observation, action, reward, next_observation, now):
    ...         future = 0.0 if now.terminated else now.discount * tables.q[next_observation].max()
    ...         error = reward + future - tables.q[observation, action]
    ...         tables.q[observation, action] += self.step_size * error
    """

    def tables(self, observations: int, actions: int) -> TableDict:
        """Make all that the agent may change. It is plain Python, and each seed gets its own copy.

        Args:
            observations: The number of observations, the one shown on termination included.
            actions: The number of actions.

        Returns:
            NumPy arrays and plain numbers, by name. By default a table `q` of zeros.
        """
        return {"q": np.zeros((observations, actions))}

    def act(self, tables: Tables, observation: int, now: Now) -> SupportsIndex:
        """Choose an action.

        Args:
            tables: Has an attribute for each name that `tables` returned.
            observation: What the agent sees.
            now: Random numbers, the legal actions, and facts about this step. See `Now`.

        Returns:
            The action, a whole number from 0.
        """
        raise NotImplementedError

    def update(
        self,
        tables: Tables,
        observation: int,
        action: int,
        reward: float,
        next_observation: int,
        now: Now,
    ) -> None:
        """Learn from one step, by changing `tables`.

        Args:
            tables: As in `act`.
            observation: What the agent saw.
            action: What it did.
            reward: What it was paid.
            next_observation: What it saw next, within the same episode.
            now: As in `act`. It now says whether the episode is terminated or truncated.
        """
        raise NotImplementedError

    def policy(self, tables: Tables) -> Policy:
        """The policy to score. It is plain Python, called at each checkpoint.

        Args:
            tables: As in `act`.

        Returns:
            By default the `TablePolicy` that is greedy in `greedy_table`.
        """
        return TablePolicy(self.greedy_table(tables))

    def greedy_table(self, tables: Tables) -> Floats:
        """The action values of the default `policy`, which are read for many seeds at once.

        Args:
            tables: As in `act`, except that all of them may have a first axis for the seeds.

        Returns:
            (..., observations, actions) By default `tables.q`.
        """
        return tables.q  # type: ignore[no-any-return]

    def check(self, env: Env, steps: int) -> None:
        """Raise before any seed starts if the env's spaces or the agent's methods are unfit."""
        Tabular(env)
        for name in ("tables", "act", "update", "policy"):
            _check_method(self, name)

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Run `act` and `update` through the Gymnasium API. The compiled loop does just the same.

        Args:
            env: An env with finite observations and actions.
            steps: The budget, in steps of the innermost env.
            seed: The seed of the env and of `now.random()`.
            report: Is called after each step, with the steps so far and a source of the policy.

        Returns:
            The final policy.
        """
        view, counter = Tabular(env), StepCounter(env)
        now = first_now(self, env, view.shape, steps, seed)
        masks = SeenMasks(env, now)
        env, actions, began, longest = view.env, view.shape[1], 0, 0
        yes, no = TRUTH[True], TRUTH[False]

        reach = reachable_from(self, "tables", "act", "update")
        scoring = reachable_from(self, "policy")
        draws = scoring.draws

        def policy() -> Policy:
            if not draws:
                return view.lift(checked_policy(self, tables, masks.allowed()))
            # What it draws must not move the generators on, or checkpoints would change a result.
            derived = streams.derived_seed(seed, streams.TRAINING_ENV, 2)
            with seeded_globals(derived), isolated(scoring, seed, keep=True):
                return view.lift(checked_policy(self, tables, masks.allowed()))

        with errors.located(self), isolated(reach, seed):
            tables = first_tables(self, view.shape, seed)
            seen, info = env.reset(seed=streams.derived_seed(seed, streams.TRAINING_ENV))
            masks.note(observation := int(seen), info)
            while now.step < steps:
                now._turn, now._draws = now._turn + 1, 0
                action = self.act(tables, observation, now)
                if type(action) is not int or not 0 <= action < actions:
                    asked = self.act, tables, observation, now
                    action = errors.checked_action(action, actions, *asked)

                seen, reward, terminated, truncated, info = env.step(action)
                if not terminated:
                    masks.note(seen, info)
                now.step = counter.after(now._turn)
                now.progress = now.step / steps if now.step < steps else 1.0
                now.terminated = yes if terminated else no
                now.truncated = yes if truncated and not terminated else no
                if now.truncated:
                    now.horizon = longest = max(longest, now.step - began)
                self.update(tables, observation, action, float(reward), seen := int(seen), now)

                now.first, observation = now.terminated or now.truncated, seen
                if now.first:
                    (seen, info), began = env.reset(), now.step
                    masks.note(observation := int(seen), info)
                    now.terminated = now.truncated = no
                report(now.step, policy)
            return policy()

    def _randomize(self, stacks: TableDict, seeds: Sequence[int]) -> None:
        """Add noise to the first tables of many seeds at once, as the lanes need it."""


def overrides(agent: TabularAgent, *names: str) -> bool:
    """Whether the agent's class has its own version of any of these methods."""
    return any(getattr(type(agent), name) is not getattr(TabularAgent, name) for name in names)


def first_now(agent: TabularAgent, env: Env, shape: tuple[int, int], steps: int, seed: int) -> Now:
    """`now` before the first step."""
    discount = learning_discount(env, getattr(agent, "discount", None))
    horizon = horizon_of(env) or DEFAULT_HORIZON
    model = model_of(env)
    masks = np.broadcast_to(True, shape) if model is None else model.masks
    masked = model is not None and model.has_illegal_actions
    return Now(seed, steps, checks.real("discount", discount, 0, 1), horizon, masks, masked)


def checked_entries(agent: TabularAgent, shape: tuple[int, int]) -> TableDict:
    """The result of `agent.tables`, if it is sound."""
    before = dict(getattr(agent, "__dict__", {}))
    entries = agent.tables(*shape)
    stored = {
        f"self.{n}": v for n, v in getattr(agent, "__dict__", {}).items() if v is not before.get(n)
    }
    error = error_in(entries) or overlap_in({**entries, **stored})
    if error is None and not overrides(agent, "policy", "greedy_table"):
        q: Any = entries.get("q")
        if np.shape(q) not in (shape, (shape[0] - 1, shape[1])) or np.result_type(q).kind != "f":
            found = "none" if q is None else f"{np.result_type(q)} of shape {np.shape(q)}"
            error = (
                f'must return a table "q" of floats with shape {shape}, got {found}. '
                "For other tables, write a policy method too"
            )
    if error is not None:
        where = errors.returned_at(agent.tables, *shape)
        raise TypeError(f"{type(agent).__name__}.tables {error} ({where})")
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in entries.items()}


def first_tables(agent: TabularAgent, shape: tuple[int, int], seed: int) -> Tables:
    """One seed's own tables, before the first step."""
    entries = checked_entries(agent, shape)
    arrays = {name: np.array(v) for name, v in entries.items() if isinstance(v, np.ndarray)}
    agent._randomize({name: array[None] for name, array in arrays.items()}, [seed])
    return tables_of(entries | guarded(arrays))


def guarded(entries: TableDict) -> TableDict:
    """The same tables, of which the integer ones refuse fractions."""
    whole = (n for n, v in entries.items() if isinstance(v, np.ndarray) and v.dtype.kind in "iu")
    return entries | {name: entries[name].view(WholeNumbers) for name in whole}


def checked_policy(agent: TabularAgent, tables: Tables, masks: Bools | None) -> Policy:
    """The result of `agent.policy`, if it is one, kept to the actions that `masks` allows."""
    policy: Any = agent.policy(tables)
    if not (callable(policy) and hasattr(policy, "reset")):
        raise TypeError(
            f"{type(agent).__name__}.policy must return a policy, such as TablePolicy(tables.q), "
            f"got {type(policy).__name__} ({errors.returned_at(agent.policy, tables)})"
        )
    return restricted(policy, masks)


def _check_method(agent: TabularAgent, name: str) -> None:
    method = getattr(agent, name)
    names = list(inspect.signature(getattr(TabularAgent, name)).parameters)
    wanted = f"{type(agent).__name__} needs a method {name}({', '.join(names)})"
    if name in ("act", "update") and not overrides(agent, name):
        own = {key: f for key, f in vars(type(agent)).items() if not hasattr(TabularAgent, key)}
        near = [own[key] for key in difflib.get_close_matches(name, own, n=1)]
        raise TypeError(wanted + "".join(f", not {errors.defined_at(f)}" for f in near))
    try:
        inspect.signature(method).bind(*names[1:])
    except TypeError:
        raise TypeError(f"{wanted}, not {errors.defined_at(method)}") from None
