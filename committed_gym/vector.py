"""Many copies of a `Model`, stepped in one compiled call."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from committed_gym.env import NO_EPISODE, ModelEnv
from committed_gym.model import Model
from committed_gym.utils import checks, masks, sampling
from committed_gym.utils.checks import Bools, Floats, Ints
from committed_gym.utils.compiled import inline, jit
from committed_gym.utils.meter import tally_for
from committed_gym.utils.sampling import GOLDEN, UNIT, locate, mix

inline(sampling.mix)
inline(sampling.locate)

#: The most copies in one vector env.
MAX_ENVS = 10_000_000

# The rows of what is kept for each copy. The last is working space.
_STATE, _ELAPSED, _STREAM, _COUNT = range(4)
_OVER = -1  # in the place of the elapsed steps, when a copy has no running episode
_NEXT_STEP, _SAME_STEP, _DISABLED = range(3)
_INT, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)
_MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP, AutoresetMode.DISABLED]


class ModelVectorEnv(VectorEnv[Any, Any, Any]):
    """`num_envs` independent copies of `ModelEnv(model, horizon)`. `gym.make_vec` returns one.

    `ModelVectorEnv(model_of(env), n, horizon_of(env))` vectorises a whole wrapper stack. If an
    agent makes one of its task within `learn`, each step of each copy counts against its budget.
    Where the model has illegal actions, `info["action_mask"]` has a row for each copy.

    Args:
        model: The problem.
        num_envs: The number of copies.
        horizon: The steps after which an episode is truncated. By default the model's own.
        autoreset_mode: Gymnasium's "NextStep", "SameStep" or "Disabled".
        render_mode: None, "ansi" or "rgb_array".
    """

    metadata = ModelEnv.metadata | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        model: Model,
        num_envs: int = 1,
        horizon: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self._single = ModelEnv(model, horizon, render_mode)
        self.model, self.horizon, self.render_mode = model, self._single.horizon, render_mode
        self.num_envs = checks.whole("num_envs", num_envs, 1, MAX_ENVS)
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in _MODES])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.single_observation_space = Discrete(model.n_features + 1)
        self.single_action_space = Discrete(model.n_actions)
        self.observation_space = MultiDiscrete(np.full(num_envs, model.n_features + 1))
        self.action_space = MultiDiscrete(np.full(num_envs, model.n_actions))
        self._copies = np.zeros((4, num_envs), dtype=np.int64)
        self._started, self._tally = False, tally_for(model)
        self._mode = _MODES.index(self.autoreset_mode)
        offsets, cumulative, _, _, reward = model.sampler.arrays
        # Half as wide, so that more of a large model stays in the processor's cache.
        self._tables = offsets.astype(np.uint32), cumulative, model.sampler.hidden.astype(np.uint32)
        shown = model.observations.astype(np.uint32)
        state_of = None if model.underlying.is_plain else model.sampler.state_of.astype(np.uint32)
        self._rules = (*self._tables, reward, shown, state_of, model.n_actions, self.horizon)
        self._masked, self._warned = model.has_illegal_actions, False

    @property
    def state(self) -> Ints:
        """The hidden state of each copy, for probes."""
        return np.array(self._copies[_STATE])

    @property
    def action_masks(self) -> Callable[[], Bools]:
        """Where some actions are illegal, a method that gives (copies, actions) booleans."""
        return masks.method_if(self._masked, lambda: self.model.masks[self._shown()])

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Ints, dict[str, Any]]:
        """Start new episodes: in every copy, or where `options["reset_mask"]` is true."""
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, dtype=bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, got {mask!r}")
        if not (self._started or mask.all()):
            raise gym.error.ResetNeeded("the first reset() must start every copy")
        self._seed(seed, mask)
        _reset(self._copies, mask.copy(), *self._tables)
        self._started = True
        return self._shown(), self._info() if self._masked else {}

    def step(self, actions: Any) -> tuple[Ints, Floats, Bools, Bools, dict[str, Any]]:
        """Take one step in every copy."""
        seen, rewards, terminated, truncated = self._advance(self._copies, actions, self._mode)
        info = self._info() if self._masked else {}
        if self._mode == _SAME_STEP and np.count_nonzero(ended := terminated | truncated):
            info |= {"final_obs": seen, "_final_obs": ended, "final_info": {}, "_final_info": ended}
            return self._shown(), rewards, terminated, truncated, info
        return seen, rewards, terminated, truncated, info

    def step_some(self, copies: Ints, actions: Any) -> tuple[Ints, Floats, Bools, Bools]:
        """Take one step in these copies, while the others wait. None of them is reset.

        Args:
            copies: The numbers of copies that have a running episode, each once.
            actions: An action for each of them.

        Returns:
            Their observations, their rewards, and whether each has terminated or been truncated.
        """
        some = self._copies.take(copies, axis=1)
        result = self._advance(some, actions, _DISABLED)
        self._copies[:, copies] = some
        return result

    def _advance(self, copies: Ints, actions: Any, mode: int) -> tuple[Ints, Floats, Bools, Bools]:
        actions, size = np.asarray(actions), copies.shape[1]
        if actions.shape != (size,) or actions.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be {size} whole numbers, got {actions.dtype} {actions.shape}"
            )
        if not self._started:
            raise gym.error.ResetNeeded(NO_EPISODE)
        if self._tally is not None:  # a copy that is only reset takes no step
            self._tally.spend(int(np.count_nonzero(copies[_ELAPSED] != _OVER)))
        actions = np.ascontiguousarray(actions, _INT)
        if self._masked and not self._warned:
            self._warn_of_illegal(copies, actions)
        seen, rewards = np.empty(size, _INT), np.empty(size)
        terminated, truncated = np.empty(size, _BOOL), np.empty(size, _BOOL)
        refused = _step(copies, actions, seen, rewards, terminated, truncated, mode, *self._rules)
        if refused >= 0:
            checks.whole(f"actions[{refused}]", int(actions[refused]), 0, self.model.n_actions - 1)
            raise gym.error.ResetNeeded(f"copy {refused} has ended: reset it with a reset_mask")
        return seen, rewards, terminated, truncated

    def render(self) -> tuple[Any, ...] | None:
        """A frame for each copy."""
        if self.render_mode is None:
            return None
        frames = []
        for state in self._copies[_STATE].tolist():
            self._single.state = state
            frames.append(self._single.render())
        return tuple(frames)

    def _shown(self) -> Ints:
        return np.asarray(self.model.observations[self._copies[_STATE]])

    def _info(self) -> dict[str, Any]:
        """As in Gymnasium, a key with an underscore says which copies have a value."""
        return masks.info_with(self.action_masks()) | {
            f"_{masks.KEY}": np.ones(self.num_envs, bool)
        }

    def _warn_of_illegal(self, copies: Ints, actions: Ints) -> None:
        model, seen = self.model, self.model.observations[copies[_STATE]]
        taken = (copies[_ELAPSED] != _OVER) & (actions >= 0) & (actions < model.n_actions)
        for copy in np.flatnonzero(taken & ~model.masks[seen, actions * taken])[:1]:
            self._warned = True
            masks.warn_illegal(
                model.name("action", actions[copy]), model.name("feature", seen[copy])
            )

    def _seed(self, seed: int | Sequence[int | None] | None, mask: Bools) -> None:
        streams = self._copies[_STREAM].view(np.uint64)
        single = seed is not None and np.ndim(seed) == 0  # type: ignore[arg-type]
        if single:
            super().reset(seed=checks.whole("seed", seed, 0))
        if single or not self._started:
            streams[mask] = self.np_random.integers(2**64, size=len(mask), dtype=np.uint64)[mask]
        if seed is not None and not single:
            seeds = list(seed)  # type: ignore[arg-type]
            if len(seeds) != self.num_envs:
                raise ValueError(f"seed must be one number or {self.num_envs}, got {len(seeds)}")
            for copy, own in enumerate(seeds):
                if own is not None and mask[copy]:
                    sequence = np.random.SeedSequence(checks.whole("seed", own, 0))
                    streams[copy] = sequence.generate_state(1, np.uint64)[0]


@inline
def _uniform(streams: Ints, copy: Any, count: int) -> Any:
    """A number from the copy's own SplitMix64 generator, which moves on if there is a choice."""
    stream = np.uint64(streams[copy]) + (GOLDEN if count > 1 else np.uint64(0))
    streams[copy] = np.int64(stream)
    return np.int64(mix(stream) >> np.uint64(32)) * UNIT


