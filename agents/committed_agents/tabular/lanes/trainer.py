"""Sets up the kernel for an agent and a model, and holds its seeds' state between calls."""

from collections.abc import Sized

import numpy as np

from committed_agents._support import streams
from committed_agents.protocol import learning_discount
from committed_agents.tabular import escape
from committed_agents.tabular.lanes import kernel
from committed_agents.tabular.q_learning import QLearning
from committed_agents.tabular.schedules import coefficients
from committed_gym._support.checks import Floats, Ints
from committed_gym.model import Model
from committed_gym.task import Env, episode_limit

# A job of fewer steps in all is over long before a loop of its own could be compiled.
_WORTH_COMPILING = 2 * 10**6
_WIDTH, _NARROW = 64, 16
# Masks cost time in proportion to the table, and padding in proportion to the longest row.
_MASKED_CELLS, _PADDED_OUTCOMES = 16, 64


class Trainer:
    """A compiled form of `agent.learn` on `env`. Its choice of loop never changes a result."""

    def __init__(self, agent: QLearning, env: Env, model: Model, steps: int, seeds: int) -> None:
        self.agent, self.model = agent, model
        horizon, discount = episode_limit(env), float(learning_discount(env, agent.discount))
        tables, fixed = model.sampler.arrays, agent.behavior is not None
        outcomes = int(np.diff(model.offsets).max())
        typical = len(model.row) / (model.n_states * model.n_actions)
        outcomes = outcomes if outcomes <= min(_PADDED_OUTCOMES, 4 + 4 * typical) else 0
        offsets, kept = _padded(tables.offsets, outcomes)
        self.job = kernel.Job(
            offsets=offsets,
            cumulative=tables.cumulative[kept],
            places=(tables.next_state * model.n_actions << kernel.SHIFT | tables.observation)[kept],
            rewards=tables.reward[kept],
            behavior=agent.cumulative_behavior(env).ravel() if fixed else np.empty(0),
            features=model.n_features,
            horizon=horizon,
            patience=escape.patience_for(horizon),
            discount=discount,
            step_size=coefficients(agent.step_size, steps),
            epsilon=coefficients(agent.epsilon, steps),
        )
        escapes = agent.committed and agent.escape and escape.may_stick(model, horizon)
        cells = model.n_features * model.n_actions
        special = seeds * steps >= _WORTH_COMPILING and model.n_actions <= 32
        wide = seeds >= 2 * _WIDTH and cells <= 256
        self.width = 1 if not special or seeds < _NARROW // 2 else _WIDTH if wide else _NARROW
        self.masked = self.width > 1 and cells <= _MASKED_CELLS and not (fixed or escapes)
        random_start = model.sampler.random_start
        sizes = (
            model.n_actions,
            outcomes,
            agent.committed,
            escapes,
            discount < 1,
            fixed,
            random_start,
        )
        lengths: list[Sized] = [((),) * int(n) if special else np.empty(int(n)) for n in sizes]
        self.plan = kernel.Plan(
            ((),) * self.width, ((),) * model.n_features * self.masked, *lengths
        )
        self.loop = kernel.loop_for("_".join(str(len(n)) for n in self.plan) if special else "any")


def _padded(offsets: Ints, outcomes: int) -> tuple[Ints, Ints]:
    """New offsets and the outcomes to keep, such that each row but the start repeats its last."""
    if outcomes == 0:
        return offsets, np.arange(offsets[-1])
    rows = np.minimum(offsets[:-2, None] + np.arange(outcomes), offsets[1:-1, None] - 1)
    kept = np.append(rows, np.arange(offsets[-2], offsets[-1]))
    return np.append(np.arange(len(rows) + 1) * outcomes, len(kept)), kept


class Lanes:
    """Some seeds in training, padded to whole blocks."""

    def __init__(self, trainer: Trainer, seeds: Ints) -> None:
        self.trainer, self.count, self.step = trainer, len(seeds), 0
        job, width, actions = trainer.job, trainer.width, trainer.model.n_actions
        blocks = -(-len(seeds) // width)
        padded = np.resize(seeds, blocks * width)
        keys, zero = streams.keys_of(padded), np.zeros(1, dtype=np.int64)

        q = trainer.agent.initial_tables(padded, (job.features, actions)).reshape(blocks, width, -1)
        terminal_row = np.zeros((blocks, width, actions))
        self._q = _aligned(q.swapaxes(1, 2) if trainer.masked else np.dstack([q, terminal_row]))
        marks = self._q.shape[1] * len(trainer.plan.escape)
        self._marks = _aligned(np.full((blocks, marks), escape.UNKNOWN, dtype=np.int64))

        starts = slice(job.offsets[-2], None)
        chance = streams.high(streams.word(keys, streams.START, zero))
        place = job.places[starts][np.searchsorted(job.cumulative[starts], chance, side="right")]
        pick = streams.low(streams.word(keys, streams.ACTION, zero))
        action = (pick * actions).astype(np.int64)
        if len(job.behavior):
            rows = job.behavior.reshape(-1, actions)[place % 2**kernel.SHIFT]
            action = (rows <= pick[:, None]).sum(axis=1)
        whole = np.zeros((kernel.WHOLE_FIELDS, len(keys)), dtype=np.int64)
        whole[kernel.KEY] = keys.view(np.int64)
        whole[kernel.PLACE] = whole[kernel.RESTART] = place
        whole[kernel.CHOICE] = (place >> kernel.SHIFT) + action
        self._whole = _aligned(whole.reshape(-1, blocks, width).swapaxes(0, 1))
        self._real = _aligned(np.ones((blocks, kernel.ROW + actions, width)))

    def advance(self, step: int) -> None:
        """Train every seed up to and with `step`."""
        state = self._q, self._marks, self._whole, self._real
        self.trainer.loop(self.trainer.plan, self.trainer.job, *state, self.step, step)
        self.step = step

    def tables(self) -> Floats:
        """Q as (seeds, features, actions). It may be a view that training goes on to change."""
        q, width, model = self._q, self.trainer.width, self.trainer.model
        if self.trainer.masked:
            q = q.reshape(len(q), -1, width).swapaxes(1, 2)
        return q.reshape(len(q) * width, -1, model.n_actions)[: self.count, : model.n_features]


def _aligned(blocks: np.ndarray) -> np.ndarray:
    """A copy with a row for each block, on a cache line, where SIMD loads are fastest."""
    memory = np.empty(blocks.size + 8, dtype=blocks.dtype)
    skip = -memory.ctypes.data % 64 // 8
    copy = memory[skip : skip + blocks.size].reshape(blocks.shape)
    copy[...] = blocks
    return copy.reshape(len(blocks), blocks.size // len(blocks))
