"""Small tools that several test files use."""

import copy

import gymnasium as gym
import numpy as np

from committed_gym import Model, ModelEnv, model_of

#: Every id that needs no argument.
IDS = [name for name in gym.registry if name.startswith("committed_gym/") and "File" not in name]
FINITE_IDS = [name for name in IDS if "PositionOnly" not in name]
#: The envs of the two papers and the classics, which are all small.
PAPER_IDS = [
    f"committed_gym/{name}-v0"
    for name in (
        *("Corridor", "TwoEntranceCorridor", "Fig2Gadget", "Fig4Gadget", "Fig6Gadget", "TMaze"),
        *("MemoryTMaze", "SuttonMaze", "CheeseMaze", "ShortCorridor", "Maze"),
    )
]


class Echo(gym.Env):
    """Shows its last action, and pays 1 for repeating what it showed. It ends after 5 steps."""

    def __init__(self, space):
        self.observation_space, self.action_space = copy.deepcopy(space), copy.deepcopy(space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.last, self.left = self.observation_space.sample(), 5
        return self.last, {}

    def step(self, action):
        assert action in self.action_space
        same = np.array_equal(
            *(gym.spaces.flatten(self.action_space, x) for x in (action, self.last))
        )
        self.last, self.left = action, self.left - 1
        return action, float(same), self.left == 0, False, {}


class Timer(gym.Env):
    """Declares no limit, pays 1 a step, and truncates by itself."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.left = self.length
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 1.0, False, self.left == 0, {}


class Fixed:
    """A user's agent that learns nothing, and takes no step."""

    def __init__(self, policy, every=1):
        self.policy, self.every = policy, every

    def learn(self, env, *, steps, seed, report):
        for step in range(self.every, steps + 1, self.every):
            report(step, lambda: self.policy)
        return self.policy


class Player(Fixed):
    """A user's agent that plays one policy for `times` times its budget."""

    def __init__(self, policy, times=1):
        self.policy, self.times = policy, times

    def learn(self, env, *, steps, seed, report):
        ended = True
        for step in range(1, int(steps * self.times) + 1):
            if ended:
                seen = env.reset()[0]
                self.policy.reset()
            seen, _, terminated, truncated, _ = env.step(self.policy(seen))
            ended = terminated or truncated
            report(step, lambda: self.policy)
        return self.policy


class Always:
    """A user's policy."""

    def __init__(self, action):
        self.action = action

    def reset(self):
        pass

    def __call__(self, observation):
        return self.action


def make(name, **arguments):
    return gym.make(f"committed_gym/{name}-v0", **arguments)


def model(name, **arguments):
    return model_of(make(name, **arguments))


def actions_in(table):
    return table.q.argmax(axis=1).tolist()


def uniform(model):
    return np.full((model.n_features, model.n_actions), 1 / model.n_actions)


def endless_env(reward=1.0, discount=1.0, horizon=5, actions=1):
    """One state that never ends."""
    table = [[[(1.0, 0, reward, False)]] * actions]
    return ModelEnv(Model.from_table(table, [1], discount=discount), horizon)


def opaque(env):
    """The same env under a wrapper that model_of does not know."""
    return gym.wrappers.TransformReward(env, float)


def shifted(env, observations=5, actions=-3):
    """The same env with spaces that do not start at 0."""
    seen = gym.spaces.Discrete(env.observation_space.n, start=observations)
    env = gym.wrappers.TransformObservation(env, lambda z: z + observations, seen)
    taken = gym.spaces.Discrete(env.action_space.n, start=actions)
    return gym.wrappers.TransformAction(env, lambda u: u - actions, taken)


def trajectory(env, seed=0, steps=60, reset=True):
    """All that an env shows under seeded random actions."""
    random, seen = np.random.default_rng(seed), []
    if reset:
        seen.append(np.asarray(env.reset(seed=seed)[0]).tolist())
    for _ in range(steps):
        action = env.action_space.start + random.integers(env.action_space.n)
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.append((np.asarray(observation).tolist(), reward, terminated, truncated))
        if terminated or truncated:
            seen.append(np.asarray(env.reset()[0]).tolist())
    return seen


def ignore(step, policy):
    """A report that scores nothing."""


def zero(_):
    return 0


def stock(observe=lambda parts: parts):
    """A shelf with room for two parts. One cannot fit a part that is not there."""

    def step(parts, action):
        if action == "fit":
            return [(1, parts - 1, 3, False)] if parts else []
        return [(1, parts + 1, -1, False)] if parts < 2 else []

    return Model.from_dynamics({0: 1}, step, observe, ["fit", "order"], 0.5)


class Hidden:
    """A finite policy that `score` can only play."""

    def __init__(self, policy):
        self.policy = policy

    def reset(self):
        self.policy.reset()

    def __call__(self, observation, mask=None):
        return self.policy(observation, mask=mask)
