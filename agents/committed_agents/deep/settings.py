"""The deep agents' settings, each with its default and its meaning."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple, TypeVar, get_type_hints

from committed_agents.deep.core_names import Core, check_name, maker_of
from committed_agents.deep.inputs import MOST_FLAGS, Inputs
from committed_gym.task import Env
from committed_gym.utils import checks, sources
from committed_gym.wrappers.common import actions_of, register_of

#: The most numbers that a replay may amount to.
MAX_REPLAY_NUMBERS = 3 * 10**8
#: The most actions. A network has an output for each.
MAX_ACTIONS = 10_000
_MAX_UNITS = 8192
_Class = TypeVar("_Class", bound=type)
# Numbers that are not just positive: their least and greatest values.
_RANGES: Mapping[str, tuple[float, float]] = {
    "discount": (0, 1),
    "epsilon": (0, 1),
    "exploration": (1e-9, 1),
    "curiosity": (0, 1e12),
    "bottleneck": (0, 1e12),
    "gap": (0, 0.99),
    "prediction": (0, 1e12),
    "discrepancy": (0, 1e12),
    "entropy": (0, 1e12),
    "temperature": (0, 1e12),
    "width": (1, _MAX_UNITS),
    "embedding": (1, _MAX_UNITS),
    "gae_lambda": (0, 1),
    "critic_lambda": (0, 1),
    "other_lambda": (0, 1),
    "barrier": (0, 1e12),
    "replay_size": (10, 10**9),
    "hold_after": (0, 10**9),
    "first_encoder_updates": (0, 10**9),
    "encoder_updates": (0, 10**9),
    "state_size": (1, _MAX_UNITS),
    "head_size": (1, _MAX_UNITS),
    "features": (1, 1024),
    "lookahead": (1, 100),
    "envs": (1, 1024),
}


@dataclass(frozen=True, kw_only=True)
class DeepSettings:
    """Those that every agent here has, and the checks of all settings.

    Args:
        discount: By default the env's own discount, or 0.99 if it has none.
        device: Where torch trains the networks.
    """

    discount: float | None = None
    device: str = "cpu"

    costly_policy: ClassVar[bool] = True

    def __post_init__(self) -> None:
        checks.require_extra("deep", "sb3_contrib", type(self).__name__)
        # A setting that a user's subclass adds may have any value.
        for cls in (cls for cls in type(self).__mro__ if _is_ours(cls)):
            types = get_type_hints(cls)
            for setting in fields(cls):
                self._check_setting(setting.name, types[setting.name])

    def _check_setting(self, name: str, kind: object) -> None:
        value, span = getattr(self, name), _RANGES.get(name)
        if kind is bool:
            checks.flag(name, value)
        elif kind is int or (kind == int | None and value is not None):
            low, high = span or (1, 10**9)
            checks.whole(name, value, int(low), high)
        elif kind is float or (kind == float | None and value is not None):
            checks.real(name, value, *(span or (1e-12, 1e12)))
        elif name == "layers":
            if not isinstance(value, list | tuple):
                raise ValueError(f"layers must be a list of sizes such as [64, 64], got {value!r}")
            sizes = tuple(checks.whole("each of layers", n, 1, _MAX_UNITS) for n in value)
            object.__setattr__(self, "layers", sizes)

    def _check_job(self, env: Env, steps: int, least: int) -> None:
        name = type(self).__name__
        self._check_spaces(env, actions_of(env, name).size)
        if steps < least:
            raise ValueError(f"{name} first learns at step {least:,}, so steps={steps} is too few")

    def _check_spaces(self, env: Env, actions: float) -> None:
        name = type(self).__name__
        checks.whole(f"the number of actions for {name}", actions, 1, MAX_ACTIONS)
        refuse_numbered(env, name)
        Inputs.of(env.observation_space, name)


def _is_ours(cls: type) -> bool:
    return sources.is_ours(cls.__module__) and cls.__name__.endswith("Settings")


def with_settings(agent: _Class) -> _Class:
    """Add the `Args` of the settings that an agent inherits to its docstring, for `help`."""
    bases = [base for base in agent.__mro__ if _is_ours(base)]
    args = "".join(inspect.cleandoc(base.__doc__ or "").partition("Args:")[2] for base in bases)
    agent.__doc__ = f"{inspect.cleandoc(agent.__doc__ or '')}\n\nArgs:{args}"
    return agent


def refuse_numbered(env: Env, agent: str) -> None:
    """Raise if a network would meet other numbers for the same observations when it is scored."""
    if register_of(env) is not None:
        raise ValueError(
            f"{agent} cannot take observations that are numbered as they occur. Leave out "
            "Discretize, and for a window of observations use Gymnasium's FrameStackObservation"
        )


class Periods(NamedTuple):
    """The settings of DQN that are numbers of steps, with their values on a small budget."""

    warm_up: int = 1000
    update_steps: int = 50
    target_steps: int = 100
    turn_steps: int = 2000


@dataclass(frozen=True, kw_only=True)
class DQNSettings(DeepSettings):
    """Those of DQN, on any memory or none.

    Args:
        warm_up: Random steps before learning starts. They fix the scale of observations.
        envs: The most copies of the env that play at once.
        replay_size: The steps that are kept from one turn of the memory to the next.
        layers: The hidden layers of the Q-network.
        layer_norm: Normalise each hidden layer. Not in the paper.
        return_steps: The n of n-step returns, which stop at an exploratory action. The paper has 1.
        update_steps: The steps between rounds of updates.
        updates: The updates in a round.
        batch_size: The steps behind an update.
        target_steps: The steps between copies to the target network.
        learning_rate: Adam's rate. It falls linearly to 0 over the run.
        reward_size: The root mean square to which rewards are scaled.
        epsilon: The final probability of a random action.
        exploration: The share of the run over which that probability falls from 1.
        hold: The most steps for which a random action is repeated. The paper has 1.
        turn_steps: The steps between the memory's turns to learn, where a hold counts as one step.
            The scale of rewards is renewed with each.
        gap: Lower the target of a worse choice by this share of what it loses (advantage learning),
            so that a small loss is not drowned in the network's error. The paper has 0.
    """

    warm_up: int | None = 1000
    envs: int = 512
    replay_size: int = 100_000
    layers: Sequence[int] = (64, 64)
    layer_norm: bool = True
    return_steps: int = 5
    update_steps: int | None = 50
    updates: int = 4
    batch_size: int = 256
    target_steps: int | None = 100
    learning_rate: float = 0.004
    reward_size: float = 0.1
    epsilon: float = 0.02
    exploration: float = 0.3
    hold: int = 30
    turn_steps: int | None = 2000
    gap: float = 0.5

    def check(self, env: Env, steps: int) -> None:
        """Raise unless the spaces are supported and there are enough steps."""
        plan = self.schedule(steps)
        self._check_job(env, steps, plan.warm_up + plan.update_steps)
        self.replay_rows(steps, self.numbers_in(Inputs.of(env.observation_space)))

    def numbers_in(self, inputs: Inputs) -> int:
        """The numbers that an observation in the replay amounts to: those of its vector."""
        return len(inputs)

    def schedule(self, steps: int) -> Periods:
        """A period that is None grows with a budget above 40,000 steps, up to 60 times."""
        stretch, small = min(1 + max(0, steps - 40_000) / 16_000, 60), Periods()._asdict()
        return Periods(*(getattr(self, name) or round(stretch * small[name]) for name in small))

    def replay_rows(self, steps: int, width: int) -> int:
        """The rows that a run's replay needs. Raises if at this width they are past the limit."""
        if min(self.replay_size, steps) * width > MAX_REPLAY_NUMBERS:
            raise ValueError(
                f"the replay would pass the limit of {MAX_REPLAY_NUMBERS:,} numbers: "
                f"use a replay_size of at most {MAX_REPLAY_NUMBERS // width:,}"
            )
        return min(self.replay_size, 2 * steps + 1)  # an episode has one row more than steps


