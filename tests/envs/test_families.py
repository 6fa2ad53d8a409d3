"""Each family against a closed form, a published value or a second, naive solution."""

import functools
import itertools
import math
from fractions import Fraction

import gymnasium as gym
import numpy as np
import pytest

from committed_gym import Controller, Model, analysis
from committed_gym.envs.rock_sample import rock_places
from helpers import make, model


def best(name, **arguments):
    found = analysis.optimal_history(model(name, **arguments), gap=1e-5, seconds=None, nodes=10**6)
    assert found.certified
    return pytest.approx(found.value, abs=1e-4)


def reactive(name, **arguments):
    return pytest.approx(analysis.optimal_reactive(model(name, **arguments)).value, abs=3e-6)


def full_view(name, **arguments):
    return pytest.approx(analysis.mdp_value(model(name, **arguments)), abs=3e-6)


def episodes(env, count=60):
    """Under random actions: each episode's observations by name, its actions and its rewards."""
    names, random = env.unwrapped.model.feature_names, np.random.default_rng(0)
    for seed in range(count):
        seen, actions, rewards, done = [env.reset(seed=seed)[0]], [], [], False
        while not done:
            actions.append(int(random.integers(env.action_space.n)))
            observation, reward, done, truncated, _ = env.step(actions[-1])
            assert not truncated
            seen.append(observation), rewards.append(reward)
        yield [names[z] for z in seen[:-1]], actions, rewards


def marks(answers, truths):
    pairs = list(zip(answers, truths, strict=True))
    return [(1 if answer == truth else -1) / len(pairs) for answer, truth in pairs]


# The next four have the values of the public .POMDP files of the same problems.


def test_four_by_three():
    assert full_view("FourByThree") == 2.481436


def test_load_unload():
    assert full_view("LoadUnload") == 4.878203
    assert reactive("LoadUnload") == 0.633889


def test_tiger():
    assert (full_view("Tiger"), reactive("Tiger"), best("Tiger")) == (200, -20, 19.37137)


def test_heaven_hell():
    # The file pays one step later, and then starts again.
    assert analysis.mdp_value(model("HeavenHell")) * 0.99 / (1 - 0.99**3) == pytest.approx(
        32.998889
    )
    assert best("HeavenHell") == 13.8586 * (1 - 0.99**7) / 0.99
    assert best("HeavenHell", size=4) == 0.99 ** (2 * (1 + 4) + 4 + 4 - 1)


def test_active_tmaze():
    assert best("ActiveTMaze", length=5) == 1 - 1 / 10
    assert (reactive("ActiveTMaze", length=5), full_view("ActiveTMaze", length=5)) == (0.5, 1)


def test_key_door():
    assert (best("KeyDoor", colours=3), reactive("KeyDoor", colours=3)) == (1.5, 0.5 + 1 / 3)
    for seen, actions, rewards in episodes(make("KeyDoor", delay=4)):
        worth = [{"apple": 0.25, "stone": -0.25}[thing] for thing in seen[1:-1]]
        opens = actions[0] == 1 and actions[-1] == 2 + int(seen[0][-1])
        assert rewards == [0, *np.equal(actions[1:-1], 1) * np.array(worth), opens]


def test_memory_chain():
    for seen, actions, rewards in episodes(make("MemoryChain", length=5, bits=3)):
        assert seen[1:-1] == ["wait"] * 4
        assert rewards == [0] * 5 + marks(actions[-1:], [int(seen[0][int(seen[-1][4])])])


def test_umbrella():
    assert reactive("Umbrella") == 1
    for seen, actions, rewards in episodes(make("Umbrella", length=3)):
        assert np.abs(rewards).tolist() == [1] * 4
        assert rewards[-1:] == marks(actions[:1], [seen[0] == "rain"])


def test_repeat_first():
    assert reactive("RepeatFirst", length=5) == (1 + 4 * (2 / 4 - 1)) / 5
    for seen, actions, rewards in episodes(make("RepeatFirst", length=5)):
        assert rewards == marks(actions, [int(seen[0][-1])] * 5)


def test_repeat_previous():
    assert reactive("RepeatPrevious", delay=2, suits=3) == 2 / 3 - 1
    for seen, actions, rewards in episodes(make("RepeatPrevious", delay=2, length=7)):
        assert rewards == [0, 0, *marks(actions[2:], map(int, seen[:5]))]


