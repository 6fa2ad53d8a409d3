import csv
import json

import pytest
from matplotlib.image import imread

from committed_agents import Run
from committed_agents.cli.main import main
from committed_agents.studies import corridor
from committed_agents.studies.agent_recipe import AGENTS
from helpers import IDS


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as exit:
            status = exit.code
        output = capsys.readouterr()
        return status, output.out + output.err

    return command


def test_corridor_prints_a_table_and_writes_a_file_and_a_picture(command, tmp_path):
    status, text = command("corridor --lengths 2 20 --seeds 400")
    with open(tmp_path / "results/corridor.csv") as file:
        final = [row for row in csv.DictReader(file) if row["step"] == "1000"]
    assert status == 0
    assert [float(row["optimal"]) for row in final] == pytest.approx([1, 0.727, 1, 0.032], abs=0.05)
    assert all(f"{float(row['optimal']):.1%}" in text for row in final)
    assert imread(tmp_path / "results/corridor.png").std() > 0.05


def test_list_shows_every_env_and_agent(command):
    text = command("list")[1]
    assert all(name.removeprefix("committed_gym/") in text for name in [*IDS, *AGENTS])
    assert "left_reward=-1.0" in text


def test_train_passes_flags_on_and_never_replaces_a_run(command, tmp_path):
    line = "train TMaze-v0 --agent regular-q --steps 50 --seeds 3 --length 2 --bump-reward -0.5"
    more = ["--epsilon", "{start=0.5, end=0.1}", "--agent.discount=0.8", "--escape", "False"]
    wrappers = ["--wrappers", '[{name="ChangeMemory", n=3}]']
    assert command(line, *more, *wrappers)[0] == command(line)[0] == 0
    run = Run.load(tmp_path / "results/regular-q_TMaze-v0.run")
    assert run.env == "ChangeMemory(committed_gym/TMaze-v0(length=2, bump_reward=-0.5), n=3)"
    assert all(part in run.agent for part in ("start=0.5, end=0.1", "discount=0.8", "escape=False"))
    assert len(list(tmp_path.glob("results/*"))) == 4


def test_analyze_in_words_and_as_json(command, tmp_path):
    text = command("analyze Fig2Gadget-v0 --panel d")[1]
    assert all(part in text for part in ("rewire-robust: no, because if", "uniform behaviour"))
    data = json.loads(command("analyze Corridor-v0 --length 5 --json")[1])
    assert [data["limits"][name]["optimal"] for name in ("committed", "regular")] == [True, False]
    assert (tmp_path / data["picture"]).exists()


def test_a_file_works_as_an_id_and_its_names_stay_text(command, pomdp_path):
    text = pomdp_path.read_text().replace("dim", "[bold]").replace("bright", "$\\x{$\x1b[2J")
    pomdp_path.write_text(text)
    status, text = command("analyze", str(pomdp_path))
    assert status == 0
    assert "[bold]" in text
    assert "\x1b" not in text
    assert command("train --steps 100", str(pomdp_path))[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("coridor", "Did you mean 'corridor'"),
        ("corridor --lengths 0", "length must be a whole number from 1"),
        ("corridor --seeds 0", "seeds must be"),
        ("corridor --steps many", "--steps"),
        ("corridor --sedes 5", "--seeds"),
        ("train Coridor-v0", "Did you mean 'Corridor-v0'"),
        ("train Corridor --lenght 5", "Did you mean '--length'"),
        ("train Corridor --stepz 5", "Did you mean '--steps'"),
        ("train Corridor --agent comitted-q", "Did you mean 'committed-q'"),
        ("train Corridor --discount 0.9", "--env.discount or --agent.discount"),
        ("train Corridor --epsilon {start=1}", "'end' is required"),
        ("train Corridor --epsilon {start", "not a TOML"),
        ("train Corridor --length", "got True"),
        ("train Corridor stray", "belongs to no flag"),
        ("train CartPole-v1", "needs Discrete observations"),
        ("train FrozenLake-v1 --map-name 9x9", "9x9"),
        ("train nowhere:Env-v0", "nowhere"),
        ("analyze FrozenLake-v1", "has no finite model"),
        ("analyze missing.pomdp", "No such file"),
        ("analyze Fig2Gadget --panel z", "unknown panel 'z'"),
        ("sweep missing.toml --out there", "missing.toml"),
        ("report nowhere", "holds no sweep"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(command, line, message):
    status, text = command(line)
    assert status != 0
    assert message in text


def test_an_unwritable_folder_is_found_before_training(command, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setattr(corridor, "train", None)
    assert "cannot write to the output folder file/below" in command("corridor --out file/below")[1]
