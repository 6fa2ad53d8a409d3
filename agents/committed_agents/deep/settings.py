"""The deep agents' settings. torch loads only when one of them starts to learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from committed_agents.deep.inputs import Inputs
from committed_agents.protocol import Policy, Report, action_space
from committed_gym._support import checks
from committed_gym.task import Env

#: The most numbers that the observations in a replay buffer may amount to.
MAX_REPLAY_NUMBERS = 3 * 10**8
_MAX_UNITS = 8192


@dataclass(frozen=True, kw_only=True)
class _Deep:
    discount: float | None = None
    """By default the env's own discount, or 0.99 if it has none."""
    device: str = "cpu"
    """Where torch trains the networks."""

    has_memory: ClassVar[bool] = True
    # Numbers that are not just positive: their least and greatest values.
    _RANGES: ClassVar[Mapping[str, tuple[float, float]]] = {
        "epsilon": (0, 1),
        "exploration": (1e-9, 1),
        "gae_lambda": (0, 1),
        "first_encoder_updates": (0, 10**9),
        "encoder_updates": (0, 10**9),
        "state_size": (1, _MAX_UNITS),
        "head_size": (1, _MAX_UNITS),
        "envs": (1, 1024),
    }

    def __post_init__(self) -> None:
        checks.require_extra("deep", "sb3_contrib", type(self).__name__)
        if self.discount is not None:
            checks.real("discount", self.discount, 0, 1)
        for setting in fields(self):
            value, span = getattr(self, setting.name), self._RANGES.get(setting.name)
            if setting.type is bool:
                checks.flag(setting.name, value)
            elif setting.type is int:
                low, high = span or (1, 10**9)
                checks.whole(setting.name, value, int(low), high)
            elif setting.type is float:
                checks.real(setting.name, value, *(span or (1e-12, 1e12)))
            elif setting.name == "layers":
                if not isinstance(value, list | tuple):
                    raise ValueError(
                        f"layers must be a list of sizes such as [64, 64], got {value!r}"
                    )
                sizes = tuple(checks.whole("each of layers", n, 1, _MAX_UNITS) for n in value)
                object.__setattr__(self, "layers", sizes)

    def _check(self, env: Env, steps: int, least: int) -> None:
        name = type(self).__name__
        action_space(env, name)
        Inputs.of(env.observation_space, name)
        if steps < least:
            raise ValueError(f"{name} first learns at step {least:,}, so steps={steps} is too few")


