"""The point-based search, for models whose beliefs are too many to list."""

import math
from typing import Any

import numpy as np

from committed_gym._support.checks import Ints
from committed_gym._support.compiled import jit
from committed_gym._support.indexing import expand, offsets_of
from committed_gym.analysis.optima.history import findings
from committed_gym.analysis.optima.history.findings import Budget
from committed_gym.analysis.optima.history.layout import layout_of
from committed_gym.analysis.optima.history.problem import Problem
from committed_gym.analysis.optima.history.shelves import cell, prune
from committed_gym.analysis.optima.history.start import inform, start_within, start_without_horizon
from committed_gym.analysis.optima.history.tables import (
    EDGES,
    NODES,
    OWNER,
    PLANS,
    Shorts,
    make_room,
    scratch_for,
    tables_for,
)
from committed_gym.analysis.optima.history.trials import explore
from committed_gym.policies.history import Graph

_SHORTEST, _LONGEST = 300_000, 20_000_000  # the work between two looks at the clock
_NO_FLOORS = np.zeros((0, 0))
P = dict(p0=.9,p1=.5,p2=.15,p3=.01,p4=.001,lo=.05,hi=.3,cap=.2,ep=3.,pr=2.,s0=.03,w0=.25,w1=.3,w2=.15,w3=.15,w4=.15)


class Search:
    """Each call of `advance` narrows the bounds for a few milliseconds.

    Attributes:
        lower, upper, stakes: The bounds so far, and the scale of their gap.
        work: What it has spent.
        finished: Whether memory is full, or more work would change nothing.
    """

    def __init__(self, problem: Problem, horizon: int | None, budget: Budget) -> None:
        affordable = min(budget.affordable, 2 * findings.MEMORY) / 4
        self.layout, order, steps = layout_of(problem, horizon, affordable + 1)
        budget.check()
        if horizon is None:
            start = start_without_horizon(problem, order, budget)
        else:
            start = start_within(problem, self.layout, horizon - steps, budget)
        self.tables = tables_for(self.layout, start.corners, start.floors)
        self.scratch = scratch_for(self.layout, problem.n_actions)
        self.run, self._infinite = self.tables.run[0], start.infinite
        self.run.undiscounted = horizon is None and problem.survival == 1
        self.tables.shares[:] = [P[f'w{i}'] for i in range(5)]
        self.run.span = max(np.ptp(start.corners), start.corners.max() - start.floors.max(1).min())
        self.run.span = min(self.run.span, 1e3 * (1 + np.abs(start.corners).max())) or 1
        self.run.slack = P["s0"]
        for k, v in P.items():
            if k[0] == "p" and k != "pr":
                self.run[k] = v
        self.lower, self.upper, self.stakes = -math.inf, math.inf, 0.0
        self.work, self.finished = 0.0, False
        self._informing, self._informed = len(self.layout.stages), 0
        self._change = math.inf if horizon is None else 0.0
        self._pruned_at = self._progress_at = self._epoch_at = 0
        budget.work += 300 * len(problem.seen) + 30 * start.corners.size

    def advance(self, budget: Budget, goal: float) -> None:
        """Work toward a gap of `goal`."""
        tables, run = self.tables, self.run
        if (sizes := make_room(tables)) is None:
            self.finished = True
            return
        work, backups, steps, nodes = run.work, run.backups, run.steps, tables.used[NODES]
        allowed = int(max(_SHORTEST, min(work // 8, _LONGEST, budget.affordable / 4)))
        self._inform(allowed)
        run.goal, most = goal, int(min(backups + max(1, budget.most_nodes - budget.nodes), 2**62))
        explore(self.layout, tables, self.scratch, sizes, int(run.work) + allowed, most)
        self._tidy(run.steps - steps, tables.used[NODES] - nodes)
        budget.work, budget.nodes = (
            budget.work + run.work - work,
            budget.nodes + run.backups - backups,
        )
        root = tables.nodes[0]
        bounds = float(root.lower), self._infinite or float(root.upper)
        if bounds != (self.lower, self.upper) or tables.used[NODES] > nodes:
            self._progress_at = run.work
        (self.lower, self.upper), self.stakes, self.work = bounds, float(run.stakes), run.work
        idle = run.work > 1.5 * self._progress_at + 10 * _LONGEST
        self.finished = idle or root.upper - root.lower <= goal

    def graph(self) -> Graph:
        """The plan that earns `lower`, with all the plans that it can lead to."""
        tables, shelf = self.tables, self.tables.vector_shelves[0]
        vector = tables.edges[tables.nodes[0].edge].vector
        root = int(tables.vectors[cell(shelf, 1 + OWNER, vector)])
        order, number = _reached(tables.plans[: tables.used[PLANS]], tables.links, root)
        plans = tables.plans[order]
        rule, link = expand(plans.link, plans.link + plans.branches)
        return Graph(
            first=np.arange(len(order) + 1),
            since=np.zeros(len(order), dtype=np.int64),
            action=plans.action.astype(np.int64),
            offsets=offsets_of(rule, len(order)),
            seen=self.layout.seen[link + (plans.branch - plans.link)[rule]],
            target=number[tables.links[link]],
        )

    def _inform(self, allowed: int) -> None:
        """Give the fast informed bound a share of the work: most while it still moves."""
        run, stages = self.run, len(self.layout.stages)
        moving = self._change > 1e-3 * min(self.upper - self.lower, run.span)
        until = run.work + allowed * 4
        while run.work < until and (moving or self._informed < run.work / 30):
            end, self._change, work = inform(
                self.layout, self.tables.corners, _NO_FLOORS, self._informing, _LONGEST
            )
            work += 20_000
            moving = self._change > 1e-3 * min(self.upper - self.lower, run.span)
            self._informing, self._informed = end or stages, self._informed + work
            run.work += work

    def _tidy(self, steps: int, new_nodes: int) -> None:
        """Adjust how readily trials make new nodes, start a new epoch, and prune."""
        tables, run = self.tables, self.run
        if new_nodes <= P["lo"] * steps and steps:
            run.slack = max(run.slack * 0.8, 1e-9)
        elif new_nodes > P["hi"] * steps:
            run.slack = min(run.slack * 1.25, P["cap"])
        if run.work > P["ep"] * self._epoch_at:
            run.epoch, self._epoch_at = run.epoch + 1, run.work
        vectors = tables.vector_shelves.columns.sum() - run.blind * len(self.layout.stages)
        if vectors > P["pr"] * self._pruned_at + 64:
            prune(tables, self.layout.following)
            self._pruned_at = tables.vector_shelves.columns.sum() - run.blind * len(
                self.layout.stages
            )
            run.work += 10 * tables.used[EDGES] + 5 * len(self.layout.following)


@jit
def _reached(plans: Any, links: Shorts, root: int) -> tuple[Ints, Ints]:
    """The plans that `root` leads to, with heirs in place of the others, and each plan's place."""
    for index in range(len(plans) - 1, -1, -1):
        plans[index].heir = plans[plans[index].heir].heir
    order, number = np.zeros(len(plans), np.int64), np.zeros(len(plans), np.int64)
    order[0], head, tail = plans[root].heir, 0, 1
    while head < tail:
        plan, head = plans[order[head]], head + 1
        for link in range(plan.link, plan.link + plan.branches):
            heir = plans[links[link]].heir
            if number[heir] == 0:
                number[heir], order[tail], tail = tail, heir, tail + 1
            number[links[link]] = number[heir]
    return order[:tail], number