@inline
def _draw(
    copies: Ints, rows: Ints, uniforms: Floats, offsets: NDArray[Any], cumulative: Floats
) -> None:
    """Replace each copy's row by one of its outcomes. This is `locate` for all copies at once."""
    size, counts, streams = np.uint64(len(rows)), copies[_COUNT], copies[_STREAM]
    undecided: Any = 0
    for copy in range(size):
        row = np.uint64(rows[copy])
        first, end = np.int64(offsets[row]), np.int64(offsets[row + np.uint64(1)])
        rows[copy], counts[copy] = first, end - first
        undecided += end - first > 1
    if undecided:
        for copy in range(size):
            uniforms[copy] = _uniform(streams, copy, counts[copy])
    while undecided > len(rows) // 16:
        undecided = 0
        for copy in range(size):
            half = counts[copy] >> 1
            probe = np.uint64(rows[copy] + max(half - 1, 0))
            rows[copy] += half * (cumulative[probe] <= uniforms[copy])
            counts[copy] -= half
            undecided += counts[copy] > 1
    if undecided:
        for copy in range(size):
            rows[copy] = locate(cumulative, rows[copy], counts[copy], uniforms[copy])


@jit
def _reset(
    copies: Ints, mask: Bools, offsets: NDArray[Any], cumulative: Floats, next_state: NDArray[Any]
) -> None:
    first: Any = np.int64(offsets[-2])
    count = np.int64(offsets[-1]) - first
    for copy in range(np.uint64(len(mask))):
        if mask[copy]:
            outcome = locate(cumulative, first, count, _uniform(copies[_STREAM], copy, count))
            copies[_STATE, copy], copies[_ELAPSED, copy] = next_state[np.uint64(outcome)], 0


