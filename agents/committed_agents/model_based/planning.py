"""Plans in a learned model with the search over histories, and makes the plan a `Controller`."""

from typing import Any

import numpy as np

from committed_agents.model_based.counts import Counts
from committed_agents.model_based.kernels import numbered
from committed_agents.model_based.steps import Steps
from committed_gym import Controller, Model, analysis
from committed_gym.formats.legal import stand_ins
from committed_gym.policies import FinitePolicy, StochasticPolicy
from committed_gym.policies.history import Graph
from committed_gym.utils.checks import Ints
from committed_gym.utils.indexing import expand
from committed_gym.utils.sampling import GOLDEN, mix

#: A plan allows for this many more tries of each action in each state, which all went badly.
CAUTION = 0.5
# The most entries in the table of a controller that counts time, and a tenth of those of any.
_MOST_ENTRIES = 2_000_000
# The search stops this near the optimum, as a share of the largest reward.
_GAP = 1e-3


def plan(
    counts: Counts, discount: float, horizon: int | None, worst: float, work: float
) -> Controller:
    """A good controller. `worst` is the return of a try that goes badly, and `work` is HSVI's."""
    from committed_gym.analysis.optima.history import search_histories

    unknown = CAUTION / (counts.visits + CAUTION)
    model = counts._replace(start=_from_anywhere(counts)).model(discount, unknown, worst)
    gap = _GAP * np.abs(counts.paid / (counts.visits + 1)).max()
    found = search_histories(model, gap, None, horizon=horizon, work=work)
    graph = found.policy.graph
    # A simpler controller, or one that recovers better, is taken if it earns as much in the model.
    if graph.since.any() or (np.diff(graph.offsets) == 0).any():
        simple = _controller(graph.stationary(), model, restarts=True)
        is_small = simple.size * model.underlying.n_expanded <= _MOST_ENTRIES
        if is_small and analysis.evaluate(model, simple, horizon) >= found.value - gap:
            return simple
    return _controller(graph, model)


def reactive_plans(model: Model, horizon: int | None) -> tuple[FinitePolicy, FinitePolicy]:
    """The best policy with no memory that a short search finds, and the one that acts at random."""
    from committed_gym.analysis.optima.reactive import search_reactive
    from committed_gym.analysis.optima.stochastic import improved_stochastic
    from committed_gym.analysis.solvers.clock import Clock
    from committed_gym.analysis.solvers.values import Evaluator, uniform_policy

    nodes = int(np.clip(1e6 / model.underlying.n_expanded, 10, 1000))
    fixed = search_reactive(model, horizon, nodes, None)
    uniform = analysis.evaluate(model, uniform_policy(model), horizon)
    found = improved_stochastic(
        model, Evaluator(model), horizon, fixed, uniform, Clock(None), nodes
    )
    return found.policy, StochasticPolicy(uniform_policy(model))


def with_others(controller: Controller, steps: Steps) -> tuple[Ints, Ints]:
    """Its tables with a column for any other observation: the commonest action, and no change."""
    commonest = np.bincount(steps.action)[: steps.opening].argmax()
    actions = np.column_stack([controller.actions, np.full(controller.size, commonest)])
    return actions, np.column_stack([controller.memories, np.arange(controller.size)])


def _from_anywhere(counts: Counts) -> Any:
    """A start that may, however seldom, show any observation: in the state that shows it most."""
    from scipy.sparse import csr_array

    shown, states = counts.shown.tocoo(), counts.visits.shape[1]
    by_state = csr_array((shown.data, (shown.row % states, shown.col)), counts.start.shape)
    missing = np.flatnonzero((counts.start.sum(axis=0) == 0) & (by_state.sum(axis=0) > 0))
    weights = np.full(len(missing), 0.01 * counts.start.sum() / max(len(missing), 1))
    places = np.ravel(by_state.argmax(axis=0))[missing], missing
    return counts.start + csr_array((weights, places), counts.start.shape)


def _controller(graph: Graph, model: Model, restarts: bool = False) -> Controller:
    """The graph as a table. After what the model calls impossible, it begins an episode anew.

    A rule with no links may expect the end, or keep to its action for good. Unless `restarts`, it
    is read in the second way.
    """
    features, last = model.n_features, int(graph.since.max())
    restart = graph.successors(np.zeros(1, np.int64), features)[0]
    # Where the model has never shown an observation, any node will do that has an action.
    restart[restart == 0] = restart.max()
    recovers = restarts or (np.diff(graph.offsets) > 0).all()
    is_reactive = recovers and not last and (graph.target == restart[graph.seen]).all()
    if is_reactive or (not last and len(graph.action) * features > 10 * _MOST_ENTRIES):
        return _legal(graph.action[graph.first[restart]][None], np.zeros_like(restart)[None], model)
    if len(graph.action) * features > 10 * _MOST_ENTRIES:
        return _controller(graph.stationary(), model)
    rule, link = expand(graph.offsets[:-1], graph.offsets[1:])
    targets = np.tile(restart, (len(graph.action), 1))
    if not restarts:
        blind = np.flatnonzero(np.diff(graph.offsets) == 0)
        targets[blind] = graph.successors(blind, features)
    targets[rule, graph.seen[link]] = graph.target[link]
    # A layer has the rules that may hold at one step. The last layer stands for all later steps.
    layers, actions, memories, size = [np.zeros(1, np.int64)], [], [], 0
    for step in range(last + 2):
        reached, size = targets[layers[-1]], size + len(layers[-1])
        if size * features > _MOST_ENTRIES and last:
            return _controller(graph.stationary(), model)
        nodes = np.unique(reached) if step < last else np.arange(len(graph.first) - 1)
        layers.append(graph.rules_at(nodes, step))
        places = nodes.searchsorted(reached)
        actions.append(graph.action[layers[-1]][places])
        memories.append(places + size - len(nodes) * (step > last))
    return _legal(np.vstack(actions), np.vstack(memories), model)


def _legal(actions: Ints, memories: Ints, model: Model) -> Controller:
    return minimised(stand_ins(model.legal)[np.arange(model.n_features), actions], memories)


def minimised(actions: Ints, memories: Ints) -> Controller:
    """The smallest controller that acts alike, by Moore's refinement of partitions."""
    reached = np.arange(len(memories)) == 0
    new = reached.copy()
    while new.any():
        new, old = np.zeros_like(new), new
        new[memories[old]] = True
        new &= ~reached
        reached |= new
    actions, memories = actions[reached], (reached.cumsum() - 1)[memories[reached]]
    weights = np.arange(1, actions.shape[1] + 1, dtype=np.uint64) * GOLDEN
    block, first = np.zeros(len(actions), np.int64), np.zeros(1, np.int64)
    while True:
        rules = (block[memories] * (actions.max() + 1) + actions).astype(np.uint64)
        finer, firsts = numbered(mix(rules + weights).sum(axis=1).view(np.int64))
        if len(firsts) == len(first):
            return Controller(actions[first], block[memories[first]])
        block, first = finer, firsts
