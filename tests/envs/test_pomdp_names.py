"""The names that `to_pomdp` writes."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from committed_gym import Model
from random_models import random_model


def read_back(folder, names):
    model = random_model(0, features=3, actions=3, discount=0.9)
    model.replace(feature_names=names, action_names=names).to_pomdp(path := folder / "m.pomdp")
    return Model.from_pomdp(path, observe_start=True)


@pytest.mark.parametrize(
    ("names", "written"),
    [
        (["cue up", "hall", "=fork"], ["cue-up", "hall", "fork"]),
        (["=fork", "fork", "(start)"], ["fork_0", "fork", "o_start"]),
        (["-1", "1", "0.5"], ["o_-1", "o_1", "o_0_5"]),
        (["左", "a b", "a-b"], ["o_0", "a-b", "a-b_2"]),
        (["0", "1", "2"], ["0", "1", "2"]),
    ],
)
def test_only_the_names_that_the_format_forbids_are_respelled(tmp_path, names, written):
    assert list(read_back(tmp_path, names).feature_names) == written


@given(st.lists(st.text("aoT01_-:#* \né", min_size=1, max_size=4), min_size=3, max_size=3))
def test_any_names_give_a_file_that_reads_back(tmp_path_factory, names):
    back = read_back(tmp_path_factory.getbasetemp(), names)
    for written in back.feature_names, back.action_names:
        assert len(set(written)) == 3
        assert all(re.fullmatch(r"[A-Za-z][\w-]*|\d", name, re.ASCII) for name in written)
