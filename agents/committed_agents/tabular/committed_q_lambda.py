"""Committed Q(λ): Watkins's Q(λ) (1989) over holds, with a critic. Ours, and unproved.

Where states alias, what a feature is worth depends on how it was entered, so a return that ends in
max Q(z, ·) is biased. Returns therefore end in a critic C, which also knows the *entrance* e: the
feature and the action of the hold before. Q is the mean of C over the entrances that occur.

Hold i keeps action uᵢ at feature zᵢ for τᵢ steps, and is paid the discounted sum rᵢ. With π greedy
in Q, hᵢ = (eᵢ, zᵢ), and C(h, u) = B(z, u) + D(h, u), so that entrances share what they learn:

    Gᵢ = rᵢ + γ^τᵢ [(1 - λ) C(hᵢ₊₁, π(zᵢ₊₁)) + λ Gᵢ₊₁]        with λ = 0 unless uᵢ₊₁ = π(zᵢ₊₁)
    δ  = Gᵢ - C(hᵢ, uᵢ)
    B(zᵢ, uᵢ) ← B(zᵢ, uᵢ) + α δ
    D(hᵢ, uᵢ) ← D(hᵢ, uᵢ) + (1 - α) η δ
    Q(zᵢ, u)  ← Q(zᵢ, u) + β (C(hᵢ, u) - Q(zᵢ, u))            for every u

Where it departs from that:

- The return is cut off after `RECENT` holds, and a feature's entrances are hashed to a few rows.
- α and β follow Kesten's rule (1958) for each pair, down to a least size. η is `step_size`.
- While α is large, C moves toward Gᵢ at every entrance: B moves toward Gᵢ, and D(·, uᵢ) shrinks.
- `hold_limits` may end a hold within its feature. Then uᵢ stands for π(zᵢ₊₁).
- β is smaller if an exploratory action led into the feature: a *detour*.
- π ranges over the legal actions, and a hold ends if its action becomes illegal.
- `trials` races π against other `challengers`, and the best may be reported in its place.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from committed_agents.tabular import challengers, hold_limits, holds, trials
from committed_agents.tabular.agent import TabularAgent
from committed_agents.tabular.choices import epsilon_greedy, mask
from committed_agents.tabular.now import Now
from committed_agents.tabular.schedules import Decay, Schedule, check_settings
from committed_agents.tabular.tables import TableDict, Tables
from committed_gym.utils import checks
from committed_gym.utils.checks import Floats

#: It learns from this many holds at a time, or from fewer when the episode ends.
RECENT = 12
#: A pair's α and β have halved once its error has changed sign this often.
SETTLING = 5.0
#: The least α as a share of η, the least β, and the share of β that a detour gets.
ALPHA, BETA, DETOUR = 0.3, 0.06, 0.2
#: Past this α, a step of B alone could carry another entrance's C far beyond any return.
LARGE = 0.2
#: D has this many rows for each feature, or fewer if it would have too many entries.
ENTRANCES, MOST_ENTRIES = 16, 2**18

# For each pair: Q, B, and its errors' changes of sign and last sign.
_PAIR: TableDict = {"q": float, "b": float, "flips": float, "sign": np.int8}
# For each recent hold: hᵢ, zᵢ, uᵢ, π(zᵢ), rᵢ, γ^τᵢ, whether it ran out, and its share of β.
_HOLD: TableDict = dict.fromkeys(("h", "z", "u", "pi"), int) | {
    "r": float,
    "gamma": float,
    "stays": bool,
    "share": float,
}


@dataclass(frozen=True)
class CommittedQLambda(TabularAgent):
    """The learner to try first. It commits as `CommittedQ` does, but learns once for each hold.

    Some episodes are trials, in which its greedy policy races others. Once that policy has been
    beaten, it reports the best so far.

    Args:
        trace_decay: λ: 0 trusts the next value alone, and 1 the rewards that really followed.
        step_size: The critic's step size: a number, a `Decay` or a `PowerDecay`. Each pair learns
            faster until its errors have often changed sign.
        epsilon: The probability of a uniform action, in the same forms.
        trial_share: The most of all steps that go to trials. With 0 it reports Q's greedy policy.
        discount: By default the env's own discount, or 0.99 if it has none.

    >>> from committed_agents import train
    >>> bool(train(CommittedQLambda(), "Corridor-v0", steps=2000, seeds=10).optimal[:, -1].all())
    True
    """

    trace_decay: float = 0.95
    step_size: Schedule = Decay(0.5, 0.05)
    epsilon: Schedule = Decay(0.4, 0.1)
    trial_share: float = 0.25
    discount: float | None = None

    revision: ClassVar[int] = 3

    def tables(self, observations: int, actions: int) -> TableDict:
        """Q and the critic, the hold under way, the recent holds, and the other rules' tables."""
        shape = observations, actions
        rows = max(1, min(ENTRANCES, MOST_ENTRIES // (observations * actions)))
        values: TableDict = {name: np.zeros(shape, kind) for name, kind in _PAIR.items()}
        values |= {"d": np.zeros((observations * rows, actions)), "rows": rows}
        hold = holds.TABLES | {"paid": 0.0, "exploring": False, "n_holds": 0}
        recent = {name: np.zeros(RECENT + 1, kind) for name, kind in _HOLD.items()}
        rules = hold_limits.empty(shape) | trials.empty(shape) | challengers.empty(shape)
        return values | hold | recent | rules

    def act(self, tables: Tables, observation: int, now: Now) -> int:
        """The action that is held, or else the one on trial, or else an ε-greedy one."""
        if tables.held:
            return tables.action  # type: ignore[no-any-return]
        challengers.meet(tables, observation)
        if now.first:
            tables.h[0], tables.share[0] = row_of(tables, observation, -1), 1.0
            trials.begin(tables, self.trial_share, now)
        q, legal, pick = tables.q[observation], mask(observation, now), now.random()
        u = greedy = epsilon_greedy(q, legal, False, pick)
        on_trial = tables.on_trial != trials.NONE
        tables.exploring = not on_trial and now.random() < now.value(self.epsilon)
        if on_trial:
            u = epsilon_greedy(tables.copies[tables.on_trial, observation], legal, False, pick)
        elif tables.exploring:
            u = epsilon_greedy(q, legal, True, pick)
        tables.pi[tables.n_holds] = u if q[u] == q[greedy] else greedy
        return u

    def update(self, tables: Tables, z: int, u: int, r: float, next_z: int, now: Now) -> None:
        """Add the step to the hold. If that is over, store it, and learn once enough are stored."""
        if tables.on_trial != trials.NONE:
            trials.note(tables, r, now)
        tables.paid += tables.weight * r
        holds.extend(tables, u, now)
        probing, i = hold_limits.note(tables, z, u, r, now), tables.n_holds
        left = now.terminated or next_z != z or (now.masked and not now.legal(z)[u])
        if left:
            tables.hold_limit[z, u] = max(tables.hold_limit[z, u], 2 * tables.held)
            if probing:  # what was learned from shorter holds was not the whole story
                tables.flips[z, u], tables.samples[z, u] = 0, 0
        elif not hold_limits.runs_out(tables, z, u, r, now):
            return

        if tables.exploring:
            challengers.learn_one_step(tables, z, u, next_z, left, now)
        tables.z[i], tables.u[i], tables.stays[i] = z, u, not left
        tables.r[i], tables.gamma[i] = tables.paid, tables.weight
        tables.h[i + 1] = row_of(tables, next_z, z * tables.q.shape[1] + u)
        tables.share[i + 1] = (1.0 if u == tables.pi[i] else DETOUR) if left else tables.share[i]
        tables.paid, tables.n_holds = 0.0, i + 1
        holds.release(tables)
        if now.terminated or now.truncated or tables.n_holds == RECENT:
            self.replay(tables, next_z, now)

    def replay(self, tables: Tables, next_z: int, now: Now) -> None:
        """Go back through the recent holds, and learn from each one's λ-return."""
        n, target, eta = tables.n_holds, 0.0, now.value(self.step_size)
        tables.z[n], tables.u[n] = next_z, -1
        tables.pi[n] = epsilon_greedy(tables.q[next_z], mask(next_z, now), False, 0.0)
        for i in range(n - 1, -1, -1):
            # A table never lets go of an action within a feature, so there it follows itself.
            next_u = tables.u[i] if tables.stays[i] else tables.pi[i + 1]
            future = critic(tables, tables.h[i + 1], tables.z[i + 1], next_u)
            if tables.u[i + 1] == next_u == tables.pi[i + 1]:
                future += self.trace_decay * (target - future)
            target = tables.r[i] + tables.gamma[i] * future
            move(tables, i, target, eta)
        tables.h[0], tables.share[0], tables.n_holds = tables.h[n], tables.share[n], 0

    def greedy_table(self, tables: Tables) -> Floats:
        """Q, or the champion if Q has ever been beaten."""
        defended, second = np.array([tables.defended, tables.champion])[..., None, None]
        champion = np.where(second, tables.copies[..., 1, :, :], tables.copies[..., 0, :, :])
        return np.where(defended, champion, tables.q)  # type: ignore[no-any-return]

    def __post_init__(self) -> None:
        checks.real("trace_decay", self.trace_decay, 0, 1)
        check_settings(self.discount, step_size=self.step_size, epsilon=self.epsilon)
        checks.real("trial_share", self.trial_share, 0, 1)


def row_of(tables: Tables, z: int, entrance: int) -> int:
    """D's row for a feature and an entrance, by Fibonacci hashing. An episode's start is -1."""
    rows: int = tables.rows
    return z * rows + ((entrance * 40503 & 0xFFFF) * rows >> 16)


def critic(tables: Tables, h: int, z: int, u: int) -> float:
    """C(h, u)."""
    return tables.b[z, u] + tables.d[h, u]  # type: ignore[no-any-return]


def move(tables: Tables, i: int, target: float, eta: float) -> None:
    """Move the critic toward hold i's return, and all of Q(zᵢ, ·) toward the critic."""
    h, z, u = tables.h[i], tables.z[i], tables.u[i]
    delta = target - critic(tables, h, z, u)
    if delta != 0:
        sign = 1 if delta > 0 else -1
        tables.flips[z, u] += sign != tables.sign[z, u]
        tables.sign[z, u] = sign
    kesten = SETTLING / (SETTLING + max(tables.flips[z, u] - 1, 0.0))
    alpha, beta = max(kesten, ALPHA * eta), tables.share[i] * max(kesten, BETA)
    if alpha > LARGE:
        tables.b[z, u] += alpha * (target - tables.b[z, u])
        for row in range(z * tables.rows, (z + 1) * tables.rows):
            tables.d[row, u] *= 1 - alpha
    else:
        tables.b[z, u] += alpha * delta
    tables.d[h, u] += (1 - alpha) * eta * delta
    for action in range(tables.q.shape[1]):
        tables.q[z, action] += beta * (critic(tables, h, z, action) - tables.q[z, action])
