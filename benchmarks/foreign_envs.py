"""What tabular_agents.toml needs from Gymnasium's own envs."""

import gymnasium as gym

from committed_gym import Model, register_model


def lake_by_rows():
    return Model.from_env(gym.make("FrozenLake-v1"), lambda state: state // 4, discount=0.99)


def cliff():
    return Model.from_env(gym.make("CliffWalking-v1"), discount=0.99)


def car_cell(observation):
    """One of 8 positions by 8 velocities."""
    position, velocity = observation.tolist()
    return 8 * min(7, int((position + 1.2) / 1.8 * 8)) + min(7, int((velocity + 0.07) / 0.14 * 8))


register_model("tables/FrozenLakeRows-v0", lake_by_rows)
register_model("tables/CliffWalking-v0", cliff)
