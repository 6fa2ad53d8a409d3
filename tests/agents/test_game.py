"""`committed-gym play`, in a pseudo-terminal and from a pipe."""

import io
import os
import select
import subprocess
import sys
import time

import psutil
import pytest

from committed_agents.cli.main import main
from committed_gym import ModelEnv
from committed_gym.drawing import play
from committed_gym.playing.person import Person
from helpers import stock

# The terminal must be the process's own, for its Ctrl-C to become a signal.
IN_A_TERMINAL = """
import fcntl, signal, sys, termios
from committed_agents.cli.main import main
fcntl.ioctl(0, termios.TIOCSCTTY)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(main())
"""


def in_a_terminal(*keys):
    """The exit status, and what the screen showed before each answer and after the last."""
    ours, theirs = pytest.importorskip("pty").openpty()
    arguments = [
        sys.executable,
        "-c",
        IN_A_TERMINAL,
        *["play", "Tiger-v0", "--seed", "1", "--horizon", "9"],
    ]
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen(arguments, start_new_session=True, **ends)
    os.close(theirs)

    def screen():
        text = b""
        while not text.endswith(b"\n> ") and select.select([ours], [], [], 120)[0]:
            try:
                text += (more := os.read(ours, 4096))
            except OSError:  # the process has ended
                break
            if not more:
                break
        return text.decode(errors="replace")

    try:
        screens = [screen()]
        for typed in keys:
            # Python notices no signal that comes between its prompt and its read.
            while psutil.Process(process.pid).status() == psutil.STATUS_RUNNING:
                time.sleep(0.01)
            os.write(ours, typed)
            screens.append(screen())
        return process.wait(120), screens
    finally:
        process.kill()
        os.close(ours)


def test_a_typo_costs_no_step_and_the_end_of_input_shows_the_episode():
    status, (first, typo, stray, second, third, last) = in_a_terminal(
        b"lsten\n", b"\xff\n", b"Listen\n", b"2\n", b"\x04"
    )
    assert "Step 1. You see: nothing" in first
    assert "Did you mean 'listen'?" in typo
    assert "There is no action" in stray
    assert "Step 2. You see: growl 1" in second
    assert "-100" not in third
    assert "2 1 growl 1 0: 0.15, 1: 0.85 open 1 -100 listen" in " ".join(last.split())
    assert "Stopped after 2 steps, with a return of -96" in last
    assert status == 0


def test_ctrl_c_ends_the_game_with_no_traceback():
    status, screens = in_a_terminal(b"0\n", b"\x03")
    assert (status, screens[-1].replace("^C", "").strip()) == (130, "interrupted")


@pytest.mark.parametrize(
    ("line", "typed", "status", "words"),
    [
        ("Tiger --horizon 2", "l\nopen\n-1\n\nl\nl\n", 0, "Truncated after 2 steps"),
        ("Tiger", "q\n0\n", 0, "Stopped after 0 steps"),
        ("FrozenLake-v1 --is-slippery no", "1\n2\n", 0, "Terminated after 2 steps"),
        ("Pendulum-v1", "", 1, "actions must be Discrete"),
        ("Tiger --sed 3", "", 1, "Did you mean '--seed'?"),
    ],
)
def test_a_game_from_a_pipe(line, typed, status, words, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert main(["play", *line.split()]) == status
    assert words in "".join(capsys.readouterr())


def test_an_illegal_action_is_asked_again(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("fit\norder\n"))
    env = ModelEnv(stock())
    assert [row["action"] for row in play(env, Person(env), seconds=0).rows] == ["order"]
    assert "fit is not legal now" in capsys.readouterr().out
