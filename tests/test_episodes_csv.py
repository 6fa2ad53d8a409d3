"""Logs in CSV files, as we write them and as people save them."""

import csv
import enum

import gymnasium as gym
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from committed_gym import Episodes
from committed_gym.episodes import csv_file

CLEAN = """\
episode,observation,action,reward,terminated
a,Dark,0,-1,0
a,dark,1,2.5,1
b,growl left,0,-1,0
b,Dark,,,
c,dark,1,0,0
"""
HEADER = CLEAN.splitlines()[0]


def episode(observations, actions, rewards, terminated=False):
    last = [False] * (len(rewards) - 1)
    ends = {"terminations": [*last, terminated], "truncations": [*last, not terminated]}
    return {"observations": observations, "actions": actions, "rewards": rewards, **ends}


EXPECTED = Episodes(
    [
        episode(["Dark", "dark"], [0, 1], [-1, 2.5], terminated=True),
        episode(["growl left", "Dark"], [0], [-1]),
        episode(["dark"], [1], [0]),
    ]
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return Episodes.from_csv(tmp_path / "log.csv")

    return read


def by_line(change):
    return "\n".join(map(change, CLEAN.splitlines()))


SAVED = {
    "clean": CLEAN,
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "German Excel": "sep=;\n" + CLEAN.replace(",", ";").replace("2.5", "2,5"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace(HEADER, HEADER.upper()),
    "title and empty rows": "My log, May\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
    "columns reversed": by_line(lambda line: ",".join(line.split(",")[::-1])),
    "extra columns": by_line(lambda line: f'7,{line},"a note,\non two lines",').replace(
        'terminated,"a note,\non two lines"', "terminated,note"
    ),
    "all quoted": by_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "words for flags": CLEAN.replace(",0\n", ",False\n").replace(",1\n", ",TRUE\n"),
    "only ends marked": CLEAN.replace(",0\n", ",\n"),
    "pandas": CLEAN.replace("k,0,", "k,0.0,").replace("k,1,", "k,1.0,"),
    "R": CLEAN.replace(",,,", ",NA,NA,NA"),
    "short closing row": CLEAN.replace(",,,", ""),
    "end on the closing row": CLEAN.replace("2.5,1", "2.5,0\na,over,,0,1"),
    "typeset minus": CLEAN.replace("-", "−"),
    "side by side": f"step,{HEADER}\n"
    + "\n".join(
        f"{step},{CLEAN.splitlines()[row]}"
        for step, row in [(10, 2), (0, 3), (9, 1), (0, 5), (1, 4)]
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_log_as_people_save_it(read, form):
    episodes = read(SAVED[form])
    assert episodes == EXPECTED
    assert repr(episodes.action_values) == "(0, 1)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row at the top names the columns"),
        (HEADER, "no row below"),
        (CLEAN.replace("terminated", "done"), "row 1: there is no column 'terminated'.*done"),
        (CLEAN.replace("ated", "ated,Reward"), "row 1: there are 2 columns named 'reward'"),
        ("\n" + CLEAN.replace("2.5", "much"), "row 4: the reward must be a finite.*'much'"),
        (CLEAN.replace("2.5", "inf"), "row 3: the reward must be a finite"),
        (CLEAN.replace("2.5", ""), "row 3: the reward must be a finite"),
        (CLEAN.replace("2.5", '"2,500"'), "row 3: the reward '2,500' may have a mark"),
        (CLEAN.replace(",", ";").replace("2.5", "2.500"), "row 3: the reward '2.500' may have"),
        (CLEAN.replace("2.5", "2,5"), "row 3: it has 6 cells"),
        (CLEAN.replace("2.5,1", "2.5,maybe"), "row 3: terminated must be true or false.*'maybe'"),
        (CLEAN[:-3], "row 6: terminated must be true or false"),
        (CLEAN.replace("b,growl left", "b,"), "row 4: the observation is empty"),
        (CLEAN.replace("a,dark", ",dark"), "row 3: the episode is empty"),
        (CLEAN.replace("Dark,0,-1", "Dark,,"), "row 2: it has no action"),
        (CLEAN.replace(",,,", ",,3,"), "row 5: it has the reward '3' but no action"),
        (CLEAN.replace("b,", "a,"), "row 4: episode 'a' goes on after it has ended"),
        (CLEAN.replace("c,", "a,"), "row 6: episode 'a' began earlier"),
        (CLEAN + CLEAN, "row 7: the columns are named again"),
        (CLEAN.replace("growl", '"growl'), "row 4: its double quotes do not pair up"),
        (CLEAN.replace("a,Dark", 'a,"Dark').replace("left", 'left"'), "row 2: .* several lines"),
        (f"{HEADER},step\na,x,0,0,0,1\na,x,0,0,0,1", "row 3: episode 'a' has step '1' twice"),
        (f"{HEADER},truncated\na,x,0,0,0,1\na,x,0,0,0,0", "row 3: episode 'a' goes on"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_row(read, text, message):
    with pytest.raises(ValueError, match=rf"log\.csv.*{message}"):
        read(text)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="past the limit of 100"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["10", "2.0", "-0.5"], (-0.5, 2, 10)),
        (["10", "2", "x"], ("10", "2", "x")),
        (["\u00e9", "e\u0301"], ("\u00e9",)),
        (["011", "11"], ("011", "11")),
        (['"(1, 2)"', '"[0, 3]"'], ((0, 3), (1, 2))),
    ],
)
def test_a_column_is_numeric_only_if_every_cell_is(read, cells, values):
    episodes = read("\n".join([HEADER, *(f"0,{cell},0,0,0" for cell in cells)]))
    assert repr(episodes.observation_values) == repr(values)


WORDS = st.text() | st.sampled_from(
    ["=1+1", "+x", "-x", "@x", "\t=x", "'=x", "1", "1.0", "(1, 2)", "TRUE", "NA", "", " a", "a\nb"]
)
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    st.lists(WORDS, min_size=2, max_size=4)
    | st.lists(WORDS | NUMBERS | st.tuples(WORDS, NUMBERS), min_size=2, max_size=4),
    st.floats(allow_nan=False, allow_infinity=False),
    st.booleans(),
)
def test_values_come_back_the_same_and_words_stay_text(tmp_path_factory, values, reward, ends):
    path = tmp_path_factory.getbasetemp() / "log.csv"
    episodes = Episodes([episode(values, values[1:], [reward] * len(values[1:]), ends)] * 2)
    episodes.to_csv(path)
    assert Episodes.from_csv(path) == episodes
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.reader(file):
            for cell in row[1:3]:
                if cell.lstrip().startswith(("=", "+", "-", "@")):
                    assert float(cell) in map(float, (v for v in values if type(v) in (int, float)))


def test_what_is_written(tmp_path):
    EXPECTED.to_csv(tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text().splitlines()[2:5] == [
        "0,dark,1,2.5,1",
        "1,growl left,0,-1.0,0",
        "1,Dark,,,",
    ]
    hands = Episodes.collect(gym.make("Blackjack-v1"), 1200)
    hands.to_csv(tmp_path / "log.csv")
    assert Episodes.from_csv(tmp_path / "log.csv") == hands


def test_a_value_that_no_cell_can_hold_leaves_the_file_alone(tmp_path):
    (tmp_path / "log.csv").write_text("mine")
    Side = enum.Enum("Side", "LEFT")
    with pytest.raises(ValueError, match="but not the action"):
        Episodes([episode([0], [Side.LEFT], [0])]).to_csv(tmp_path / "log.csv")
    assert (tmp_path / "log.csv").read_text() == "mine"