def test_autoencode():
    assert reactive("Autoencode", length=3, suits=3) == 2 / 3 - 1
    for seen, actions, rewards in episodes(make("Autoencode", length=3, suits=3)):
        assert seen[3:] == ["recite"] * 3
        assert rewards == [0, 0, 0, *marks(actions[3:], map(int, seen[2::-1]))]


def test_concentration():
    # With two pairs, the first two cards match one time in three. After one miss, all is known.
    assert (best("Concentration"), full_view("Concentration")) == (1 - 2 / 3 / 16, 1)


def test_count_recall():
    for seen, actions, rewards in episodes(make("CountRecall", length=4, suits=3)):
        dealt = [name[6] for name in seen]
        counts = [dealt[: time + 1].count(name[-1]) for time, name in enumerate(seen)]
        assert rewards == marks(actions, counts)


@pytest.mark.parametrize(("ranks", "copies"), [(5, 1), (3, 2)])
def test_higher_lower(ranks, copies):
    decks = np.array(list(itertools.permutations(list(range(ranks)) * copies)))
    edges = [
        np.abs(np.sign(decks[:, time + 1 :] - decks[:, [time]]).mean(axis=1))
        for time in range(ranks * copies - 1)
    ]
    assert best("HigherLower", ranks=ranks, copies=copies) == np.mean(edges)


def test_parity_check():
    assert reactive("ParityCheck", length=5) == 0
    for seen, actions, rewards in episodes(make("ParityCheck", length=5)):
        assert rewards == [0] * 5 + marks(actions[-1:], [seen.count("1") % 2])


def test_compass_world():
    """Forward in the open, and turn toward the corner at each wall, walked with complex numbers."""

    def steps(place, heading):
        for count in itertools.count():
            if (place, heading) == (0, -1):
                return count
            ahead = place + heading
            if 0 <= ahead.real < 4 and 0 <= ahead.imag < 4:
                place = ahead
            else:
                heading *= -1j if heading in (-1j, 1) else 1j

    walks = [steps(x + y * 1j, 1j**h) for x, y, h in itertools.product(range(4), repeat=3)]
    room = model("CompassWorld", size=4, goal_row=0)
    assert analysis.evaluate(room, [0, 1, 1, 2, 2]) == pytest.approx(-sum(walks) / 63)


def test_hallway():
    distances = np.array([4, 3, 2, 1, 2, 4])
    move = 0.9 * 0.95 / (1 - 0.1 * 0.95)
    assert full_view("Hallway") == np.mean(move**distances) / 0.95
    hall = model("Hallway", noise=0.2)
    start = dict(zip(hall.state_names, hall.start * 6, strict=True))
    assert start["(0, 0)/NSW"] == pytest.approx(0.8**4)
    assert start["(1, 1)/NS"] == pytest.approx(0.8 * 0.2**3)


def test_rock_sample():
    def tour(order):
        place, time, total = (0, 2), 0, 0
        for rock in order:
            time += abs(rock[0] - place[0]) + abs(rock[1] - place[1])
            place, time, total = rock, time + 1, total + 10 * 0.95**time
        return total + 10 * 0.95 ** (time + 3 - place[0])

    def tours(good):
        return (tour(order) for n in range(4) for order in itertools.permutations(good, n))

    places = rock_places(4, 3)
    cases = [itertools.compress(places, mask) for mask in itertools.product((0, 1), repeat=3)]
    assert full_view("RockSample", size=4, rocks=3) == np.mean([max(tours([*c])) for c in cases])
    rover = model("RockSample", size=4, rocks=3)
    right = rover.probability[(rover.state == 0) & (rover.action == 5)].max()
    assert right == pytest.approx(0.5 + 0.5 ** (1 + math.dist((0, 2), places[0]) / 2), abs=1e-6)


def test_battleship():
    @functools.cache
    def misses(ships):
        """The fewest misses in all, over what is left of each ship that is still possible."""
        return min(
            (
                len(missed := tuple(ship for ship in ships if shot not in ship))
                + misses(missed)
                + misses(tuple(ship - {shot} for ship in ships if {shot} < ship))
                for shot in frozenset().union(*ships)
            ),
            default=0,
        )

    pairs = itertools.combinations(itertools.product(range(3), repeat=2), 2)
    ships = tuple(frozenset(pair) for pair in pairs if math.dist(*pair) == 1)
    assert best("Battleship") == 1 - misses(ships) / 12 / 9


