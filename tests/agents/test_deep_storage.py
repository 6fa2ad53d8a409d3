from pathlib import Path

import numpy as np

from committed_agents import Run

STORED = Path(__file__).parents[1] / "stored"


def test_a_network_of_format_1_acts_as_it_did():
    policy = Run.load(STORED / "network.run").policy()
    for size, actions, values in (
        (0.2, "000111111111100000000000000011111111111111111100000001111111", [0.21397, 1.08150]),
        (2.0, "011111111111100000000000001111111111111110000000011001111111", [0.01310, 1.27491]),
    ):
        policy.reset()
        assert "".join(str(policy(size * np.sin([t / 9, t / 4]))) for t in range(60)) == actions
        np.testing.assert_allclose(policy.values(), values, atol=1e-4)


def test_an_nmq_of_format_2_holds_as_it_did():
    policy = Run.load(STORED / "format-2" / "nmq.run").policy()
    for seen, choices, value in (
        ("0222222223", "1155555552", 0.04938),
        ("2220222222", "1552155555", -0.47404),
    ):
        policy.reset()
        batch = policy.batch(1)
        for observation, choice in zip(map(int, seen), map(int, choices), strict=True):
            assert policy(observation) == batch([observation])[0] == choice % 4
            assert policy.last_action == choice
        np.testing.assert_allclose(policy.values()[2], value, atol=1e-4)
