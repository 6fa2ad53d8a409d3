"""The training loop of CSBD section 4.1: act, and let a memory and DQN take turns to learn."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from gymnasium import spaces
from torch import Tensor

from committed_agents.deep.actions import LONGEST_HOLD, FiniteActions
from committed_agents.deep.exploration import Explorer
from committed_agents.deep.q_network import QNetwork
from committed_agents.deep.replay import Replay
from committed_agents.deep.rollouts import Collector, Rows
from committed_agents.deep.settings import DQNSettings, MemorySettings
from committed_agents.deep.state_network import StateNetwork
from committed_agents.protocol import Policy, Report, learning_discount
from committed_gym.policies import TablePolicy
from committed_gym.task import Env, task_of
from committed_gym.utils.checks import Ints
from committed_gym.utils.numbering import numbering_of
from committed_gym.wrappers.common import actions_of

#: Makes the memory, from the observations' space, the choices and a generator.
MakeMemory: TypeAlias = Callable[
    [spaces.Space[object], FiniteActions, np.random.Generator], StateNetwork
]

# A rollout has the steps of about this many rounds of updates, and at most this many choices in
# each copy of the env. A copy whose episode has ended waits for the next rollout.
_ROUNDS, _CHOICES = 4, 16


class Learner:
    """One seed of DQN on some memory. It must be made and run inside `isolated`.

    Args:
        settings: The agent's. Holds and curiosity need `MemorySettings` and finite observations.
        make_memory: Makes the memory.
        env, steps, seed: The job.
    """

    def __init__(
        self, settings: DQNSettings, make_memory: MakeMemory, env: Env, steps: int, seed: int
    ) -> None:
        self.settings, self.env, self.steps = settings, env, steps
        self.plan, self.random = settings.schedule(steps), np.random.default_rng(seed)
        space, hold_after, curiosity = env.observation_space, 0, 0.0
        self.finite = numbering_of(space) is not None
        if self.finite and isinstance(settings, MemorySettings):
            hold_after, curiosity = settings.hold_after, settings.curiosity
        longest = min(LONGEST_HOLD, math.ceil(steps / 100))  # many copies may hold in vain at once
        actions = FiniteActions(actions_of(env, type(settings).__name__), hold_after, longest)

        self.memory = memory = make_memory(space, actions, self.random)
        self.q = QNetwork(settings, memory.size, actions.outputs, curiosity, memory.noise)
        width = (
            settings.numbers_in(memory.encoder.observation.inputs) + actions.outputs + memory.size
        )
        self.rollout_steps = min(steps, _ROUNDS * self.plan.update_steps)
        copies = min(settings.envs, self.rollout_steps // 8 + 1)
        rows = settings.replay_rows(steps, width)
        self.replay = Replay(rows, copies * (_CHOICES + 1), curious=curiosity > 0)
        self.explorer = Explorer(actions, copies, settings.hold, self.random)
        discount = learning_discount(env, settings.discount)
        self.collector = Collector(env, copies, memory.encoder, actions, discount, steps)
        self.warm, self.new_choices, self.last_turn = False, 0, 0
        self.losses: list[tuple[int, float]] = []
        # A table needs the actions that have been legal on each observation.
        tabular = isinstance(space, spaces.Discrete) and not isinstance(settings, MemorySettings)
        self.was_legal = np.zeros((spaces.flatdim(space), actions.n), bool) if tabular else None

    def run(self, report: Report) -> Policy:
        """Take all steps, and return the greedy policy."""
        collector, plan, rounds = self.collector, self.plan, 0
        length = float(_CHOICES)  # the steps of a sequence
        report(0, self.policy)
        while not collector.spent:
            before = collector.taken
            sequences = self.play(min(math.ceil(self.rollout_steps / length), self._most_copies()))
            length += 0.5 * ((collector.taken - before) / sequences - length)
            # No checkpoint is scored on a policy that has learned from later steps.
            report(collector.taken, self.policy)
            now = max(collector.taken, self.steps * collector.spent)
            if self._memory_is_due(now):
                self.train_memory(before / self.steps)
            while plan.warm_up + (rounds + 1) * plan.update_steps <= now:
                self.train_dqn(rounds * plan.update_steps)
                rounds += 1
        return self.policy()

    def play(self, copies: int) -> int:
        """Add a rollout to the replay, and return the number of its sequences."""
        until = self.collector.taken + 2 * self.rollout_steps
        rollout = self.collector.collect(copies, _CHOICES, partial(self._choose, until=until))
        self.replay.add(rollout, self.explorer.review(rollout))
        self.new_choices += int(rollout.lengths.sum())
        if self.warm and not self.q.scale and rollout.rows.reward.any():
            self.q.rescale(self.replay)
        if self.was_legal is not None:
            rows = rollout.rows.take(np.flatnonzero(~rollout.rows.ended))
            seen = rows.seen[:, 0].astype(np.int64) + self.memory.encoder.observation.inputs.places
            np.logical_or.at(self.was_legal, seen, rows.allowed)
        return len(rollout.firsts)

    def train_memory(self, progress: float) -> None:
        """The memory's turn, while DQN is fixed. Then the whole replay is encoded again."""
        memory, replay, collector = self.memory, self.replay, self.collector
        self.new_choices, self.last_turn = 0, collector.taken
        episodes = replay.sorted()
        if not self.warm:  # the warm-up fixes the scale of the observations
            self.warm, embedding = True, memory.encoder.observation
            embedding.inputs = embedding.inputs.fitted(episodes.seen, self.env.observation_space)
        if (loss := memory.fit(episodes, progress)) is not None:
            self.losses.append((collector.taken, float(loss)))
        going_on = replay.running_rows()[: 0 if collector.spent else None]
        replay.rows.state[: replay.count], collector.state = memory.encode(episodes, going_on)
        self.q.rescale(replay)

    def train_dqn(self, step: int) -> None:
        """DQN's turn, while the memory is fixed: the round this many steps after the warm-up."""
        plan = self.plan
        if self.q.scale:
            self.q.train(self.replay, (plan.warm_up + step) / self.steps, self.random)
        if (step + plan.update_steps) // plan.target_steps > step // plan.target_steps:
            self.q.copy_to_target()

    def policy(self) -> Policy:
        """The greedy policy as it is now. With no memory and `Discrete` observations, a table."""
        if self.was_legal is not None:
            task = task_of(self.env)
            model, unseen = task.model or task.beneath_commit, ~self.was_legal.any(1, keepdims=True)
            first = -self.memory.encoder.observation.inputs.places[0]
            own = slice(first, first + len(self.was_legal))
            legal = self.was_legal | unseen if model is None else model.masks[own]
            return TablePolicy(self.q.table(legal)).on(self.env)
        policy = self.memory.policy(self.q.online)
        if self.losses:
            policy.logs["prediction_loss"] = list(self.losses)
        return policy

    def _choose(self, states: Tensor, rows: Rows, until: int) -> Ints | None:
        """ε-greedy choices. All are random until the warm-up has ended and a reward has come."""
        settings, taken = self.settings, self.collector.taken
        if taken >= until:  # holds have used up the rollout's steps
            return None
        if not self.q.scale:
            return self.explorer.choose(rows, None, 1, far=not (self.warm or self.finite))
        fallen = min(1, taken / (settings.exploration * self.steps))
        epsilon = 1 - (1 - settings.epsilon) * fallen
        return self.explorer.choose(rows, self.q.best(states, rows.allowed), epsilon)

    def _most_copies(self) -> int:
        """Copies join as episodes end, so the warm-up has whole ones, and they are out of step."""
        return 1 + self.replay.ended + (self.plan.warm_up + self.collector.taken) // 1000

    def _memory_is_due(self, now: int) -> bool:
        """A hold counts as one step, as it adds one row. But no tenth of a run lacks a turn."""
        if not self.warm:
            return now >= self.plan.warm_up
        period = self.plan.turn_steps
        overdue = now - self.last_turn >= max(period, self.steps / 10)
        return (self.new_choices >= period or overdue) and now < self.steps