@dataclass(frozen=True, kw_only=True)
class MemorySettings(DQNSettings):
    """Those of DQN on a memory.

    Args:
        hold_after: After this many steps of one action that left a finite observation as it was,
            the agent may choose to hold the action until the observation changes. The paper has 0,
            which is never.
        curiosity: The weight, in typical rewards, of a bonus for finite observations that few
            episodes reach. It fades to nothing over the first 60% of the run. The paper has 0.
    """

    hold_after: int = 1
    curiosity: float = 4.0


@dataclass(frozen=True, kw_only=True)
class NMQSettings(MemorySettings):
    """Those of the autoencoder.

    Args:
        core: The memory: "lstm", "gru", "lru", "transformer", "traces", "module:Class", or a class
            or function that makes a torch module from `(inputs, width)`.
        state_size: The core's outputs.
        embedding: The core's inputs, into which the observation and the last action are mapped.
        head_size: The hidden units of the observation network.
        predict_increment: Also predict the observation's change, standardised. Not in the paper.
        predict_reward: Also predict the reward, standardised. Not in the paper.
        cross_entropy: Judge predictions of discrete observations by cross-entropy, not squared
            error.
        bottleneck: With finite observations, what the state pays for its squared size while noise
            is added to it. So it keeps only what predicts, and does not learn luck by heart. The
            paper has 0.
        first_encoder_updates: The encoder's updates at the end of the warm-up.
        encoder_updates: Its updates in each later turn.
        encoder_batch: The episodes, or windows of them, behind an update. Short ones come in larger
            numbers.
        window: A longer episode is cut into windows of this many steps, and gradients stop at the
            cuts.
        encoder_rate: Adam's rate for the encoder. It falls to 0, as a square, over the last 40% of
            the run.
    """

    core: Core = "lstm"
    state_size: int = 32
    embedding: int = 16
    head_size: int = 64
    predict_increment: bool = True
    predict_reward: bool = True
    cross_entropy: bool = True
    bottleneck: float = 0.05
    first_encoder_updates: int = 150
    encoder_updates: int = 40
    encoder_batch: int = 16
    window: int = 64
    encoder_rate: float = 0.01
    warm_up: int | None = None
    update_steps: int | None = None
    target_steps: int | None = None
    turn_steps: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.core)

    def check(self, env: Env, steps: int) -> None:
        """Raise unless DQN can take the job and the core keeps its contract."""
        from committed_agents.deep.core_checks import check_core

        super().check(env, steps)
        check_core(maker_of(self.core), self.embedding, self.state_size, self.window)

    def numbers_in(self, inputs: Inputs) -> int:
        """A discrete observation is looked up, and its prediction has at most so many flags."""
        return min(len(inputs), inputs.raw_size + MOST_FLAGS)


