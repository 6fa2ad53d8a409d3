"""NMQ's memory in training: the state network and the observation network of CSBD section 4."""

import math
from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from committed_agents.deep.actions import FiniteActions
from committed_agents.deep.actor import Actor
from committed_agents.deep.core_names import maker_of
from committed_agents.deep.encoder import State, mapped, pick, take
from committed_agents.deep.inputs import Inputs, Vector, flags
from committed_agents.deep.memories.memory import ages_of
from committed_agents.deep.prediction import Predictor
from committed_agents.deep.recurrent_policy import RecurrentPolicy
from committed_agents.deep.replay import Experience
from committed_agents.deep.settings import NMQSettings
from committed_gym.utils.checks import Ints

# Short episodes are added to a batch until it has about this many steps.
_LEAST_STEPS = 512
# The noise on each of the core's outputs in a bottleneck.
_NOISE = 0.3
# The replay is encoded in parts of about this many rows, which fit in a processor's cache.
_PART = 8192


class Autoencoder:
    """Learns a state from which the next observation can be predicted.

    Attributes:
        blur: The noise on the core's output in training. Measurements such as a velocity need all
            their precision, so there is a bottleneck only where all observations are flags.
    """

    def __init__(
        self,
        settings: NMQSettings,
        space: spaces.Space[object],
        actions: FiniteActions,
        random: np.random.Generator,
    ) -> None:
        self.settings, self.random, self.turns = settings, random, 0
        self.actor = Actor(
            Inputs.of(space),
            actions,
            maker_of(settings.core),
            embedding=settings.embedding,
            width=settings.state_size,
            layers=list(settings.layers),
            layer_norm=settings.layer_norm,
            core_only=True,
        )
        self.encoder, self.size = self.actor.encoder, self.actor.encoder.features
        self.blur = _NOISE if settings.bottleneck and flags(space).all() else 0.0
        self.noise = self.blur / 6
        self.hidden = nn.Linear(self.size, settings.head_size)
        self.predictor = Predictor(
            space,
            actions.inputs,
            settings.head_size,
            increment=settings.predict_increment,
            reward=settings.predict_reward,
            cross_entropy=settings.cross_entropy,
        )
        self.networks = nn.ModuleList([self.encoder, self.hidden, self.predictor])
        self.optimizer = torch.optim.Adam(
            self.networks.to(settings.device).parameters(), fused=True
        )

    def fit(self, episodes: Experience, progress: float) -> float | None:
        """Train on random windows, and return the mean loss.

        A window in the middle of an episode starts from the state that it had as the turn began.
        """
        settings, losses = self.settings, []
        updates = settings.encoder_updates if self.turns else settings.first_encoder_updates
        self.turns += 1
        if not updates:
            return None
        seen, previous, ages = episodes.seen, episodes.choice[:, None], ages_of(episodes.choice)
        firsts, lengths = windows(episodes.choice, settings.window)
        size = max(settings.encoder_batch, round(_LEAST_STEPS / lengths.mean()))
        steps = size * lengths.mean()
        batches = _batches(lengths, updates, size, self.random)
        cuts = np.unique(firsts[batches][ages[firsts[batches]] > 0])
        before, targets = self._states_before(episodes, cuts), self._targets(episodes)
        # DQN must be able to follow, so the encoder comes to rest before it does. The rate also
        # falls within each turn, which averages out the luck of the last batches.
        rate = settings.encoder_rate * min(1, 2.5 * (1 - progress)) ** 2
        self.encoder.train()
        for done, drawn in enumerate(batches):
            batch = drawn[np.argsort(ages[firsts[drawn]] == 0, kind="stable")]
            first = firsts[batch]
            state = take(before, np.searchsorted(cuts, first[ages[first] > 0]))
            states, rows = self.encoder.along(seen, previous, first, lengths[batch], state)
            noisy = states + self.blur * torch.randn_like(states) if self.blur else states
            cost = settings.bottleneck * states.square().sum() if self.blur else 0
            hidden = self.hidden(noisy).relu_()
            loss = self.predictor(hidden, previous[rows + 1], pick(targets, rows))
            self._descend((loss + cost) / steps, rate * min(1, 2 - 2 * done / updates))
            losses.append(loss.item() / steps)
        return float(np.mean(losses))

    @torch.inference_mode()
    def encode(self, episodes: Experience, going_on: Ints) -> tuple[Vector, State]:
        """The state at each row, and the core's own state just before some of the rows."""
        self.encoder.eval()
        firsts = np.flatnonzero(episodes.choice < 0)
        lengths = np.diff(firsts, append=len(episodes.choice))
        states, window = np.empty_like(episodes.state), self.settings.window
        order = np.argsort(lengths, kind="stable")
        for part in np.array_split(order, -(-np.minimum(lengths, window).sum() // _PART)):
            given = episodes.seen, episodes.choice[:, None], firsts[part], lengths[part]
            features, rows = self.encoder.along(*given, None, window)
            states[rows] = features.cpu().numpy()
        return states, self._states_before(episodes, going_on)

    def policy(self, q: nn.Sequential) -> RecurrentPolicy:
        """The greedy policy."""
        self.actor.hidden, self.actor.output = cast(Any, (q[:-1], q[-1]))
        return RecurrentPolicy.of(self.actor, self.settings.core, temperature=0)

    @torch.inference_mode()
    def _states_before(self, episodes: Experience, rows: Ints) -> State:
        """The core's state just before each of some rows, none of which starts an episode."""
        if not len(rows):
            return None
        self.encoder.eval()
        ages, window = ages_of(episodes.choice)[rows], self.settings.window
        firsts, state, done, found = np.unique(rows - ages), None, 0, []
        for age in np.union1d(ages, np.arange(window, ages.max(), window)):
            needed = np.unique((rows - ages)[ages >= age])
            state, firsts = take(state, np.searchsorted(firsts, needed)), needed
            at = (firsts + np.arange(done, age)[:, None]).ravel()
            x = self.encoder.embed(episodes.seen[at], episodes.choice[at, None])
            state, done = self.encoder.core(x.view(age - done, len(firsts), -1), state)[1], age
            if len(here := rows[ages == age]):
                found.append(take(state, np.searchsorted(firsts, here - age)))
        joined = mapped(lambda *each: torch.cat(each, dim=1), *found)
        return take(joined, np.argsort(np.argsort(ages, kind="stable")))

    def _targets(self, episodes: Experience) -> Tensor:
        """What should be predicted at each row where a choice was made."""
        at, seen = np.flatnonzero(episodes.choice[1:] >= 0), episodes.seen
        own = self.predictor.targets(seen[at], seen[at + 1], episodes.reward[at + 1])
        targets = np.zeros((len(seen), own.shape[1]), np.float32)
        targets[at] = own
        return torch.as_tensor(targets, device=self.settings.device)

    def _descend(self, loss: Tensor, rate: float) -> None:
        group = self.optimizer.param_groups[0]
        group["lr"] = rate
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if not math.isfinite(nn.utils.clip_grad_norm_(group["params"], 1.0, foreach=True)):
            raise FloatingPointError("NMQ's prediction loss turned NaN: lower encoder_rate")
        self.optimizer.step()


def windows(choices: Ints, length: int) -> tuple[Ints, Ints]:
    """The rows at which a choice was made, cut into pieces: their first rows and lengths."""
    acted = np.flatnonzero(choices[1:] >= 0)
    firsts = np.flatnonzero(ages_of(choices)[acted] % length == 0)
    return acted[firsts], np.diff(firsts, append=len(acted))


def _batches(lengths: Ints, batches: int, size: int, random: np.random.Generator) -> Ints:
    """Random windows. Batches come in pairs, of the shorter and the longer, to save padding."""
    drawn = random.integers(len(lengths), size=(-(-batches // 2), 2 * size))
    by_length = np.take_along_axis(drawn, lengths[drawn].argsort(axis=1, kind="stable"), axis=1)
    return by_length.reshape(-1, size)[:batches]
