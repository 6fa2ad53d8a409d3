"""One seed of `MemoryPPO`: collect a rollout, work out its targets, descend, and again."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from committed_agents.deep.actor import Actor
from committed_agents.deep.core_names import maker_of
from committed_agents.deep.inputs import Inputs, flags
from committed_agents.deep.novelty import Novelty
from committed_agents.deep.ppo.advantages import gae
from committed_agents.deep.ppo.network import NOVELTY, RETURN, ActorCritic, Targets
from committed_agents.deep.ppo.settings import MemoryPPOSettings
from committed_agents.deep.recurrent_policy import RecurrentPolicy
from committed_agents.deep.rollouts import Collector, Rollout
from committed_agents.protocol import Policy, Report, learning_discount
from committed_gym.task import Env, horizon_of, model_of
from committed_gym.utils.checks import Floats
from committed_gym.utils.numbering import numbering_of

# A standardised observation is clipped to this many standard deviations.
_LIMIT = 10


def learn(settings: MemoryPPOSettings, env: Env, steps: int, seed: int, report: Report) -> Policy:
    """Train, and return the policy. It must be called inside `isolated`."""
    random, space = np.random.default_rng(seed), env.observation_space
    discount = learning_discount(env, settings.discount)
    schedule, actions = settings.schedule(steps, discount), settings.actions(env, steps)
    inputs = replace(Inputs.of(space), limit=_LIMIT)
    actor = Actor(inputs, actions, maker_of(settings.core), **settings.sizes)
    model = (model_of(env) or model_of(env.unwrapped)) if settings.asymmetric else None
    network = ActorCritic(settings, actor, space, 0 if model is None else model.n_states + 1)
    network.to(settings.device)
    optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), eps=1e-6, fused=True)
    collector = Collector(env, schedule.envs, actor.encoder, actions, discount, steps, bool(model))
    losses: list[tuple[int, float]] = []
    latest: list[Policy] = []

    def policy() -> Policy:
        if not latest:
            latest.append(present := RecurrentPolicy.of(actor, settings.core, settings.temperature))
            if settings.prediction and losses:
                present.logs["prediction_loss"] = list(losses)
        return latest[0]

    report(0, policy)
    length: float = min(schedule.window, horizon_of(env) or math.inf)  # the steps of a sequence
    is_finite, has_units = numbering_of(space) is not None, not flags(space).all()
    samples, rollouts = [], 0
    while not collector.spent:
        before, choose = collector.taken, partial(network.choose, random=random)
        rollout = collector.collect(schedule.copies(length), schedule.window, choose)
        count, choices, left = len(rollout.firsts), rollout.lengths.sum(), 1 - before / steps
        length += ((collector.taken - before) / count - length) / 2
        rollouts += 1

        if has_units and rollouts == 1:
            collector.abandon()  # its features came from observations in their own units
        else:
            curiosity = settings.curiosity * is_finite * max(0, 2 * left - 1)
            targets = _targets(network, rollout, curiosity)
            weights = settings.entropy * left**2, schedule.barrier * left**2, curiosity
            optimizer.param_groups[0]["lr"] = settings.learning_rate * min(1, 2 * left)
            minibatches, surprise = min(schedule.minibatches_for(choices), count), 0.0
            for _ in range(schedule.epochs):
                for sequences in np.array_split(random.permutation(count), minibatches):
                    features, at = rollout.encoded(actor.encoder, np.sort(sequences))
                    loss, part = network.loss(features, rollout.rows, at, targets, *weights)
                    _descend(optimizer, loss * (minibatches / choices))
                    surprise += part
            losses.append((collector.taken, surprise / (schedule.epochs * choices)))

        # The scale changes ever more seldom, and then not at all, so that the network can follow.
        if has_units and rollouts.bit_count() == 1 and left > 0.5:
            samples.append(random.choice(rollout.rows.seen, 512))
            actor.encoder.observation.inputs = inputs.fitted(np.vstack(samples), space)
        latest.clear()
        report(collector.taken, policy)
    return policy()


def _targets(network: ActorCritic, rollout: Rollout, curiosity: float) -> Targets:
    settings, rows = network.settings, rollout.rows
    at = np.arange(len(rows.seen))
    chosen = np.delete(at, rollout.firsts + rollout.lengths)  # the rows at which a choice was made
    with torch.no_grad():
        old = network.forward(network.actor.hidden(rollout.features), rows, at)
    values = old.values.cpu().numpy() * network.spread + network.mean

    def advantages(rewards: Floats, critic: int, lambda_: float) -> Floats:
        own = np.ascontiguousarray(values[:, critic])
        return gae(rewards, rows.discount, own, lambda_, rollout.firsts, rollout.lengths)

    def normalised(advantages: Floats) -> Floats:
        result: Floats = advantages - advantages[chosen].mean()
        return result / float(advantages[chosen].std() or math.inf)

    # Rarity is judged within the rollout, so the bonus grows as the policy gives an observation up.
    sequence = np.repeat(np.arange(len(rollout.firsts)), rollout.lengths + 1)
    bonus = Novelty()(sequence, rows.seen) if curiosity else np.zeros(len(at))
    advantage = normalised(advantages(rows.reward, RETURN, settings.gae_lambda))
    advantage += curiosity * normalised(advantages(bonus, NOVELTY, settings.gae_lambda))

    lambda_, other_lambda = settings.critic_lambda, settings.other_lambda
    critics = enumerate([(rows.reward, lambda_), (bonus, lambda_), (rows.reward, other_lambda)])
    returns = values + np.column_stack([advantages(r, critic, own) for critic, (r, own) in critics])

    predicted = np.zeros((len(at), network.predictor.output.out_features), np.float32)
    predicted[chosen] = network.predictor.targets(
        rows.seen[chosen], rows.seen[chosen + 1], rows.reward[chosen + 1]
    )
    others: list[NDArray[Any]] = [advantage, network.standardised(returns, chosen), predicted]
    return Targets(old.log_probability, *map(network.tensor, others))


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    norm = nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0, foreach=True)
    if not math.isfinite(norm + loss.detach()):
        raise FloatingPointError(
            "MemoryPPO's loss or its gradient turned NaN or infinite: look for a division, a root "
            "or a logarithm in the core, or lower the learning_rate"
        )
    optimizer.step()
