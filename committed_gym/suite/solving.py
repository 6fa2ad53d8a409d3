"""Works out a task's anchors. No budget is the clock, so they repeat on any machine."""

import gymnasium as gym

from committed_gym import analysis
from committed_gym.analysis.optima.stochastic import improved_by_chance
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.values import uniform_policy
from committed_gym.model import Model
from committed_gym.policies import Controller
from committed_gym.suite.anchors import Anchors
from committed_gym.suite.catalog import Entry, id_of
from committed_gym.task import model_of

#: The share of the range, from floor to ceiling, by which the smallest memory may fall short.
SHORTFALL = 0.01


def solve(entry: Entry) -> Anchors:
    """The anchors of one entry of the catalogue."""
    model = model_of(gym.make(id_of(entry.family), **entry.arguments))
    assert model is not None
    horizon = model.default_horizon
    uniform = analysis.evaluate(model, uniform_policy(model), horizon)
    reactive = analysis.optimal_reactive(model, _nodes(model, 5e7, 50_000), None, horizon=horizon)
    controller: Controller | None
    if entry.track == "reactive":
        floor, best, smallest = uniform, reactive, True
        controller = Controller([reactive.policy], [0 * reactive.policy])
    else:
        gradients = _nodes(model, 2e7, 2000)
        floor = improved_by_chance(model, horizon, reactive, Clock(None), gradients).value
        # A belief costs most in the noisy models of middle size. The large ones are listed exactly.
        beliefs = 80_000 if 50 < model.n_states < 2000 else 2_000_000
        best = analysis.optimal_history(model, seconds=None, horizon=horizon, nodes=beliefs)
        controller, smallest = None, False
    return Anchors(
        fingerprint=model.fingerprint,
        horizon=horizon,
        states=model.n_states,
        uniform=float(uniform),
        floor=float(floor),
        ceiling=float(best.value),
        upper_bound=float(best.upper_bound),
        memory=None if controller is None else controller.size,
        memory_certified=smallest,
        tables=None
        if controller is None
        else [controller.actions.tolist(), controller.memories.tolist()],
    )


def _nodes(model: Model, work: float, most: int) -> int:
    """A budget that gives a large model about as much work as a small one."""
    return int(min(most, max(20, work // len(model.row))))
