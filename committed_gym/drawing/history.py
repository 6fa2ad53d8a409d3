"""A `HistoryPolicy` as a controller that can be drawn."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from committed_gym.policies import ControllerArrays, HistoryPolicy
from committed_gym.policies.history import AT_RANDOM, Graph
from committed_gym.utils.checks import Bools, Ints

# The most nodes times hidden states times actions for which the rules that can apply are found.
_MOST_WORK = 2_000_000
# Nodes that act alike are merged only if that leaves at most this many.
_MOST_KINDS = 100


class _Node(NamedTuple):
    """For each feature: the action, the next node or -1 if it has no rule, and if it can occur."""

    actions: Ints
    targets: Ints
    occurs: Bools


def as_drawn(policy: HistoryPolicy, shown: int) -> tuple[ControllerArrays, Bools, str]:
    """The first `shown` memory states, which of their rules can apply, and what is left out.

    A policy that counts time is drawn in full if it fits, and otherwise as it begins.
    """
    graph = policy.graph
    found, notes = _merged(policy, graph), []
    if len(graph.since) > policy.size and (found is None or found[1] > shown):
        found = _merged(policy, graph.stationary())
        notes = [f"Some rules change after step {graph.since[graph.since > 0].min():,}"]
    node_of, count = found or (functools.partial(_unmerged, policy), policy.size)
    numbers, rows = {0: 0}, list[_Node]()
    while len(rows) < min(shown, len(numbers)):
        node = node_of(list(numbers)[len(rows)])
        memories = [
            numbers.setdefault(target, len(numbers)) if occurs and target >= 0 else len(rows)
            for target, occurs in zip(node.targets.tolist(), node.occurs, strict=True)
        ]
        rows.append(node._replace(targets=np.array(memories)))
    notes[:0] = [f"The first {shown} of {count:,} memory states"] * (len(numbers) > shown)
    actions, targets, applies = map(np.array, zip(*rows, strict=True))
    return _controller(policy, actions, targets), applies, ". ".join(notes)


def _merged(policy: HistoryPolicy, graph: Graph) -> tuple[Callable[[int], _Node], int] | None:
    """The nodes that can occur, with one for all that act alike, and how many that leaves."""
    model = policy.model
    most = _MOST_WORK // (model.n_states * model.n_actions)
    if policy.start is not None or (pairs := graph.unrolled(model.n_features, most)) is None:
        return None
    actions, targets = pairs[0][pairs[1]], pairs[1]
    occurs = _controller(policy, actions, targets).applicable(model)
    used = occurs.any(axis=1)
    targets = np.where(used, used.cumsum() - 1, -1)[targets]
    actions, targets, occurs = actions[used], targets[used], occurs[used]
    stand_in = np.append(_first_alike(actions, targets, occurs), -1)
    count = len(np.unique(stand_in)) - 1
    return lambda node: _Node(actions[node], stand_in[targets[node]], occurs[node]), count


def _unmerged(policy: HistoryPolicy, node: int) -> _Node:
    """A node at the first step, with the features that its action can show from any state."""
    model, graph, joint = policy.model, policy.graph, policy.model.underlying.joint
    targets = graph.successors(graph.first[node : node + 1], model.n_features)[0]
    action = graph.action[graph.first[node]]
    hidden = joint.next_state[(joint.action == action) | (action == AT_RANDOM)]
    shown = model.observations[np.flatnonzero(model.start) if node == 0 else hidden]
    occurs = np.bincount(shown, minlength=model.n_features + 1)[:-1] > 0
    return _Node(graph.action[graph.first[targets]], targets, occurs)


def _controller(policy: HistoryPolicy, actions: Ints, memories: Ints) -> ControllerArrays:
    count = policy.model.n_actions
    chosen = np.where(actions[..., None] == AT_RANDOM, 1 / count, np.eye(count)[actions])
    return ControllerArrays(chosen, memories).legal_in(policy.model)


def _first_alike(actions: Ints, targets: Ints, occurs: Bools) -> Ints:
    """For each node, the first that goes on as it does (Moore's algorithm)."""
    kinds = np.zeros(len(actions), np.int64)
    while kinds.max() < _MOST_KINDS:
        rules = np.hstack([actions, np.append(kinds, -1)[targets]])
        rules[~np.tile(occurs, 2)] = -2
        _, first, refined = np.unique(rules, axis=0, return_index=True, return_inverse=True)
        if refined.max() == kinds.max():
            return np.asarray(first[refined.ravel()])
        kinds = refined.ravel()
    return np.arange(len(actions))
