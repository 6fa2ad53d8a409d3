"""NMQ on POPGym's own easy envs, beside reactive learners that get ten times its steps.

It prints a table of docs/deep.md, and needs `pip install popgym`.
"""

import warnings

import gymnasium as gym
import popgym  # noqa: F401

from committed_agents import DQN, NMQ, train
from committed_agents.studies.agent_recipe import agent_class
from committed_agents.tabular import LEARNERS

ENVS = [
    *("RepeatPreviousEasy", "PositionOnlyCartPoleEasy", "NoisyPositionOnlyCartPoleEasy"),
    *("RepeatFirstEasy", "CountRecallEasy"),
]
STEPS, SEEDS, REACTIVE_SEEDS = 20_000, [100, 101, 102], [100]


def returns(agent, env, steps, seeds):
    return train(agent, env, steps, seeds, checkpoints=[steps], workers=1).returns[:, -1]


warnings.filterwarnings("ignore", module="gymnasium")  # its checker's remarks on POPGym
print("| env | NMQ, each seed | best reactive learner | its return |\n" + "| --- " * 4 + "|")
for name in ENVS:
    env = gym.make(f"popgym-{name}-v0")
    ours = returns(NMQ(), env, STEPS, SEEDS)
    finite = not isinstance(env.observation_space, gym.spaces.Box)
    rivals = {learner: agent_class(learner)() for learner in LEARNERS} if finite else {"dqn": DQN()}
    theirs = {key: returns(rival, env, 10 * STEPS, REACTIVE_SEEDS) for key, rival in rivals.items()}
    best = max(theirs, key=lambda key: theirs[key].mean())
    shown = [", ".join(f"{value:.2f}" for value in values) for values in (ours, theirs[best])]
    print(f"| {name} | {shown[0]} | `{best}` | {shown[1]} |", flush=True)
