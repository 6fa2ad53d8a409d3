"""The outermost wrapper during training: it notes each episode, and lets a hold finish."""

import math
from array import array
from collections.abc import Callable, Iterable
from typing import Any

from gymnasium.envs.registration import EnvSpec

from committed_agents.training.exact import is_reactive
from committed_agents.training.scoring import seeded_policy
from committed_gym.policies import Policy, as_policy
from committed_gym.policies.episodes import show_masks
from committed_gym.policies.protocol import act
from committed_gym.task import Env, discount_of, horizon_of, model_of, terminal_of, understood
from committed_gym.utils import masks
from committed_gym.utils.checks import Bools
from committed_gym.utils.meter import BudgetSpent, Meter, Tally, meter_of
from committed_gym.wrappers.commit import Holds
from committed_gym.wrappers.common import Layer, Step


class TrainingLog:
    """What is known of a seed's training so far. All copies of its env share it.

    Attributes:
        make: Makes another env for the seed.
        episodes: The last step and the sum of rewards of each episode, one after the other.
        latest: Gives the policy that the agent reported last.
        stepped: The copy that the agent stepped first, whose wrappers go with its policy.
    """

    def __init__(self, budget: int, make: Callable[[], Env]) -> None:
        self.tally, self.make, self.episodes = Tally(budget), make, array("d")
        self.latest: Callable[[], Policy] | None = None
        self.stepped: Env | None = None

    def __deepcopy__(self, memo: object) -> "TrainingLog":
        return self


def recorded(env: Env, log: TrainingLog) -> Env:
    """The env that an agent is given."""
    return (
        _RandomEnds(env, log)
        if Holds(env).layers and discount_of(env) not in (None, 1)
        else Recorder(env, log)
    )


@understood
class Recorder(Layer):
    """Puts a meter on the env, notes episodes and refuses NaN rewards.

    The budget is checked only before a step of the whole stack, so one that has begun may finish.
    """

    def __init__(self, env: Env, log: TrainingLog) -> None:
        super().__init__(env)
        self.model, self.terminal = model_of(env), terminal_of(env)
        self._log, self._tally, self._total = log, log.tally, 0.0
        Meter(env, log.tally, cuts=horizon_of(env) is None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if meter_of(self) is None:  # the env was copied by calling its constructor again
            Meter(self, self._tally, cuts=horizon_of(self) is None)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """That of the user's env, of which this layer is no part."""
        return self.env.spec

    def fresh_copy(self) -> Env:
        """Another env with a seed of its own, whose steps count against the same budget."""
        return self._log.make()

    def note_episodes(self, totals: Iterable[float]) -> None:
        """Log the sums of rewards of episodes that have just ended."""
        for total in totals:
            self._log.episodes.extend((self._tally.steps, total))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. One that was cut short by a reset is not noted."""
        tally, self._total = self._tally, 0.0
        enforced, tally.enforced = tally.enforced, False  # a wrapper's reset may take steps
        try:
            return self.env.reset(seed=seed, options=options)
        finally:
            tally.enforced = enforced

    def step(self, action: Any) -> Step:
        """Step the env."""
        tally = self._tally
        before, enforced = tally.steps, tally.enforced
        if enforced and before >= tally.budget:
            raise BudgetSpent
        tally.enforced = False
        try:
            result = _, reward, terminated, truncated, _ = self.env.step(action)
        finally:
            tally.enforced = enforced
        if tally.steps == before:  # a wrapper that never steps the env must not run for ever
            tally.steps += 1
        if self._log.stepped is None:
            self._log.stepped = self
        if not math.isfinite(reward):
            raise ValueError(f"the env paid a reward of {reward} at step {tally.steps}")
        self._total += self._counted(reward)
        if terminated or truncated:
            self._note()
        return result

    _counted: Callable[[Any], float] = float

    def _note(self) -> None:
        self.note_episodes([self._total])


@understood
class _RandomEnds(Recorder):
    """Draws the random ends of a discounted `Commit` in its place, so that only the agent ends.

    Leaving such episodes out of the log would favour short holds, so the reported policy plays
    them out, off the budget. To bound that cost, an episode is logged only if, as it starts, those
    extra steps are fewer than the agent's own.
    """

    def __init__(self, env: Env, log: TrainingLog) -> None:
        super().__init__(env, log)
        self._holds, self._discount = Holds(env), discount_of(env) or 0.0
        self._holds.draw_ends(False)
        self._counted = self._holds.undiscounted
        self._mask_of = masks.MaskReader(env)
        self._seen: list[tuple[Any, Bools | None]] = []
        self._logged, self._extra = True, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        self._seen = [(observation, self._mask_of(info))]
        self._logged = self._extra <= self._tally.steps
        return observation, info

    def step(self, action: Any) -> Step:
        before = self._holds.repeats()
        result = observation, reward, terminated, truncated, info = super().step(action)
        self._seen.append((observation, None if terminated else self._mask_of(info)))
        survival = self._discount ** (self._holds.repeats() - before)
        if terminated or survival == 1 or self.np_random.random() < survival:
            return result
        if self._logged and not truncated and self._log.latest is not None:
            self._play_out(as_policy(self._log.latest(), self))
        return observation if self.terminal is None else self.terminal, reward, True, False, info

    def _note(self) -> None:
        if self._logged:
            super()._note()

    def _play_out(self, policy: Policy) -> None:
        steps, (observation, mask) = self._tally.steps, self._seen[-1]
        seed = int(self.np_random.integers(2**31))
        with self._tally.paused(), seeded_policy(policy, seed) as acting:
            show_masks(self, acting)
            acting.reset()
            for earlier in () if is_reactive(acting) else self._seen[:-1]:
                act(acting, *earlier)
            while True:
                step = self.env.step(act(acting, observation, mask))
                observation, reward, terminated, truncated, info = step
                self._total += self._counted(reward)
                if terminated or truncated:
                    break
                mask = self._mask_of(info)
            self._extra += self._tally.steps - steps
        self._note()
