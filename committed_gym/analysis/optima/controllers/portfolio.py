"""The search at one size, in which branch and bound and annealing take turns."""

import itertools
import math

import numpy as np

from committed_gym.analysis.optima.controllers import tree
from committed_gym.analysis.optima.controllers.annealing import Annealing
from committed_gym.analysis.optima.controllers.finite_horizon import FiniteHorizon
from committed_gym.analysis.optima.controllers.incumbent import Incumbent, better
from committed_gym.analysis.optima.controllers.infinite_horizon import InfiniteHorizon
from committed_gym.analysis.optima.controllers.pomdp import TURN, work_of_pass
from committed_gym.analysis.solvers.clock import Clock, check_time

Relaxation = InfiniteHorizon | FiniteHorizon

# So few controllers are all evaluated sooner than branch and bound is compiled.
_FEW = 32
# At size 1, branch and bound mostly ends within this much work, and then needs no annealing.
_HEAD_START = 20 * TURN
# After this much, some work goes to lowering the upper bound, in case the search never ends.
_LONG = 2000 * TURN
# It is unlikely to end where the number of controllers has more digits than this.
_DIGITS = 40


class BranchAndBound:
    """One run through the tree, for controllers that beat both the incumbent and `cutoff`.

    Attributes:
        finished: Whether no such controller is left.
        bound: No controller of this size is worth more.
    """

    def __init__(self, relaxation: Relaxation, best: Incumbent, cutoff: float) -> None:
        check_time(len(relaxation.pomdp.pair))
        self.cutoff, self.finished, self.bound = cutoff, False, math.inf
        self._relaxation, self._pass = relaxation, work_of_pass(relaxation.pomdp, best.size)
        self._tree = tree.new_tree(relaxation.pomdp, relaxation.legal, best.size)
        self._mdp: object = None

    def take_turn(self, best: Incumbent, nodes: float, clock: Clock) -> tuple[Incumbent, int, int]:
        """Visit at most `nodes`. Returns the incumbent, and the nodes and work that it took."""
        relaxation, own, counts = self._relaxation, self._tree, self._tree.counts
        pomdp, horizon = relaxation.pomdp, relaxation.horizon
        if best.size == 1 and self._mdp is None:
            actions = own.legal.sum(axis=1)
            tables = math.prod(actions[actions > 1][: _FEW + 1].tolist())
            if tables == 1 or tables <= min(_FEW, nodes):
                for table in itertools.product(*map(np.flatnonzero, own.legal)):
                    best = better(pomdp, horizon, np.array(table)[:, None], best)
                self.finished, self.bound = True, best.value
                return best, tables, TURN
        self._mdp = self._mdp or relaxation.allocate(own, clock)
        visited, passes = counts[[tree.NODES, tree.PASSES]].tolist()
        limits = visited + int(min(nodes, TURN)), passes + 1 + TURN // self._pass
        while True:
            threshold = max(best.threshold, self.cutoff)
            outcome = self._search(threshold, *limits)
            if outcome != tree.PROPOSE:
                break
            best = better(pomdp, horizon, own.proposal.reshape(best.table.shape), best)
            counts[tree.PASSES] += 30 + TURN // 20 // self._pass
        self.finished = outcome == tree.FINISH
        unsolved = float(own.bounds[: counts[tree.DEPTH]].max(initial=-np.inf))
        self.bound = max(best.value, self.cutoff, unsolved)
        work = (int(counts[tree.PASSES]) - passes) * self._pass
        return best, int(counts[tree.NODES]) - visited, work

    def _search(self, threshold: float, nodes: int, passes: int) -> int:
        """Plain Python pauses after each node, so that machine code can take over from there."""
        search, counts = self._relaxation.search, self._tree.counts
        arguments = self._relaxation.pomdp, self._tree, self._mdp, threshold
        while True:
            most = min(nodes, int(counts[tree.NODES]) + 1) if search.is_plain else nodes
            outcome: int = search(*arguments, most, passes)
            at_limit = counts[tree.NODES] >= nodes or counts[tree.PASSES] >= passes
            if outcome != tree.PAUSE or at_limit:
                return outcome


class Portfolio:
    """Divides the work on one size between three methods.

    "exact" is branch and bound. "aspiration" is the same with a cutoff just under the upper bound:
    few nodes are above that, so it soon ends and lowers the bound. "annealing" finds incumbents.

    Attributes:
        bound: No controller of this size is worth more.
        nodes: The nodes of trees so far, and the steps of annealing that count as such.
        work: What they took, in edges.
    """

    def __init__(self, relaxation: Relaxation, nodes: int = 0) -> None:
        self.bound, self.nodes, self.work, self._relaxation = math.inf, nodes, 0, relaxation
        self.annealing: Annealing | None = None
        self._runs: dict[str, BranchAndBound] = {}
        self._spent = {"annealing": 0, "exact": 0, "aspiration": 0}
        self._improved = 0

    def take_turn(self, best: Incumbent, cutoff: float, nodes: float, clock: Clock) -> Incumbent:
        """The incumbent after one turn of at most `nodes`. Values up to `cutoff` do not count."""
        method, before, relaxation = self._method(best), best, self._relaxation
        if method == "annealing":
            self.annealing = self.annealing or Annealing(relaxation.pomdp, relaxation.horizon, best)
            best, nodes, work = self.annealing.take_turn(best, nodes)
            if best is not before:
                self._improved = self._spent[method]
        else:
            run = self._runs.get(method)
            if run is None or run.finished or (method == "exact" and run.cutoff != cutoff):
                if method == "aspiration":
                    cutoff = max(cutoff, self.bound - (self.bound - best.value) / 8)
                run = self._runs[method] = BranchAndBound(relaxation, best, cutoff)
            best, nodes, work = run.take_turn(best, nodes, clock)
            self.bound = min(self.bound, run.bound)
        work = max(work, TURN // 20)
        self._spent[method] += work
        self.nodes, self.work = self.nodes + int(nodes), self.work + work
        return best

    def release(self) -> None:
        """Free the arrays of all methods. Another turn would start them afresh."""
        self.annealing, self._runs = None, {}

    def _method(self, best: Incumbent) -> str:
        """Whose turn it is. Annealing gets less once it has long failed to improve."""
        spent, choices = self._spent, self._relaxation.pomdp.actions * best.size
        vast = best.table.size * math.log10(choices) > _DIGITS
        doubt = min(1, spent["exact"] / _LONG) if vast else 0
        if spent["annealing"] > 4 * self._improved + 5 * TURN:
            share = 0.15 + 3 * doubt
        else:
            share = 6 if vast else 1
        if spent["annealing"] < share * (spent["exact"] - _HEAD_START * (best.size == 1)):
            return "annealing"
        finite = math.isfinite(self.bound) and math.isfinite(best.value)
        if finite and spent["aspiration"] < (0.15 + doubt) * (spent["exact"] - _LONG):
            return "aspiration"
        return "exact"
