"""The lower bound V_L(b) = max_{α ∈ Γ} α·b, and the point-based backup that adds to Γ.

    β_ao   = argmax_{α ∈ Γ} α·τ(b, a, o)
    β_a(s) = R(s, a) + γ Σ_{o, s'} Pr(s', o | s, a) β_ao(s')

One plan earns β_a(s) or more from s: take a, and after o follow the plan of β_ao. So every α·b is a
lower bound, whichever α-vectors were taken for the β_ao. `update` chooses a.
"""

from typing import Any

import numpy as np

from committed_gym.analysis.optima.history import simd, storage
from committed_gym.analysis.optima.history.stages import StagedPomdp, transitions_after
from committed_gym.analysis.optima.history.storage import SparseBelief, Storage, cell, int64
from committed_gym.utils.checks import Floats
from committed_gym.utils.compiled import inline, lean


@lean
def backup(
    pomdp: StagedPomdp, store: Storage, b: SparseBelief, point: Any, a: int, taus: Any
) -> None:
    """Add β_a to Γ. `taus` are the point's successors τ(b, a, o), which know their best α."""
    stage, alphas, future = pomdp.stages[point.stage], store.alphas, b.outcomes
    choice, matrix = stage.choice + a, store.alpha_matrices[point.stage]
    run, itself, next_state = store.run[0], store.successors[point.itself], pomdp.next_state
    # β_ao. An observation that is impossible at b keeps the one that it had last.
    for tau in taus:
        store.beta_ao[stage.link + tau.branch] = tau.alpha
    for branch in range(pomdp.branches[choice], pomdp.branches[choice + 1]):
        beta_ao = store.beta_ao[stage.link + branch]
        later = store.alpha_matrices[pomdp.next_stage[stage.link + branch]]
        top, stride = cell(later, int64(0), beta_ao), np.uint64(later.capacity)
        for outcome in range(pomdp.outcomes[branch], pomdp.outcomes[branch + 1]):
            future[outcome] = alphas[top + next_state[outcome] * stride]  # β_ao(s')
    for arrival in range(pomdp.arrivals[choice], pomdp.arrivals[choice + 1]):
        value = 0.0  # Σ_o O(o | a, s') β_ao(s')
        for t in range(*transitions_after(pomdp, arrival)):
            value += pomdp.weight[t] * future[pomdp.outcome[t]]
        future[arrival] = value
    # β_a, and whether it dominates the α-vector that was the best at b.
    beta_a, dominates = storage.new_alpha(pomdp, store, stage, matrix, a), True
    for s in range(stage.states):
        row = stage.row + s * pomdp.n_actions + a
        value = pomdp.reward[row]
        for t in range(pomdp.transitions[row], pomdp.transitions[row + 1]):
            value += pomdp.weight[t] * future[pomdp.outcome[t]]
        alphas[cell(matrix, s, beta_a)] = value if value == value else -np.inf  # inf - inf
        dominates &= value >= alphas[cell(matrix, s, itself.alpha)]
    # Links to a dominated plan go to the new one instead (Hansen 1998).
    # With no discount, that could close a loop which never gets to its reward.
    if dominates and not run.undiscounted and itself.alpha >= run.blind_policies:
        old = store.plans[storage.plan_of(alphas, matrix, itself.alpha)]
        old.dominated_by = storage.plan_of(alphas, matrix, beta_a)
    itself.alpha = beta_a
    run.work += 10 * stage.states + 2 * pomdp.n_transitions[choice]


@lean
def maximise(alphas: Floats, matrix: Any, b: SparseBelief, support: int, cached: Any) -> None:
    """Raise `cached.lower` to V_L(b), by the α-vectors that it has not yet been compared with."""
    for first in range(cached.alphas_scanned, matrix.columns, storage.CHUNK):
        alpha = simd.argmax_dot(alphas, matrix, b, support, first)
        value = dot(alphas, matrix, alpha, b, support)
        if value > cached.lower:
            cached.lower, cached.alpha = value, alpha
    cached.alphas_scanned = matrix.columns


@inline
def dot(alphas: Floats, matrix: Any, alpha: int, b: SparseBelief, support: int) -> float:
    """α·b, for the α-vector in that column of the matrix."""
    total = 0.0
    for i in range(support):
        total += b.probability[i] * alphas[cell(matrix, b.state[i], alpha)]
    return total if total == total else -np.inf  # inf - inf
