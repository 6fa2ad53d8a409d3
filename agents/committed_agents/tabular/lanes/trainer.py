"""Sets up the kernel for an agent and a model, and holds its seeds' state between calls."""

from collections import Counter

import numpy as np

from committed_agents import streams
from committed_agents.tabular import escape
from committed_agents.tabular.job_setup import Setup
from committed_agents.tabular.lanes import kernel
from committed_agents.tabular.lanes.rows import MAX_ACTIONS
from committed_agents.tabular.q_learning import CommittedQ, QLearning, RegularQ
from committed_agents.tabular.schedules import curve_of
from committed_gym.policies import greedy
from committed_gym.utils.checks import Floats, Ints
from committed_gym.utils.compiled import is_cached

# Over so many steps, the lanes save about the two seconds that compiling them for a shape of task
# takes. A job of a tenth as many is worth them if they are compiled already.
WORTH_COMPILING = 10**8
# The steps that this process has been asked for, by shape of task.
_ASKED: Counter[kernel.Specialization] = Counter()
_NARROW = 16
# Masks cost time in proportion to the table, and padding in proportion to the longest row.
_MASKED_CELLS, _PADDED_OUTCOMES = 12, 64
# The lanes count in 32 bits.
_LIMIT = 2**31


def suits(setup: Setup, seeds: int) -> bool:
    """Whether the lanes can run a job, and may gain by it. A subclass may change anything."""
    agent, model = setup.agent, setup.model
    if type(agent) not in (CommittedQ, RegularQ) or getattr(agent, "behavior", None) is not None:
        return False
    if model.has_illegal_actions:
        return False
    places = (model.underlying.n_states + 1) * model.n_actions << model.n_features.bit_length()
    fits = model.n_actions <= MAX_ACTIONS and max(places, setup.steps) < _LIMIT
    return fits and seeds >= _NARROW and seeds * setup.steps >= WORTH_COMPILING // 10


class Trainer:
    """The kernel's specialization and arguments, for so many seeds."""

    def __init__(self, setup: Setup, seeds: int) -> None:
        agent, model, now = setup.agent, setup.model, setup.now
        assert isinstance(agent, QLearning)
        self.setup, tables, shift = setup, model.sampler.arrays, model.n_features.bit_length()
        counts = np.diff(tables.offsets[:-1])
        outcomes, typical = int(counts.max()), counts.mean()
        outcomes = outcomes if outcomes <= min(_PADDED_OUTCOMES, 4 + 4 * typical) else 0
        offsets, kept = _padded(tables.offsets, outcomes)
        places = tables.next_state * model.n_actions << shift | tables.observation
        self.args = kernel.Arguments(
            offsets=offsets,
            cumulative=tables.cumulative[kept],
            places=places[kept].astype(np.int32),
            rewards=tables.reward[kept],
            shift=np.int32(shift),
            start=np.int32(places[-1]),
            terminal=np.int32(model.n_features),
            horizon=np.int32(now.horizon),
            discount=now.discount,
            for_ever=escape.for_ever(now.discount, now.horizon),
            step_size=curve_of(agent.step_size, setup.steps),
            epsilon=curve_of(agent.epsilon, setup.steps),
        )
        escapes = agent.committed and agent.escape and escape.may_stick(model, now.horizon)
        starts = int(offsets[-1] - offsets[-2])
        cells = model.n_features * model.n_actions
        self.spec = kernel.Specialization(
            width=_width(seeds, cells),
            masked=model.n_features if cells <= _MASKED_CELLS and not escapes else 0,
            actions=model.n_actions,
            outcomes=outcomes,
            committed=agent.committed,
            escape=bool(escapes),
            discounted=now.discount < 1,
            starts=starts if starts <= _PADDED_OUTCOMES else 0,
        )


def is_worth_it(spec: kernel.Specialization, steps: int) -> bool:
    """Whether a loop is compiled already, or these steps and earlier ones repay compiling it."""
    _ASKED[spec] += steps
    return _ASKED[spec] >= WORTH_COMPILING or is_cached(kernel.loop_for(spec))


def _width(seeds: int, cells: int) -> int:
    """Wide blocks have less overhead, but there should be two, and each should fit the cache."""
    return 64 if seeds >= 128 and cells <= 256 else 32 if seeds >= 64 and cells <= 8192 else _NARROW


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
        args, spec = self.args, self.spec = trainer.args, trainer.spec
        self.count, self.step, blocks = len(seeds), 0, -(-len(seeds) // spec.width)
        padded = np.resize(seeds, blocks * spec.width)
        self._blocks = lanes = _aligned(blocks, kernel.variables(spec))
        keys = streams.keys_of(padded).reshape(blocks, -1)
        starts = slice(args.offsets[-2], None)
        with np.errstate(over="ignore"):
            uniform = streams.low(streams.step_word(keys, 0, streams.MODEL))
        place = args.places[starts][np.searchsorted(args.cumulative[starts], uniform, side="right")]
        lanes["key"], lanes["place"] = keys, place
        if not spec.masked:
            lanes["own"] = np.arange(spec.width) * (args.terminal + 1) * spec.stride
        lanes["sees"] = lanes["own"] + place % 2**args.shift * spec.stride
        lanes["weight"], lanes["redraw"] = 1, -1

        q = trainer.setup.stacks(padded)[0]["q"]
        q[:, -1] = 0
        if spec.masked:
            lanes["q"] = q[:, :-1].reshape(blocks, spec.width, -1).swapaxes(1, 2)
            q = q[:, :0]
        choices = greedy(q) @ (1 << np.arange(spec.actions))
        notes = np.dstack([choices, 0 * choices]).astype(np.int32).view(np.float64)
        self._q = np.dstack([q, q.max(axis=2), notes]).reshape(blocks, -1)
        self._marks = np.full((blocks, self._q.shape[1] * spec.escape), escape.UNKNOWN, np.int32)

    def advance(self, last: int) -> None:
        """Train every seed up to and with step `last`."""
        kernel.loop_for(self.spec)(self.args, self._blocks, self._q, self._marks, self.step, last)
        self.step = last

    def q(self) -> Floats:
        """(seeds, features, actions) Q. It may be a view that training goes on to change."""
        lanes, actions = len(self._blocks) * self.spec.width, self.spec.actions
        if self.spec.masked:
            q: Floats = self._blocks["q"].swapaxes(1, 2).reshape(lanes, -1, actions)
            return q[: self.count]
        return self._q.reshape(lanes, -1, self.spec.stride)[: self.count, :-1, :actions]


def _aligned(count: int, kind: np.dtype) -> np.ndarray:
    """Zeroed records that start on a cache line, where SIMD loads are fastest."""
    memory = np.zeros(count * kind.itemsize + 64, dtype=np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + count * kind.itemsize].view(kind)