@jit
def _step(
    copies: Ints,
    actions: Ints,
    seen: Ints,
    rewards: Floats,
    terminated: NDArray[Any],
    truncated: NDArray[Any],
    mode: int,
    offsets: NDArray[Any],
    cumulative: Floats,
    next_state: NDArray[Any],
    reward: Floats,
    observations: NDArray[Any],
    state_of: NDArray[Any] | None,
    n_actions: int,
    horizon: int,
) -> int:
    """Step every copy and return -1, or change nothing and return a copy that cannot step.

    The loops are short and have no branches, so the processor works on many copies at once. Until
    `seen` and `rewards` get their values, they hold each copy's row and its random number.
    """
    size, states, elapsed = np.uint64(len(actions)), copies[_STATE], copies[_ELAPSED]
    refused, start_row, terminal = -1, len(offsets) - 2, len(observations) - 1
    for copy in range(size):
        over, action = elapsed[copy] == _OVER, actions[copy]
        stuck = (over & (mode == _DISABLED)) | (action < 0) | (action >= n_actions)
        refused = max(refused, int(np.int64(copy)) if stuck else -1)
        # The start is one more row of the table, so a reset on the next step is like any step.
        own = states[copy] if state_of is None else np.int64(state_of[np.uint64(states[copy])])
        row = own * n_actions + action
        seen[copy] = start_row if over else row
    if refused >= 0:
        return refused
    _draw(copies, seen, rewards, offsets, cumulative)
    for copy in range(size):
        outcome = np.uint64(seen[copy])
        state = next_state[outcome]
        states[copy], seen[copy], rewards[copy] = state, observations[state], reward[outcome]
    for copy in range(size):
        ends, steps = states[copy] == terminal, elapsed[copy] + 1
        expires = (not ends) & (steps >= horizon)
        terminated[copy], truncated[copy] = ends, expires
        elapsed[copy] = _OVER if ends | expires else steps
    if mode == _SAME_STEP:
        _reset(copies, terminated | truncated, offsets, cumulative, next_state)
    return -1
