"""One seed of `MemoryPPO`: collect a rollout, work out its targets, descend, and again."""

import math
from functools import partial

import numpy as np
import torch
from torch import nn

from committed_agents.deep.actor import Actor
from committed_agents.deep.core_names import maker_of
from committed_agents.deep.inputs import Inputs, flags
from committed_agents.deep.ppo.advantages import gae, novelty
from committed_agents.deep.ppo.network import NOVELTY, RETURN, ActorCritic, Targets
from committed_agents.deep.ppo.settings import MemoryPPOSettings
from committed_agents.deep.recurrent_policy import RecurrentPolicy
from committed_agents.deep.rollouts import Collector, Rollout
from committed_agents.protocol import Policy, Report, learning_discount
from committed_gym.task import Env, horizon_of, model_of
from committed_gym.utils.checks import Floats
from committed_gym.utils.numbering import numbering_of

# The fewest sequences in a rollout.
_COPIES = 4
# The share of the run over which curiosity fades.
_CURIOUS = 0.7
# The λ of the critics' own targets.
_CRITIC_LAMBDA = 0.95


def learn(settings: MemoryPPOSettings, env: Env, steps: int, seed: int, report: Report) -> Policy:
    """Train, and return the policy. It must be called inside `isolated`."""
    random, space = np.random.default_rng(seed), env.observation_space
    discount = learning_discount(env, settings.discount)
    plan, finite = settings.schedule(steps, discount), numbering_of(space) is not None
    actions = settings.actions(env, steps)
    sizes = {
        name: getattr(settings, name) for name in ("embedding", "width", "layers", "layer_norm")
    }
    actor = Actor(Inputs.of(space), actions, maker_of(settings.core), **sizes)
    model = model_of(env.unwrapped) if settings.asymmetric else None
    network = ActorCritic(settings, actor, space, 0 if model is None else model.n_states + 1)
    network.to(settings.device)
    optimizer = torch.optim.Adam(network.parameters(), betas=(0.9, 0.99), eps=1e-6, fused=True)
    collector = Collector(
        env,
        min(settings.envs, plan.rollout_steps // 2 + 1),
        actor.encoder,
        actions,
        discount,
        steps,
        bool(model),
    )
    choose, losses = partial(network.choose, random=random), list[tuple[int, float]]()

    def policy() -> Policy:
        present = RecurrentPolicy.of(actor, settings.core, settings.temperature)
        if settings.prediction and losses:
            present.logs["prediction_loss"] = list(losses)
        return present

    report(0, policy)
    length: float = min(plan.window, horizon_of(env) or math.inf)  # the steps of a sequence
    samples, rounds = [], 0
    while not collector.spent:
        before = collector.taken
        copies = max(_COPIES, math.ceil(plan.rollout_steps / length))
        rollout = collector.collect(copies, plan.window, choose)
        length += 0.5 * ((collector.taken - before) / len(rollout.firsts) - length)
        left = 1 - before / steps

        if rounds or flags(space).all():
            curiosity = settings.curiosity * finite * max(0, 1 - (1 - left) / _CURIOUS)
            targets = _targets(network, rollout, curiosity)
            optimizer.param_groups[0]["lr"] = settings.learning_rate * min(1, 2 * left)
            surprise, count = 0.0, len(rollout.firsts)
            minibatches = min(plan.minibatches, count)
            for _ in range(plan.epochs):
                for batch in np.array_split(random.permutation(count), minibatches):
                    features, at = rollout.encoded(actor.encoder, np.sort(batch))
                    loss, part = network.loss(
                        features, rollout.rows, at, targets, settings.entropy * left
                    )
                    optimizer.zero_grad()
                    (loss * (minibatches / rollout.lengths.sum())).backward()
                    norm = nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                    if not math.isfinite(norm):
                        raise FloatingPointError("MemoryPPO's loss or its gradient turned NaN")
                    optimizer.step()
                    surprise += part.item()
            losses.append((collector.taken, surprise / plan.epochs / rollout.lengths.sum()))
        else:
            collector.abandon()
        rounds += 1
        if not flags(space).all():
            samples.append(rollout.rows.seen[random.integers(len(rollout.rows.seen), size=256)])
            if rounds.bit_count() == 1:
                embedding = actor.encoder.observation
                embedding.inputs = embedding.inputs.fitted(np.vstack(samples), space)
        report(collector.taken, policy)
    return policy()


def _targets(network: ActorCritic, rollout: Rollout, curiosity: float) -> Targets:
    settings, rows = network.settings, rollout.rows
    at = np.arange(len(rows.seen))
    with torch.no_grad():
        log_probability, _, standardised = network(network.actor.hidden(rollout.features), rows, at)
    values = standardised.cpu().numpy() * network.spread + network.mean
    chosen = np.delete(np.arange(len(at)), rollout.firsts + rollout.lengths)

    def advantages(rewards: Floats, critic: int, lambda_: float) -> Floats:
        own = np.ascontiguousarray(values[:, critic])
        return gae(rewards, rows.discount, own, lambda_, rollout.firsts, rollout.lengths)

    def normalised(advantages: Floats) -> Floats:
        return (advantages - advantages[chosen].mean()) / (advantages[chosen].std() or math.inf)

    bonus = novelty(rollout) if curiosity else np.zeros(len(at))
    streams = (
        (rows.reward, _CRITIC_LAMBDA),
        (bonus, _CRITIC_LAMBDA),
        (rows.reward, settings.gae_lambda),
    )
    errors = [advantages(r, critic, lambda_) for critic, (r, lambda_) in enumerate(streams)]
    returns = values + np.column_stack(errors)
    advantage = normalised(advantages(rows.reward, RETURN, settings.gae_lambda))
    if curiosity:
        advantage += curiosity * normalised(advantages(bonus, NOVELTY, settings.gae_lambda))
    seen = rows.seen
    own = network.predictor.targets(seen[chosen], seen[chosen + 1], rows.reward[chosen + 1])
    predicted = np.zeros((len(at), own.shape[1]), np.float32)
    predicted[chosen] = own
    others = advantage, network.standardised(returns, chosen), predicted
    return Targets(log_probability, *map(network.tensor, others))
