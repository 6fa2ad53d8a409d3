import csv
import importlib.metadata
import io
import json
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

import committed_agents
import committed_gym
from committed_agents import Run, load_sweep
from committed_agents.cli.main import main
from committed_agents.studies import corridor
from committed_agents.studies.agent_recipe import AGENTS
from committed_gym import suite
from helpers import IDS


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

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


def test_corridor_keeps_earlier_results(command, tmp_path):
    def files(line):
        assert command(f"corridor --seeds 4 --steps 20 --lengths {line}")[0] == 0
        return {path.name: path.read_bytes() for path in tmp_path.glob("results/*")}

    first = files(2)
    assert files(2) == first
    second = files(3)
    assert first.items() < second.items()
    assert second.keys() - first.keys() == {"corridor-2.csv", "corridor-2.png"}


def test_list_shows_every_env_and_agent(command):
    text = command("list")[1]
    assert all(name.removeprefix("committed_gym/") in text for name in [*IDS, *AGENTS])
    assert "left_reward=-1.0" in text
    assert all(task.name in text for task in suite.tasks())


def test_output_survives_a_pipe_in_a_windows_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "cp1252"))
    assert main(["list"]) == 0
    assert b"sarsa-lambda" in pipe.getvalue()


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("--length 5 Corridor-v0", "length=5"),
        ("--fully-observed Corridor-v0 --length 5e0", "fully_observed=True, length=5"),
        ("--panel d --fully-observed Fig2Gadget", "panel='d', fully_observed=True"),
        ("Corridor --fully-observed=OFF", "fully_observed=False"),
        ("FrozenLake-v1 --is-slippery no", "is_slippery=False"),
        ("FrozenLake-v1 --is-slippery 0 --max-episode-steps 7", "max_episode_steps=7"),
    ],
)
def test_flags_mean_what_they_say_wherever_they_stand(command, tmp_path, line, shown):
    assert command(f"train --steps 1e1 --seeds=1 {line}")[0] == 0
    run = Run.load(next(tmp_path.glob("results/*.run")))
    assert shown in run.env
    assert (run.total_steps, run.agent.partition("(")[0]) == (10, "CommittedQ")


def test_a_fault_in_the_users_own_agent_shows_its_traceback(command, tmp_path):
    code = "class Mine:\n    def learn(self, env, **_):\n        int('seven')\n"
    (tmp_path / "miscounting.py").write_text(code)
    status, text = command("train Corridor --agent miscounting:Mine")
    assert status == 1
    assert 'miscounting.py", line 3, in learn' in text


def test_benchmark_takes_names_settings_and_wrappers(command, tmp_path):
    line = "benchmark committed-q --tasks TMaze-memory-easy --seeds 2 --epsilon 0.3 --workers 1"
    status, text = command(line, "--wrappers", '[{name="FirstObservationMemory"}]', "--baselines")
    ((name, run),) = load_sweep(tmp_path / "results/benchmark").items()
    assert status == 0
    assert all(part in text for part in (name[1], "(published)", "The memory track, 1 task"))
    assert "epsilon=0.3" in run.agent
    assert run.env.startswith("FirstObservationMemory(")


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


def test_analyze_draws_the_ladder_and_the_controller(command, tmp_path):
    data = json.loads(command("analyze --json TMaze --length 2")[1])
    for key in ("picture", "picture_ladder", "picture_controller"):
        assert imread(tmp_path / data[key]).std() > 0.02


def test_files_are_known_by_their_content(command, tmp_path):
    text = "discount: 0.5 states: 1 actions: 1 T: * identity R: * : * : * 3"
    for name, content in {"one.MDP": text, "one.txt": text, "one.pomdpx": "<pomdpx/>"}.items():
        (tmp_path / name).write_text(content)
    for name in ("one.MDP", "one.txt"):
        assert json.loads(command(f"analyze {name} --json")[1])["mdp_value"] == pytest.approx(6)
    assert "line 1: <pomdpx> lacks <Discount>" in command("analyze one.pomdpx")[1]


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
        ("train FrozenLake-v1 --max-episode-steps", "max_episode_steps needs a value"),
        ("train FrozenLake-v1 --is-slippery perhaps", "must be true or false"),
        ("train FrozenLake-v1 --render-mode human", "would show every step"),
        ("train Corridor --length 3 --length 4", "given twice"),
        ("train Corridor --steps 1.5", "not a whole number"),
        ("train Corridor --seeds 100000000", "past the limit"),
        ("benchmark", "name at least one agent"),
        ("benchmark committed-q --track memroy", "Did you mean 'memory'"),
        ("benchmark committed-q --sedes 3", "Did you mean '--seeds'"),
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
    assert "Traceback" not in text


def test_an_unwritable_folder_is_found_before_training(command, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setattr(corridor, "train", None)
    assert "cannot write to the output folder file/below" in command("corridor --out file/below")[1]


def test_a_folder_that_denies_access_is_tried_once(command, monkeypatch):
    tries = []

    def refuse(path, *_):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "open", refuse)
    assert "Access is denied. Choose another" in command("corridor")[1]
    assert len(tries) == 1


def test_running_out_of_memory_gets_a_message(command, monkeypatch):
    monkeypatch.setattr(corridor, "train", lambda *_, **__: bytearray(2**62))
    status, text = command("corridor")
    assert (status, text.partition(".")[0]) == (1, "error: there is not enough memory")


def test_the_version_is_the_installed_one(command):
    version = importlib.metadata.version("committed-gym")
    assert command("--version") == (0, f"committed-gym {version}\n")
    assert committed_gym.__version__ == committed_agents.__version__ == version
