"""`LearnAndPlan`'s loop: play, fit, plan, and keep the plan that does best in the env itself."""

import math

import numpy as np

from committed_agents.model_based import memories, planning
from committed_agents.model_based.counts import Counts
from committed_agents.model_based.exploring import Plan, Player, Routes
from committed_agents.model_based.fit import check_size, in_pieces
from committed_agents.model_based.hmm import Hmm
from committed_agents.model_based.search import Search, table
from committed_agents.model_based.steps import Steps
from committed_agents.protocol import Policy, Report, Tabular
from committed_gym import Controller, Episodes
from committed_gym.task import Env, horizon_of
from committed_gym.wrappers.common import register_of

# After which share of the steps each round fits its models, and with which share of the work.
_ROUNDS = (0.2, 0.15), (0.4, 0.1), (0.6, 0.25), (0.85, 0.5)
# The shares of episodes that are played at random, returning, straying and testing.
_AT_FIRST, _LATER, _AT_LAST = (1, 0, 0, 0), (0.05, 0.3, 0.4, 0.25), (0, 0, 0, 1)
# A plan counts the time only in episodes of one length, up to this.
_SHORT = 40
# A table is small with fewer pairs of a context and an observation than this.
_SMALL = 100_000
# A round fits on at least this many steps for each hidden state so far, of up to so many.
_PER_STATE, _MANY = 10_000, 40
# The fewest returns on which a plan is taken to have no flaw.
_TESTS = 10


def learn(env: Env, steps: int, seed: int, report: Report, discount: float, work: float) -> Policy:
    """`LearnAndPlan.learn`, with a discount and the work for all rounds."""
    tabular, rng = Tabular(env), np.random.default_rng(seed)
    plans: list[Plan] = []  # from the one that the held-out episodes speak for most

    def policy() -> Policy:
        best = contenders(plans)[0] if plans else Plan(*np.zeros((2, 1, 1), np.int64))
        register = register_of(tabular.env)
        number = player.number if register is None else player.number[: len(register.numbers) + 1]
        column = np.minimum(number, best.actions.shape[1] - 1)
        return tabular.lift(Controller(best.actions[:, column], best.memories[:, column]))

    player = Player(tabular, steps, discount, rng, lambda step: report(step, policy))
    routes, leader = None, None
    for until, share in _ROUNDS:
        player.play(until, _LATER if plans else _AT_FIRST, plans, routes)
        episodes = player.episodes()
        check_size(0, player.seen, 0)
        whole = Steps.of(episodes)
        routes = Routes.to_rare(whole)
        if flawless := [plan for plan in plans if is_flawless(plan, player.highest)]:
            plans[:] = flawless
            continue
        found = models(episodes, whole, share * work, leader, rng)
        leader = found[0]
        # A rare clue hardly shows in the likelihood, so this table is always tried if it is small.
        if len(routes.first) * player.seen < _SMALL:
            found.append(table(whole, (memories.SURPRISES,), np.arange(len(episodes))))
        new = [planned(hmm, discount, horizon_of(env), share * work / 10) for hmm in found]
        tested = sorted(contenders(plans), key=lambda plan: -np.mean(plan.returns or -np.inf))
        plans[:] = distinct([*new, *tested[:2]])
    for until in 0.89, 0.94, 1:
        player.play(until, _AT_LAST, plans, None)
        plans[:] = contenders(plans, 1)
    return policy()


def models(
    episodes: Episodes, whole: Steps, work: float, leader: Hmm | None, rng: np.random.Generator
) -> list[Hmm]:
    """Models to plan in, from the one that predicts best. `leader` was that one last time."""
    every = np.arange(len(episodes))
    wanted = max(work / 1e4, 5e4, _PER_STATE * min(leader.size, _MANY) if leader else 0)
    some = whole.at_most(rng.permutation(every), wanted)
    steps = Steps.of(in_pieces(episodes[some]))
    held, train = steps.split(rng)
    if not len(train):
        return [table(whole, (), every)]
    search = Search(steps, train, held, work, rng, slack=0.5)
    # EM gets little work if a table has just beaten it.
    is_table = leader is not None and leader.size == 1
    finalists = search.finalists(0.14) if is_table else search.finalists(0.7, leader)
    return [
        search.refined(x).hmm if x.memories is None else table(whole, x.memories, every)
        for x in finalists
    ]


def planned(hmm: Hmm, discount: float, horizon: int | None, work: float) -> Plan:
    """A plan in a model. A time limit becomes a discount, so that the plan need not count."""
    steps = hmm.layout.steps
    short = steps.horizon if (steps.horizon or math.inf) <= _SHORT else None
    if short is None:
        discount = min(discount, 1 - 0.2 / (horizon or steps.lengths.max()))
    found = planning.plan(Counts.of(hmm), discount, short, steps.worst_return(discount), work)
    return Plan(*planning.with_others(found, steps))


def is_flawless(plan: Plan, highest: float) -> bool:
    """Whether it has always earned as much as any episode did, so the log shows no better way."""
    return len(plan.returns) >= _TESTS and math.isclose(min(plan.returns), highest)


def distinct(plans: list[Plan]) -> list[Plan]:
    """Each plan once, with all its returns."""
    kept: dict[bytes, Plan] = {}
    for plan in plans:
        first = kept.setdefault(np.stack([plan.actions, plan.memories]).tobytes(), plan)
        first.returns += plan.returns * (first is not plan)
    return list(kept.values())


def contenders(plans: list[Plan], errors: float = 0) -> list[Plan]:
    """The plans that no other has clearly beaten. `errors` adds standard errors to the margin."""
    tested = [plan for plan in plans if len(plan.returns) > 1]
    if not tested:
        return plans
    span = np.ptp(np.concatenate([plan.returns for plan in tested]))
    tries = {plan: len(plan.returns) for plan in tested}
    # A few equal returns do not show that a plan has no others.
    variance = {x: (np.var(x.returns, ddof=1) + span**2 / n) / n for x, n in tries.items()}
    mean = {plan: np.mean(plan.returns) for plan in tested}

    def is_beaten(x: Plan) -> bool:
        margins = ((1.3 + errors) * math.sqrt(variance[x] + variance[y]) for y in tested)
        return any(mean[y] - mean[x] > margin for y, margin in zip(tested, margins, strict=True))

    return [plan for plan in plans if plan not in tested or not is_beaten(plan)]
