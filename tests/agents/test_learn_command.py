"""`committed-gym learn`."""

from pathlib import Path

import pytest
from matplotlib import pyplot

from committed_agents.cli.main import main
from committed_gym import Controller, Model, analysis

HEADER = "Episode;Observation;Action;Reward;Terminated"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def write_log(episodes):
    """A sign shows the side that pays, two steps before the choice."""
    lines = [HEADER]
    for number in range(episodes):
        sign, *taken = (["left", "right"][number >> bit & 1] for bit in range(4))
        lines += [
            f"{number};sign {sign};{taken[0]};0;FALSE",
            f"{number};hall;{taken[1]};0;FALSE",
            f"{number};=fork;{taken[2]};{int(taken[2] == sign)};TRUE",
        ]
    Path("my log.csv").write_text("\n".join(lines))


def test_a_log_gives_a_model_and_a_policy_in_its_own_words(capsys):
    write_log(640)
    Path("results").mkdir()
    Path("results/my-log.policy").write_text("mine")
    assert main(["learn", "my log.csv", "--discount", "1"]) == 0
    assert "memory seems to be worth 0." in " ".join(capsys.readouterr().out.split())
    policy = Controller.load("results/my-log-2.policy")
    for side in "left", "right":
        policy.reset()
        assert [policy(seen) for seen in (f"sign {side}", "hall", "=fork")][-1] == side
    model = Model.from_pomdp("results/my-log-2.pomdp", observe_start=True)
    # In the file, the first observation takes a step of its own.
    assert analysis.optimal_history(model, horizon=4).value == pytest.approx(1, abs=0.05)
    assert len(list(Path("results").glob("*.png"))) == 2
    assert Path("results/my-log.policy").read_text() == "mine"


@pytest.mark.parametrize(
    ("last_line", "flags", "message"),
    [
        ("", [], "too little data: 12 steps"),
        ("\n9;hall;left;lots;0", [], "my log.csv: row 14: the reward must be a finite number"),
        ("", ["--horizon", "0"], "horizon must be a whole number"),
        ("", ["--discount", "2"], "discount must be"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(last_line, flags, message, capsys):
    write_log(4)
    Path("my log.csv").write_text(Path("my log.csv").read_text() + last_line)
    assert main(["learn", "my log.csv", *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().glob("results/*"))
