"""Sarsa(λ), the classic answer to aliased states. It uses the public agent protocol alone."""

import random
from dataclasses import dataclass

from committed_agents.protocol import Report, TablePolicy, discrete_spaces, learning_discount
from committed_agents.tabular.schedules import Decay, check_schedule, coefficients, decayed
from committed_gym._support import checks
from committed_gym.task import Env


@dataclass(frozen=True)
class SarsaLambda:
    """On-policy learning with replacing traces, which leans on real returns more than on Q."""

    trace_decay: float = 0.9
    """λ: 0 gives one-step Sarsa, and 1 comes close to Monte Carlo."""
    step_size: float | Decay = Decay(0.1, 0.01)
    """The step size α."""
    epsilon: float | Decay = Decay(0.2, 0.02)
    """The chance of a uniform action."""
    discount: float | None = None
    """By default the env's own discount, or 0.99 if it has none."""

    def __post_init__(self) -> None:
        checks.real("trace_decay", self.trace_decay, 0, 1)
        check_schedule("step_size", self.step_size)
        check_schedule("epsilon", self.epsilon)
        if self.discount is not None:
            checks.real("discount", self.discount, 0, 1)

    def learn(self, env: Env, *, steps: int, seed: int, report: Report) -> TablePolicy:
        """Learn from a table of zeros. The runner has seeded the env."""
        first_z, first_u, (rows, actions) = discrete_spaces(env)
        q = [[0.0] * actions for _ in range(rows)]
        discount = learning_discount(env, self.discount)
        step_size, epsilon = coefficients(self.step_size, steps), coefficients(self.epsilon, steps)
        uniform = random.Random(seed).random
        fade = discount * self.trace_decay

        def choose(z: int, t: int) -> int:
            if uniform() < decayed(*epsilon, t):
                return int(uniform() * actions)
            row = q[z]
            if row.count(best := max(row)) == 1:
                return row.index(best)
            ties = [u for u, value in enumerate(row) if not value < best]
            return ties[int(uniform() * len(ties))]

        def policy() -> TablePolicy:
            return TablePolicy(q, first_z, first_u)

        # A replacing trace is fade^age, for a feature's latest action only. The oldest comes first.
        traces: dict[int, tuple[int, int]] = {}
        weights = [1.0]
        while weights[-1] > 1e-8 and len(weights) <= min(steps, 10**6):
            weights.append(weights[-1] * fade)

        z = int(env.reset()[0]) - first_z
        u = choose(z, 0)
        for t in range(1, steps + 1):
            observation, reward, terminated, truncated, _ = env.step(u + first_u)
            next_z = int(observation) - first_z
            next_u = choose(next_z, t)
            future = 0.0 if terminated else discount * q[next_z][next_u]
            change = decayed(*step_size, t) * (float(reward) + future - q[z][u])
            traces.pop(z, None)
            traces[z] = u, t
            if t - traces[oldest := next(iter(traces))][1] >= len(weights):
                del traces[oldest]
            for feature, (action, when) in traces.items():
                q[feature][action] += change * weights[t - when]
            z, u = next_z, next_u
            if terminated or truncated:
                traces.clear()
                z = int(env.reset()[0]) - first_z
                u = choose(z, t)
            report(t, policy)
        return policy()