@dataclass(frozen=True, kw_only=True)
class DQN(_Deep):
    """NMQ's own DQN on the raw observations: the baseline of CSBD section 4.1."""

    warm_up: int = 1000
    """Random steps before learning starts. They fix the scales of observations and rewards."""
    replay_size: int = 100_000
    """The most steps that are kept."""
    layers: Sequence[int] = (64, 64)
    """The hidden layers of the Q-network."""
    layer_norm: bool = True
    """Normalise each hidden layer. Not in the paper."""
    return_steps: int = 5
    """The n of n-step returns, which stop at an exploratory action. The paper has 1."""
    update_steps: int = 50
    """The steps between rounds of updates."""
    updates: int = 6
    """The updates in a round."""
    batch_size: int = 256
    """The steps behind an update."""
    target_steps: int = 100
    """The steps between copies to the target network."""
    learning_rate: float = 0.004
    """Adam's rate. It falls linearly to 0 over the run."""
    reward_size: float = 0.1
    """The root mean square to which rewards are scaled."""
    epsilon: float = 0.02
    """The final chance of a random action."""
    exploration: float = 0.3
    """The share of the run over which that chance falls from 1."""
    hold: int = 30
    """The most steps for which a random action is held. The paper has 1."""

    def check(self, env: Env, steps: int) -> None:
        """Raise unless the spaces are supported and there are enough steps."""
        self._check(env, steps, self.warm_up + self.update_steps)
        width = len(Inputs.of(env.observation_space)) + getattr(self, "state_size", 0)
        if min(self.replay_size, steps) * width > MAX_REPLAY_NUMBERS:
            raise ValueError(
                f"the replay would pass the limit of {MAX_REPLAY_NUMBERS:,} numbers: "
                f"use a replay_size of at most {MAX_REPLAY_NUMBERS // width:,}"
            )

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the greedy policy."""
        from committed_agents.deep.nmq import Learner
        from committed_agents.deep.torch_tools import isolated

        self.check(env, steps)
        with isolated(seed, self.device) as library_seed:
            return Learner(self, env, steps, library_seed).run(report)


@dataclass(frozen=True, kw_only=True)
class NMQ(DQN):
    """DQN on a memory that is learned by predicting the next observation (CSBD section 4)."""

    state_size: int = 32
    """The units of the state network, an LSTM."""
    head_size: int = 64
    """The hidden units of the observation network."""
    predict_increment: bool = True
    """Also predict the observation's change, standardised. Not in the paper."""
    predict_reward: bool = True
    """Also predict the reward, standardised. Not in the paper."""
    first_encoder_updates: int = 200
    """The encoder's updates at the end of the warm-up."""
    turn_steps: int = 2000
    """The steps between the encoder's later turns."""
    encoder_updates: int = 150
    """The updates in such a turn."""
    encoder_batch: int = 16
    """The episodes, or windows of them, behind an update."""
    window: int = 200
    """A longer episode is cut into windows of this many steps, and gradients stop at the cuts."""
    encoder_rate: float = 0.01
    """Adam's rate for the encoder. It falls to 0, as a square, over the last 40% of the run."""


@dataclass(frozen=True, kw_only=True)
class RecurrentPPO(_Deep):
    """sb3-contrib's PPO with an LSTM, as the RL Zoo tuned it for position-only CartPole."""

    envs: int = 8
    """The copies of the env that step together. `steps` counts the steps of all."""
    rollout_steps: int = 32
    """The steps of each copy between rounds of updates."""
    batch_size: int = 256
    """The steps behind an update."""
    epochs: int = 20
    """The passes over each rollout."""
    gae_lambda: float = 0.8
    """The λ of generalised advantage estimation."""
    learning_rate: float = 0.001
    """Adam's rate. It falls linearly to 0 over the run."""
    clip_range: float = 0.2
    """PPO's clipping. It falls linearly to 0 over the run."""
    state_size: int = 64
    """The units of the actor's LSTM, and of the critic's."""
    layers: Sequence[int] = (64,)
    """The hidden layers after each LSTM."""

    def check(self, env: Env, steps: int) -> None:
        """Raise unless the spaces are supported and there are enough steps."""
        self._check(env, steps, self.envs * self.rollout_steps)

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the greedy policy."""
        from committed_agents.deep.sb3 import learn_recurrent_ppo

        self.check(env, steps)
        return learn_recurrent_ppo(self, env, steps, seed, report)


@dataclass(frozen=True)
class SB3Agent:
    """Any stable-baselines3 algorithm. On a finite env, one with no memory is scored exactly."""

    algorithm: Any
    """Its class, or a name such as "stable_baselines3:PPO"."""
    policy: Any = "MlpPolicy"
    """Its first argument."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Its other arguments. The discount follows the env unless `gamma` is among them."""

    has_memory: ClassVar[bool] = True

    def __post_init__(self) -> None:
        checks.require_extra("deep", "stable_baselines3", "SB3Agent")
        algorithm = checks.function("algorithm", self.algorithm)
        checks.arguments("setting", algorithm, ["policy", "env", *self.settings])
        if "seed" in self.settings:
            raise ValueError("settings must not hold a seed: pass seeds to train")

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> Policy:
        """Train, and return the deterministic policy."""
        from committed_agents.deep.sb3 import learn_any

        return learn_any(self, env, steps, seed, report)
