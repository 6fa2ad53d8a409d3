import dataclasses
import json
import pickle
import subprocess
import sys
import zlib
from collections import defaultdict

import numpy as np
import pytest

from committed_gym import analysis, horizon_of, model_of, suite
from committed_gym.suite import __main__ as command
from committed_gym.suite import anchors, catalog
from committed_gym.suite.solving import solve
from helpers import trajectory


def each(tasks):
    return pytest.mark.parametrize("task", tasks, ids=lambda task: task.name)


def test_a_change_to_a_task_or_an_anchor_raises_the_version():
    entries = {name: dataclasses.astuple(entry) for name, entry in catalog.ENTRIES.items()}
    content = json.dumps([entries, json.loads(anchors.FILE.read_text())])
    assert (suite.VERSION, zlib.crc32(content.encode())) == (2, 922136626)
    assert list(anchors.stored()) == list(catalog.ENTRIES)


def test_the_tasks_of_version_1_keep_their_scales():
    scales = [
        (t.name, t.tags, t.fingerprint, t.horizon, t.steps, t.floor, t.ceiling)
        for t in suite.tasks(version=1)
    ]
    assert zlib.crc32(json.dumps(scales).encode()) == 442603350
    assert suite.tasks("memory") == suite.tasks("memory", version=1)
    with pytest.raises(ValueError, match="version must be a whole number from 1 to 2"):
        suite.tasks(version=3)


@each(suite.tasks("reactive", "easy", family=["RockSample", "PartPainting", "Tiger", "Hallway"]))
def test_the_reactive_track_has_tasks_that_the_theorem_does_not_cover(task):
    assert analysis.rewire_robust(task.make()).holds is False


def test_the_suite_is_broad_and_its_ceilings_are_known():
    tasks = suite.tasks()
    assert len(tasks) >= 60
    assert len({task.family for task in tasks}) >= 28
    assert all(suite.tasks(t, d) for t in suite.TRACKS for d in suite.DIFFICULTIES)
    assert all(suite.tasks(tags=tag) for tag in suite.TAGS)
    assert all(1 <= task.score(task.upper_bound) <= 1.01 for task in tasks)
    assert all(task.upper_bound == task.ceiling for task in suite.tasks("reactive"))


def test_filters_combine_and_name_a_misspelling():
    found = suite.tasks("memory", ["easy", "hard"], tags="information", family=["Tiger", "TMaze"])
    assert found == [suite.task("Tiger-memory-easy")]
    for mistake in {"track": "Memory"}, {"difficulty": "esy"}, {"tags": ["recal"]}:
        with pytest.raises(ValueError, match="Did you mean"):
            suite.tasks(**mistake)


def test_listing_builds_no_model_and_loads_no_solver():
    code = (
        "import sys; from committed_gym import suite; suite.tasks(); "
        "assert not {'numba', 'scipy', 'committed_gym.envs.tiger'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_task_makes_independent_envs_and_pickles():
    task = suite.task("Tiger-memory-easy")
    used = task.make()
    assert trajectory(used) == trajectory(pickle.loads(pickle.dumps(task)).make())
    assert task.make().unwrapped.state is None
    assert task.make(fully_observed=True).observation_space.n == task.states + 1
    assert task.score([task.floor, task.ceiling]).tolist() == [0, 1]


@each(suite.tasks())
def test_the_anchors_belong_to_the_env(task):
    env = task.make()
    model = model_of(env)
    assert (model.fingerprint, horizon_of(env)) == (task.fingerprint, task.horizon)
    assert task.uniform <= task.floor + 1e-12
    # The range is a fair part of what a good policy wins or pays.
    assert task.ceiling - task.floor > 0.05 * abs(task.ceiling)
    if task.memory is not None:
        assert task.controller().size == task.memory
        assert task.score(analysis.evaluate(model, task.controller(), task.horizon)) >= 0.99 - 1e-9
    if task.track == "memory":
        assert_nothing_leaks(env, model)


def assert_nothing_leaks(env, model):
    """All that the env gives beside the reward is a feature, and some feature hides states."""
    random, behind = np.random.default_rng(0), defaultdict(set)
    seen, info = env.reset(seed=0)
    for action in random.integers(model.n_actions, size=3000).tolist():
        assert (type(seen), seen, info) == (int, model.features[env.unwrapped.state], {})
        behind[seen].add(env.unwrapped.state)
        seen, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            assert info == {}
            assert not terminated or seen == model.n_features
            seen, info = env.reset()
    assert max(map(len, behind.values())) > 1


QUICK = ["TMaze", "ActiveTMaze", "MemoryChain", "ParityCheck", "ShortCorridor", "HeavenHell"]


def test_the_command_recomputes_the_quick_anchors(capsys):
    tasks = suite.tasks("reactive", "easy") + suite.tasks("reactive", "medium", version=1)
    tasks += suite.tasks("memory", "easy", family=QUICK)
    assert command.main([task.name for task in tasks]) == 0
    assert capsys.readouterr().out.count("(as stored)") == len(tasks)


def test_the_command_finds_and_repairs_a_wrong_anchor(tmp_path, monkeypatch):
    name, right = "Fig4Gadget-reactive-easy", anchors.FILE.read_text()
    (wrong := tmp_path / "anchors.json").write_text(right.replace('"floor": 0.25', '"floor": 0', 1))
    monkeypatch.setattr(anchors, "FILE", wrong)
    anchors.stored.cache_clear()
    try:
        assert command.main([name]) == 1
        assert command.main([name, "--write"]) == 0
        assert wrong.read_text() == right
    finally:
        anchors.stored.cache_clear()


def test_a_stored_controller_that_falls_short_is_not_kept():
    name = "TMaze-memory-easy"
    false = dataclasses.replace(anchors.stored()[name], memory=1, tables=[[[1] * 4], [[0] * 4]])
    assert solve(catalog.ENTRIES[name], false).memory == 2
