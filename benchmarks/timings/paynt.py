"""Runs PAYNT (Andriushchenko et al.) on a .POMDP file, in a Python of its own."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from committed_gym import Controller
from committed_gym.formats.pomdp_syntax import PomdpFile

# PAYNT's timers are given the CPU's clock, so that a busy machine takes nothing from it.
_MAIN = """
import runpy, time
time.time = time.perf_counter = time.process_time
runpy.run_module("paynt", run_name="__main__")
"""


def entry_by_entry(path):
    """The same problem in the plainest form of the format, as PAYNT refuses some originals."""
    file = PomdpFile(path)
    transitions, sensor, rewards = (
        table.values_at(np.arange(table.size)).reshape(table.shape)
        for table in (file.tables[key] for key in "tor")
    )
    transitions, sensor = (
        table / table.sum(axis=2, keepdims=True) for table in (transitions, sensor)
    )
    means = file.sign * np.einsum("ast,atz,astz->as", transitions, sensor, rewards)
    actions, states, observations = sensor.shape
    yield f"agents: 1\ndiscount: {file.discount}\nvalues: reward\nstates: {states}"
    yield "start:\n" + " ".join(
        f"{probability:.15f}" for probability in file.start / file.start.sum()
    )
    yield f"actions:\n{actions}\nobservations:\n{observations}"
    for key, table in ("T", transitions), ("O", sensor):
        for a, s, t in np.argwhere(table):
            yield f"{key}: {a} : {s} : {t} : {table[a, s, t]:.15f}"
    for a, s in np.argwhere(means):
        yield f"R: {a} : {s} : * : * : {means[a, s]:.15f}"


def run_paynt(python, path, size, seconds):
    """PAYNT's log of a search for the best controller of `size` memory states."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pomdp").write_text("\n".join(entry_by_entry(path)) + "\n")
        options = "--sketch", "model.pomdp", "--fsc-memory-size", size, "--timeout", seconds
        command = [python, "-c", _MAIN, folder, *map(str, options)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Outcome(NamedTuple):
    controller: Controller
    reported: float
    seconds: float
    proved: bool


def read_log(log, size, features):
    """What a log says. Its seconds leave out starting up and reading the file."""

    def moment(words):
        minutes, seconds = re.search(rf"00:(\d+):([\d,]+) - .* - {words}", log).groups()
        return 60 * int(minutes) + float(seconds.replace(",", "."))

    tables = {"A": np.zeros((size, features), int), "M": np.zeros((size, features), int)}
    for table, seen, memory, value in re.findall(
        r"([AM])\((o\d+|__no_obs__),(\d+)\)=\(?a?(\d+)", log
    ):
        # An observation that reveals the state is listed for memory 0 alone, and holds for all.
        tables[table][int(memory) :, -1 if seen == "__no_obs__" else int(seen[1:])] = int(value)
    # PAYNT chooses the first memory state, and ours is always 0.
    first = int(match[1]) if (match := re.search(r"M\(init,0\)=(\d+)", log)) else 0
    actions, memories = (np.roll(tables[name], -first, axis=0) for name in "AM")
    return Outcome(
        Controller(actions, (memories - first) % size),
        reported=float(re.search(r"^optimum: (\S+)", log, re.MULTILINE)[1]),
        seconds=moment("printing synthesized") - moment("synthesis initiated"),
        proved="time limit reached" not in log,
    )
