"""POBAX's side of `pobax_tmaze.py`, which runs this file in the Python that has POBAX.

Its argument is POBAX's settings, as JSON. For each line of input, which is a budget, a seed and a
temperature, it prints the CPU seconds of training and some episodes of the trained policy.
"""

import json
import sys
import time
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from pobax.algos.ppo import make_train
from pobax.config import PPOHyperparams
from pobax.envs import get_env
from pobax.models import ActorCritic, ScannedRNN

SETTINGS = json.loads(sys.argv[1])
SWEPT = "lr", "ld_weight", "vf_coeff", "lambda0", "lambda1", "entropy_coeff"
EPISODES = 16
scan, arange = jax.lax.scan, jnp.arange


def scan_of_any_length(body, carry, xs=None, length=None, **options):
    """POBAX's loop over updates, without its log, and compiled once for all budgets."""
    if isinstance(length, jax.core.Tracer):
        return jax.lax.fori_loop(0, length, lambda i, carry: body(carry, i)[0], carry), None
    return scan(body, carry, xs, length, **options)


def arange_if_known(first, *others, **options):
    return None if isinstance(first, jax.core.Tracer) else arange(first, *others, **options)


def train(steps, seed):
    """The trained weights. As nothing else is returned, XLA leaves out POBAX's own evaluation."""
    args, key = PPOHyperparams().parse_args([]), jax.random.PRNGKey(seed)
    swept = {name: SETTINGS.get(name, getattr(args, name)[0]) for name in SWEPT}
    vars(args).update(SETTINGS, total_steps=steps)
    with (
        mock.patch.object(jax.lax, "scan", scan_of_any_length),
        mock.patch.object(jnp, "arange", arange_if_known),
    ):
        return make_train(args, key)(swept, key)["runner_state"][0].params


@jax.jit
def play(weights, temperature):
    """(observations, actions, rewards, ends), each with the axes (step, copy of the env)."""
    keys, width = jax.random.split(jax.random.PRNGKey(0), EPISODES), SETTINGS["hidden_size"]
    env, rules = get_env(SETTINGS["env"], keys[0], action_concat=SETTINGS["action_concat"])
    network = ActorCritic(SETTINGS["env"], 4, width, SETTINGS["double_critic"])

    def step(carry, noise):
        memory, seen, state = carry
        inputs = jax.tree.map(lambda x: x[None], (seen, jnp.zeros(EPISODES, bool)))
        memory, pi, _ = network.apply(weights, memory, inputs)
        action = (pi.logits[0] + temperature * noise).argmax(axis=1)
        after, state, reward, ended, _ = env.step(keys, state, action, rules)
        return (memory, after, state), (seen.obs[:, :4], action, reward, ended)

    noise = jax.random.gumbel(keys[0], (rules.max_steps_in_episode, EPISODES, 4))
    start = ScannedRNN.initialize_carry(EPISODES, width), *env.reset(keys, rules)
    return scan(step, start, noise)[1]


def main():
    compiled = jax.jit(train)
    jax.block_until_ready(compiled(0, 0))
    for steps, seed, temperature in map(json.loads, sys.stdin):
        began = time.process_time()
        weights = jax.block_until_ready(compiled(steps, seed))
        seconds = time.process_time() - began
        *_, ends = columns = list(map(np.asarray, play(weights, float(temperature))))
        episodes = [
            [column[: last + 1, copy].tolist() for column in columns]
            for copy, last in enumerate(ends.argmax(axis=0))
        ]
        print(json.dumps([seconds, episodes]), flush=True)


if __name__ == "__main__":
    main()
