"""Works out a task's anchors. No budget is the clock, so they repeat."""

import dataclasses
import math

import gymnasium as gym

from committed_gym import analysis
from committed_gym.analysis.optima.controller_optimum import smallest
from committed_gym.analysis.optima.controllers.sizes import Sizes
from committed_gym.analysis.optima.reactive import NODES, search_reactive
from committed_gym.analysis.optima.stochastic import improved_stochastic
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.analysis.solvers.values import Evaluator, uniform_policy
from committed_gym.model import Model
from committed_gym.policies import Controller
from committed_gym.suite.anchors import SolvedTask
from committed_gym.suite.catalog import Definition
from committed_gym.task import model_of

#: The share of the range, from floor to ceiling, by which the smallest memory may fall short.
SHORTFALL = 0.01


def solve(entry: Definition, known: SolvedTask | None = None) -> SolvedTask:
    """The anchors of one entry of the catalogue, with the `known` controller if it is smaller."""
    model = model_of(gym.make(entry.id, **entry.arguments))
    assert model is not None
    horizon, no_clock = model.default_horizon, Clock(None)
    uniform = analysis.evaluate(model, uniform_policy(model), horizon)
    tries = 100_000 if model.underlying.n_expanded < 10_000 else _nodes(model, 30_000)
    # On the reactive track this is the ceiling, which must be certified.
    reactive = search_reactive(model, horizon, NODES if entry.track == "reactive" else tries, None)
    if entry.track == "reactive":
        floor, best, least = uniform, reactive, reactive
        tables = [[reactive.policy.tolist()], [[0] * model.n_features]]
    else:
        floor = improved_stochastic(
            model, Evaluator(model), horizon, reactive, uniform, no_clock, _nodes(model, 3000)
        ).value
        # A belief costs most in the noisy models of middle size. The large ones are listed exactly.
        beliefs = 80_000 if 50 < model.n_states < 2000 else 2_000_000
        best = analysis.optimal_history(model, seconds=None, horizon=horizon, nodes=beliefs)
        within = best.upper_bound - best.value + SHORTFALL * (best.value - floor)
        least = smallest(
            Sizes(model, horizon, no_clock, best), within, no_clock, _nodes(model, 30_000)
        )
        tables = [least.policy.actions.tolist(), least.policy.memories.tolist()]
    found = SolvedTask(
        fingerprint=model.fingerprint,
        horizon=horizon,
        states=model.n_states,
        uniform=float(uniform),
        floor=float(floor),
        ceiling=float(best.value),
        upper_bound=float(best.upper_bound),
        memory=least.size,
        memory_certified=bool(least.certified),
        tables=tables if least.size else None,
    )
    return found if known is None else _with_smaller(found, known, model)


def _with_smaller(found: SolvedTask, known: SolvedTask, model: Model) -> SolvedTask:
    """A search within a budget may miss a controller that an earlier one found."""
    if known.tables is None or known.fingerprint != found.fingerprint:
        return found
    controller = Controller(*known.tables)
    enough = found.ceiling - SHORTFALL * (found.ceiling - found.floor)
    if controller.size >= (found.memory or math.inf):
        return found
    if analysis.evaluate(model, controller, found.horizon) < enough:
        return found
    return dataclasses.replace(
        found, memory=controller.size, memory_certified=known.memory_certified, tables=known.tables
    )


def _nodes(model: Model, most: int) -> int:
    """A budget that gives a large model about as much work as a small one."""
    return min(most, 5 * 10**7 // model.underlying.n_expanded)
