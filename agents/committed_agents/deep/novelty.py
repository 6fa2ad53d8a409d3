"""A bonus for finite observations that few episodes reach."""

import numpy as np

from committed_gym.utils.checks import Floats, Ints

# Observations are counted in a table of this many places, a prime.
_PLACES = 262_139


class Novelty:
    """-log p where an episode first shows an observation that a share p of all episodes show."""

    def __init__(self) -> None:
        self._counts, self._episodes = np.zeros(_PLACES, np.int64), 0
        self._shown = np.zeros(0, np.int64)  # episode × _PLACES + place, in the latest episodes

    def __call__(self, episode: Ints, seen: Floats) -> Floats:
        """The bonus at each row of a rollout. Its episodes are numbered from 0 as they start."""
        place = seen.astype(np.int64) @ 1_000_003 ** np.arange(seen.shape[1]) % _PLACES
        known = self._shown[np.isin(self._shown // _PLACES, episode)]
        pairs = np.append(known, episode * _PLACES + place)
        self._shown, firsts = np.unique(pairs, return_index=True)
        new, bonus = firsts[firsts >= len(known)] - len(known), np.zeros(len(seen))
        np.add.at(self._counts, place[new], 1)
        self._episodes = max(self._episodes, int(episode.max()) + 1)
        bonus[new] = np.log(self._episodes / self._counts[place[new]])
        return bonus
