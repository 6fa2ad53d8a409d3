"""HSVI's outer loop: set up the bounds, run trials, prune, and read off the policy graph."""

import math
from typing import Any

import numpy as np

from committed_gym.analysis.optima.history import pruning, storage
from committed_gym.analysis.optima.history.budget import SolverBudget
from committed_gym.analysis.optima.history.initial_bounds import (
    fast_informed_bound,
    initial_bounds,
    rule_out_illegal,
)
from committed_gym.analysis.optima.history.pomdp import ReducedPomdp
from committed_gym.analysis.optima.history.stages import in_stages, within
from committed_gym.analysis.optima.history.storage import LINKS, PLANS, POINTS, SUCCESSORS, Shorts
from committed_gym.analysis.optima.history.trial import explore
from committed_gym.policies.history import Graph
from committed_gym.utils.checks import Ints
from committed_gym.utils.compiled import jit

_SHORTEST, _LONGEST = 300_000, 20_000_000  # the work between two looks at the clock
# The tolerance is adjusted so that between these shares of the trials' steps make a new point.
_FEW_NEW, _MANY_NEW = 0.03, 0.2
# A step whose stopping probability is less than this counts as undiscounted.
_UNDISCOUNTED = 5e-7


class Hsvi:
    """Each call of `advance` narrows the bounds for a few milliseconds.

    Attributes:
        lower, upper: V_L(b_0) and V_U(b_0).
        gap: The width at b_0. It is finite even if `upper` is not.
        lowest, highest: Limits on V* at any belief.
        mdp: A lower bound on the value with the state in view, or -inf.
        value_scale: An estimate of the policy's expected discounted sum of |reward|.
        finished: Whether no memory can be freed, or more work would change nothing.
    """

    def __init__(self, pomdp: ReducedPomdp, horizon: int | None, budget: SolverBudget) -> None:
        budget.deadline.check(needed=pomdp.seconds_per_pass)  # `in_stages` cannot be interrupted
        (self.pomdp, order), beyond = in_stages(pomdp), math.inf
        if horizon is not None:
            self.pomdp, steps = within(self.pomdp, horizon, budget)
            beyond = horizon - steps
        budget.work += 200 * pomdp.size + 2000 * len(self.pomdp.stages)
        budget.deadline.check()
        first = initial_bounds(pomdp, self.pomdp, order, beyond, budget)
        corners, alphas, self._infinite, self.mdp = first
        if not pomdp.legal.all():
            rule_out_illegal(pomdp, self.pomdp, order, corners, alphas)
        self.store = storage.storage_for(self.pomdp, corners, alphas)
        self._model_bytes = storage.bytes_of([*self.pomdp, *pomdp.process, pomdp.seen])
        self._belief, self._run = storage.belief_for(self.pomdp), self.store.run[0]
        worst = np.minimum.reduceat(alphas, self.pomdp.stages.corner)
        self.lowest, self.highest = float(worst.max(axis=1).min()), float(corners.max())
        self.lower, self.upper = float(alphas[0].max()), self._infinite or float(corners[0].max())
        self.gap, self.value_scale, self.finished = math.inf, 0.0, False
        self._run.undiscounted = horizon is None and pomdp.stopping < _UNDISCOUNTED
        self._run.value_range = min(self.highest - self.lowest, 1e3 * np.abs(corners).max()) or 1
        self._run.tolerance = 0.03
        self._corner_change = math.inf if horizon is None or pomdp.apart else 0.0
        self._corner_end = self._corner_work = 0
        self._pruned_at = self._progress_at = self._epoch_at = 0

    @property
    def work(self) -> int:
        """What it has spent since its start."""
        return int(self._run.work)

    def advance(self, budget: SolverBudget, goal: float) -> None:
        """Work toward a width of `goal` at b_0."""
        store, run, used = self.store, self._run, self.store.used
        if (sizes := self._make_room(budget)) is None:
            self.finished = True
            return
        work, updates, steps, points = self.work, int(run.updates), run.steps, used[POINTS]
        allowed = int(max(_SHORTEST, min(work / 8, _LONGEST, budget.affordable / 4)))
        self._lower_corners(allowed)
        run.goal, most = goal, int(min(updates + budget.most_nodes - budget.nodes, 2**62))
        explore(self.pomdp, store, self._belief, sizes, self.work + allowed, most)
        self._adapt_and_prune(run.steps - steps, used[POINTS] - points)
        budget.work += self.work - work
        budget.nodes += int(run.updates) - updates
        budget.reserved = 2e-8 * used[LINKS] + 1e-7 * used[PLANS]
        if run.updates:
            lower, upper = float(store.points[0].lower), float(store.points[0].upper)
            if upper - lower < self.gap or used[POINTS] > points:
                self._progress_at = self.work
            self.lower, self.upper, self.gap = lower, self._infinite or upper, upper - lower
        self.value_scale = float(run.value_scale)
        self.finished = self.work > 1.5 * self._progress_at + 10 * _LONGEST

    def graph(self) -> Graph:
        """The policy graph that earns `lower`: the plan of the best α-vector at b_0."""
        store, matrix = self.store, self.store.alpha_matrices[0]
        best = np.argmax(store.alphas[matrix.begin : matrix.begin + matrix.columns])  # of one state
        root, plans = storage.plan_of(store.alphas, matrix, best), store.plans[: store.used[PLANS]]
        action, *links = _reached(plans, store.links, self.pomdp.observation, root)
        return Graph(np.arange(len(action) + 1), np.zeros_like(action), action, *links)

    def _make_room(self, budget: SolverBudget) -> Ints | None:
        """The pools' sizes. With no other limit to end it, a search ends when memory is full."""
        store, most = self.store, budget.most_bytes
        most -= min(self._model_bytes, most // 2)
        if (sizes := storage.make_room(store, most)) is None and budget.limited:
            budget.work += most
            if pruning.free_memory(self.pomdp, store, self._belief, most):
                sizes, self._pruned_at = storage.make_room(store, most), self._added_alphas()
        return sizes

    def _lower_corners(self, allowed: int) -> None:
        """Give the fast informed bound a share of the work: most of it while that still moves."""
        until, small = self.work + 4 * allowed, 1e-3 * min(self.gap, self._run.value_range)
        corners = self.store.corners
        while self.work < until and (
            self._corner_change > small or self._corner_work < self.work / 30
        ):
            end, most = self._corner_end or len(corners), min(until - self.work, _LONGEST)
            self._corner_end, self._corner_change, work = fast_informed_bound(
                self.pomdp, corners, np.zeros((0, 0)), end, most
            )
            work += 50_000  # for the call
            self._corner_work += work
            self._run.work += work

    def _adapt_and_prune(self, steps: int, new_points: int) -> None:
        """Adjust how readily trials make new points, start a new epoch of scans, and prune Γ."""
        store, run = self.store, self._run
        if new_points < _FEW_NEW * steps:
            run.tolerance = max(run.tolerance * 0.8, 1e-9)
        elif new_points > _MANY_NEW * steps:
            run.tolerance *= 1.25
        # What it adds to the width adds up along a path.
        run.tolerance = min(run.tolerance, 0.2, 10 / max(run.mean_length, 1))
        if run.work > 3 * self._epoch_at:
            run.epoch, self._epoch_at = run.epoch + 1, run.work
        if self._added_alphas() > 2 * self._pruned_at + 64:
            pruning.prune(store, self.pomdp.next_stage)
            self._pruned_at = self._added_alphas()
            run.work += 10 * store.used[SUCCESSORS] + 5 * len(self.pomdp.next_stage)

    def _added_alphas(self) -> int:
        return int((self.store.alpha_matrices.columns - self._run.blind_policies).sum())


@jit
def _reached(plans: Any, links: Shorts, seen: Ints, root: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The actions and links of the plans that `root` leads to, with no dominated ones."""
    storage.follow_dominance(plans, len(plans))
    order, number = np.zeros(len(plans), np.int64), np.zeros(len(plans), np.int64)
    action, offsets = np.zeros(len(plans), np.int64), np.zeros(len(plans) + 1, np.int64)
    # Pages that are never written cost nothing.
    observation, target = np.empty(len(links), np.int64), np.empty(len(links), np.int64)
    order[0], head, tail, end = plans[root].dominated_by, 0, 1, 0
    while head < tail:
        plan = plans[order[head]]
        for i in range(plan.branches):
            linked = plans[links[plan.link + i]].dominated_by
            if number[linked] == 0 and linked != order[0]:
                number[linked], order[tail], tail = tail, linked, tail + 1
            observation[end], target[end], end = seen[plan.branch + i], number[linked], end + 1
        action[head], offsets[head + 1], head = plan.action, end, head + 1
    return action[:tail], offsets[: tail + 1], observation[:end], target[:end]
