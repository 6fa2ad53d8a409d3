"""Trials, in which `CommittedQLambda` plays a policy without exploring, to see what it earns.

Where states alias, the policy that is greedy in Q can swing between good and bad for ever. So the
*champion*, which is the best policy so far, races one of the `challengers` after another. A race
ends when the challenger is behind, or clearly ahead, or has had a twentieth of the run so far.
"""

import math

import numpy as np

from committed_agents.tabular import challengers
from committed_agents.tabular.now import Now
from committed_agents.tabular.tables import TableDict, Tables

#: The `on_trial` of an episode that is no trial.
NONE = -1
#: Some episodes must start with exploration, or nothing is learned about their first steps.
MOST_EPISODES = 0.7
#: A trial ends once the discount has shrunk rewards to this.
FAINTEST = 1e-3
#: A race needs this many trials of each, and a neighbour that shows no promise gets this many.
FEWEST, PATIENCE = 3, 40
#: In standard errors: the lag that loses a race, the lead that wins it at once, and the lead that
#: a neighbour needs in the end. Races are many, so a challenger's luck must seldom suffice.
BEHIND, CLEAR, LIKELY = 1.0, 4.0, 2.0


def empty(shape: tuple[int, int]) -> TableDict:
    """The tables of this rule. `champion` says which of the two `copies` is the champion."""
    records = {name: np.zeros(2) for name in ("played", "means", "squares")}
    race = {"champion": 0, "racing": False, "copied_at": 0, "defended": False}
    trial = {"on_trial": NONE, "trial_steps": 0, "trial_ends": 0, "earned": 0.0, "worth": 1.0}
    return {"copies": np.zeros((2, *shape))} | records | race | trial


def begin(tables: Tables, share: float, now: Now) -> None:
    """At the start of an episode, make it a trial if they have had less than their `share`."""
    if tables.trial_steps + now.horizon >= share * now.step or now.random() > MOST_EPISODES:
        return
    if not tables.racing and now.step - tables.copied_at > tables.n_met:
        _challenge(tables, now)
        tables.copied_at = now.step
    champion, challenger = tables.champion, 1 - tables.champion
    # The champion keeps playing, so that a lucky start does not protect it.
    behind = tables.played[champion] < tables.played[challenger] or now.random() < 0.2
    tables.on_trial = champion if behind or not tables.racing else challenger
    tables.trial_ends, tables.earned, tables.worth = now.step + now.horizon, 0.0, 1.0


def note(tables: Tables, reward: float, now: Now) -> None:
    """Add a step to the trial, and if that is over, add its return to the record."""
    tables.earned += tables.worth * reward
    tables.worth *= now.discount
    tables.trial_steps += 1
    if now.terminated or now.truncated or tables.worth < FAINTEST or now.step >= tables.trial_ends:
        copy, tables.on_trial = tables.on_trial, NONE
        surprise = tables.earned - tables.means[copy]
        tables.played[copy] += 1
        tables.means[copy] += surprise / tables.played[copy]
        tables.squares[copy] += surprise * (tables.earned - tables.means[copy])
        if tables.racing and min(tables.played[0], tables.played[1]) >= FEWEST:
            _judge(tables, now)


def _challenge(tables: Tables, now: Now) -> None:
    """Start a race. A copy of Q that acts as the champion does takes over its record instead."""
    old, new = tables.champion, 1 - tables.champion
    differs = challengers.draw(tables, tables.copies[old], tables.copies[new], now)
    tables.racing = differs and tables.played[old] > 0
    for record in (tables.played, tables.means, tables.squares):
        record[new] = 0.0 if tables.racing else record[old]
    if not tables.racing and tables.kind == challengers.GREEDY:
        tables.champion = new


def _judge(tables: Tables, now: Now) -> None:
    played, squares = tables.played, tables.squares
    pooled, variance = (squares[0] + squares[1]) / (played[0] + played[1] - 2), 0.0
    for copy in range(2):  # a few equal returns do not show that a policy has no luck
        variance += max(pooled, squares[copy] / (played[copy] - 1)) / played[copy]
    challenger, error = 1 - tables.champion, math.sqrt(variance)
    lead = tables.means[challenger] - tables.means[tables.champion]
    neighbour = tables.kind == challengers.NEIGHBOUR
    stalled = neighbour and played[challenger] > PATIENCE and lead < error
    if not -BEHIND * error < lead < CLEAR * error or stalled or tables.copied_at < 0.95 * now.step:
        greedy = tables.kind == challengers.GREEDY
        wins = lead >= 0 if greedy else lead > LIKELY * error * neighbour
        tables.racing = False
        tables.defended |= wins != greedy  # Q has lost, or another kind has won
        if wins:
            tables.champion = challenger