def test_bandit():
    """Against sums over whole histories, whose probabilities are Beta integrals."""

    def probability(history):
        total = Fraction(1)
        for arm in 0, 1:
            wins, losses = history.count((arm, 1)), history.count((arm, 0))
            total /= (wins + losses + 1) * math.comb(wins + losses, wins)
        return total

    def worth(history):
        if len(history) == 5:
            return probability(history) * sum(won for _, won in history)
        return max(worth([*history, (arm, 0)]) + worth([*history, (arm, 1)]) for arm in (0, 1))

    assert best("Bandit", pulls=5) == float(worth([]))


def test_shuttle():
    # Four moves forward, a turn, and then backing up until it works.
    lap = 0.95**5 * 0.7 * 0.95 / (1 - 0.3 * 0.95)
    assert full_view("Shuttle", distance=2) == 10 / 0.95 * lap / (1 - lap)
    assert best("Shuttle", distance=2, noise=0, slip=0) == 10 * 0.95**5 / (1 - 0.95**6)


def test_part_painting():
    """Inspect until the blemishes lead or trail by enough, then reject, or paint and ship."""
    leads = np.arange(-20, 21)
    flawed = 1 / (1 + 3.0**-leads)
    ship = np.max([0.95**n * (2 * (1 - flawed) * (1 - 0.1**n) - 1) for n in range(9)], axis=0)
    values = stop = np.maximum(2 * flawed - 1, ship)
    blemish = 0.25 + 0.5 * flawed
    for _ in range(300):
        padded = np.pad(values, 1, "edge")
        values = np.maximum(stop, 0.95 * (blemish * padded[2:] + (1 - blemish) * padded[:-2]))
    assert best("PartPainting") == values[20]


def test_machine_repair():
    """Repairing after every third product, by a controller that counts."""
    wear = np.array([[0.95, 0.05, 0], [0, 0.95, 0.05], [0, 0, 1]])
    goods = [np.linalg.matrix_power(wear, n)[0] @ [0.8, 0.4, 0.2] for n in (1, 2, 3)]
    cycle = 0.95 ** np.arange(4) @ [*goods, -1]
    counter = Controller([[0] * 3] * 3 + [[1] * 3], [[(m + 1) % 4] * 3 for m in range(4)])
    value = analysis.evaluate(model("MachineRepair", components=2), counter)
    assert value == pytest.approx(cycle / (1 - 0.95**4))


def test_a_lake_is_gymnasiums_frozen_lake_seen_by_blocks():
    ours = model("Lake", block_width=5, block_height=1, slip=2 / 3)
    lake = gym.make("FrozenLake-v1", desc=["SFFFF", "FFFFH", "FFFFF", "HFFFH", "FFFFG"])
    theirs = Model.from_env(lake, lambda cell: cell // 5, discount=0.99)
    for policy in np.random.default_rng(0).dirichlet(np.ones(4), size=(3, 5)):
        value = analysis.evaluate(theirs, policy[:, ::-1])
        assert analysis.evaluate(ours, policy) == pytest.approx(value)


@pytest.mark.parametrize("name", ["Lake", "Garnet"])
def test_sensor_noise_mixes_a_policy_with_its_mean(name):
    clear, noisy = model(name), model(name, noise=0.3)
    policy = np.random.default_rng(0).dirichlet(np.ones(clear.n_actions), clear.n_features)
    mixed = 0.7 * policy + 0.3 * policy.mean(axis=0)
    assert analysis.evaluate(noisy, policy) == pytest.approx(analysis.evaluate(clear, mixed))


def test_a_garnet_has_few_successors_and_bounded_rewards():
    arrays = model("Garnet", states=30, branching=3).to_arrays()
    assert max((np.asarray(rows) > 0).sum(axis=1).max() for rows in arrays.transitions) == 3
    assert -1 <= arrays.rewards.min() < -0.8 < 0.8 < arrays.rewards.max() <= 1