@dataclass(frozen=True, kw_only=True)
class KernelSettings(MemorySettings):
    """Those of the kernel filter.

    Args:
        features: The random Fourier features of an observation, and of its displacements.
        lookahead: The displacements that follow an observation in a training state.
        bandwidth: Of both Gaussian kernels, in standard deviations of each entry.
        ridge: The regularisation of each regression, for each of its rows.
        sweeps: The regressions in a turn, each on the states of the filter before it.
    """

    features: int = 48
    lookahead: int = 3
    bandwidth: float = 2.0
    ridge: float = 1e-4
    sweeps: int = 2


@dataclass(frozen=True, kw_only=True)
class PPOSettings(DeepSettings):
    """Those of RecurrentPPO. The defaults are the RL Zoo's for position-only CartPole.

    Args:
        envs: The copies of the env that step together. `steps` counts the steps of all.
        rollout_steps: The steps of each copy between rounds of updates.
        batch_size: The steps behind an update.
        epochs: The passes over each rollout.
        gae_lambda: The λ of generalised advantage estimation.
        learning_rate: Adam's rate. It falls linearly to 0 over the run.
        clip_range: PPO's clipping. It falls linearly to 0 over the run.
        state_size: The units of the actor's LSTM, and of the critic's.
        layers: The hidden layers after each LSTM.
    """

    envs: int = 8
    rollout_steps: int = 32
    batch_size: int = 256
    epochs: int = 20
    gae_lambda: float = 0.8
    learning_rate: float = 0.001
    clip_range: float = 0.2
    state_size: int = 64
    layers: Sequence[int] = (64,)
