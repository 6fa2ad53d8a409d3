"""The history optimum of CSBD, which is the optimal value V*(b_0) of a POMDP.

Where the reachable beliefs are few, the belief MDP is solved exactly. Elsewhere V* is bounded by
heuristic search value iteration: Smith and Simmons, "Heuristic Search Value Iteration for POMDPs"
(UAI 2004), with the bounds of their HSVI2, in "Point-Based POMDP Algorithms" (UAI 2005).

    V*(b)  = max_a Σ_s b(s) R(s, a) + γ Σ_o Pr(o | b, a) V*(τ(b, a, o))
    V_L(b) = max_{α ∈ Γ} α·b  ≤  V*(b)  ≤  V_U(b) = max_a Q_U(b, a), a sawtooth over Υ

    start Γ from the blind policies, and the corners from the fast informed bound
    while width(b_0) > gap: explore(b_0, 0)
    explore(b, t): update(b); choose a*, and o* or return; explore(τ(b, a*, o*), t + 1); update(b)

Notation:
    s, a, o, b     a state, an action, an observation and a belief; τ(b, a, o) is b after a and o
    Pr(s', o|s, a) T(s, a, s') O(s', a, o), stored as one sparse array. Its entries are *edges*.
                   Where they would be many, T and O are stored and applied *apart*
    b_0            sure of a *root* state, whose one undiscounted step draws the first s and o
    weight         a probability times γ. The *stopping* probability is what weights lack of 1
    V_L, V_U       the lower and upper bounds; width(b) = V_U(b) - V_L(b)
    Γ              the α-vectors. A *plan*, or node of the policy graph, earns at least its α
    Υ              the belief points b_i, each with an upper bound q_i(a) on Q*(b_i, a)
    successor      a τ(b_i, a, o), with its bounds cached. It becomes a point if a trial goes there
    C_a(s)         an upper bound on Q* at the *corner* belief that is sure of s
    work           a count that stands in for time, so that results repeat. No bound's proof uses it

Files:
    lower_bound, upper_bound    α-vectors and their `backup`; the sawtooth bound
    initial_bounds              blind policies and the fast informed bound
    beliefs, update, trial      τ; the update of both bounds at b; explore
    hsvi                        the outer loop
    pomdp, stages               the model's arrays
    storage, pruning            memory; what is dropped from it
    simd, budget                inner loops; limits
    belief_mdp, exact           the reachable beliefs; their solution
    mdps, evaluation            finite MDPs; the exact return of a policy graph
    scheduler                   which method runs when

Where it departs from HSVI:
    - The sawtooth is kept for each action, so an update looks ahead for a few actions only.
    - o* is drawn by its weighted excess, not maximised, and ε is drawn anew for each trial.
    - There are five kinds of trial, and they also update on the way down.
    - A trial that reaches b goes on from a point within a *tolerance* of b, if there is one.
    - Γ is pruned to the α-vectors that are best at some point. Υ is pruned only when memory is
      full, and then loses the points that trials have left longest.
    - The fast informed bound goes on between trials, and updates at corners lower C too.
    - Γ and Υ are split by what the agent can always tell, and within a horizon by the time step.
    - The policy is the graph of plans, not a lookahead on V_L, and γ may be 1.
"""

import math

from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.scheduler import Reactive, Scheduler
from committed_gym.analysis.optima.optimum import Optimum
from committed_gym.analysis.solvers.clock import Clock
from committed_gym.model import Model
from committed_gym.policies.history import HistoryPolicy
from committed_gym.utils import checks
from committed_gym.utils.progress import Progress


def search_histories(
    model: Model,
    gap: float | None = None,
    seconds: float | None = 10,
    *,
    horizon: int | None = None,
    nodes: int | None = None,
    work: float = math.inf,
    best_reactive: Reactive | None = None,
) -> Optimum:
    """`optimal_history`, with a limit on the `work`, and a reactive search only if one is given."""
    most_nodes = math.inf if nodes is None else checks.whole("nodes", nodes)
    budget = SolverBudget(Clock(seconds), most_nodes, work)
    gap = None if gap is None else checks.real("gap", gap, 0)
    scheduler = Scheduler(model, horizon, gap, budget, best_reactive)
    unit = scheduler.pomdp.unit
    with Progress("best possible score", 1) as progress:
        found = scheduler.run(
            lambda low, high: progress.show(budget.spent, f"{low * unit:.6g} to {high * unit:.6g}")
        )
    policy = HistoryPolicy(model, found.graph)
    value, bound = float(found.lower * unit), float(max(found.lower, found.upper) * unit)
    return Optimum(value, policy, bool(scheduler.met(found)), bound, budget.nodes)
