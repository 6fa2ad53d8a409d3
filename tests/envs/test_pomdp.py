import random
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import brute_force
from committed_gym import Model, analysis
from committed_gym.formats.pomdp import PomdpError
from helpers import make, model
from random_models import awkward_model, random_model

HEADER = "discount: 0.5\nvalues: reward\nstates: a b c\nactions: x y\nobservations: p q\n"
BODY = "T: * uniform\nO: * uniform\nR: * : * : * : * 1\n"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "problem.pomdp"

    def read(text, **options):
        path.write_bytes(text.encode())
        return Model.from_pomdp(path, **options)

    return read


def test_values_worked_by_hand(pomdp_path):
    rooms = Model.from_pomdp(pomdp_path)
    assert rooms.feature_names == ("dim", "bright", "(start)")
    assert analysis.mdp_value(rooms) == pytest.approx(0.25 * 10 + 0.75 * (-1 + 0.9 * 10))
    assert analysis.evaluate(rooms, [2, 2, 2]) == pytest.approx(0.25 * 10 - 0.75)
    assert analysis.evaluate(rooms, [0, 0, 0]) == pytest.approx(-10)
    # Look, and leave once it is dim.
    waits = [(-1 + 0.9 * dim * pay) / (1 - 0.9 * (1 - dim)) for dim, pay in ((0.9, 10), (0.2, -1))]
    assert analysis.evaluate(rooms, [2, 0, 0]) == pytest.approx(np.dot([0.25, 0.75], waits))


def test_an_absorbing_state_ends_and_the_horizon_follows_the_discount(pomdp_path, read):
    env = make("PomdpFile", path=pomdp_path)
    assert (env.reset()[0], env.step(2)[2]) == (2, True)
    assert 0.9**env.unwrapped.horizon < 1e-12 < 0.9 ** (env.unwrapped.horizon - 1)
    assert read(HEADER.replace("0.5", "1") + BODY).default_horizon == 1000


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace("\n", " # é: 1\n\n"),
        lambda text: text.rstrip(),
        lambda text: re.sub(
            r"discount|values|reward|states|start|uniform|identity", lambda m: m[0].upper(), text
        ),
        lambda text: re.sub(r"[TOR]:", lambda m: m[0].lower(), text),
        lambda text: text.partition("\n")[2].replace(" ", "\n"),
        lambda text: text.partition("\n")[2].replace("\n", " ").replace(" : ", ":"),
        lambda text: text.replace("0.0", "0.").replace("0.9", ".9").replace("10", "+1e1"),
        lambda text: text.replace("reward", "rewards").replace(": left\n", ": 0\n"),
        lambda text: text.replace("reward", "cost").replace("-1", "1").replace(" 10", " -10"),
        lambda text: text.replace("values: reward\n", ""),
        lambda text: text.replace("out 1.0", "out : 1.0").replace("* -1", "* : -1"),
        lambda text: text.replace("look identity", "look : identity").replace("* -1", "* : - 1"),
        lambda text: text.replace(" : ", ":").replace("* -1", "*-1").replace("* 10", "*10"),
        lambda text: text.replace("* -1", "* - 1").replace("* 10", "*+ 10"),
        lambda text: text.replace("dim 0.2", "dim+0.2").replace("0.25 0.75", "1/4 3/4"),
        lambda text: text.replace("dim", "-").replace("bright", "+").replace("-1", "−1"),
        lambda text: text.replace("left", "1").replace(" right", " 2").replace("out", "3"),
        lambda text: text.replace("look", "-1").replace("swap", "0").replace("leave", "1"),
        lambda text: "start: 0.25 0.75 0\n" + text.replace("start:", "#"),
        lambda text: text.replace("left", "start").replace("right", "T").replace("swap", "reset"),
    ],
)
def test_the_same_file_saved_another_way_gives_the_same_model(change, pomdp_path, read):
    assert (
        read(change(pomdp_path.read_text())).fingerprint == Model.from_pomdp(pomdp_path).fingerprint
    )


@pytest.mark.parametrize(
    ("line", "start"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start: b", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: a c", [1, 0, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: 0.33333 0.33333\n0.33333", [1, 1, 1]),
        ("start include: 0 b", [1, 1, 0]),
        ("start exclude: b", [1, 0, 1]),
    ],
)
def test_every_form_of_start(line, start, read):
    rewards = "R: * : a : * : * 1 R: * : b : * : * 10 R: * : c : * : * 100"
    made = read(f"{HEADER}{line}\nT: * reset\nO: * uniform\n{rewards}")
    mean = np.dot(start, [1, 10, 100]) / sum(start)
    assert analysis.evaluate(made, [0, 0, 0]) == pytest.approx(mean / (1 - 0.5))


@given(st.integers(0, 10**6))
def test_random_entries_agree_with_dense_arrays(read, seed):
    """Wildcards, rows, matrices and overrides, against NumPy's own assignment."""
    draw, lines = np.random.default_rng(seed), []
    tables = {
        "T": np.full((2, 3, 3), 1 / 3),
        "O": np.full((2, 3, 2), 1 / 2),
        "R": np.ones((2, 3, 3, 2)),
    }

    def write(key, index, values):
        tables[key][tuple(slice(None) if i == "*" else i for i in index)] = values
        lines.append(f"{key}: {' : '.join(map(str, index))} {' '.join(map(str, np.ravel(values)))}")

    for key in draw.choice(list(tables), 12):
        shape = tables[key].shape
        given = draw.integers(len(shape) - 2, len(shape) + 1)
        index = ["*" if draw.random() < 0.4 else draw.integers(size) for size in shape[:given]]
        if key == "R":
            write(key, index, draw.integers(-1, 3, shape[given:]))
        elif given == 3:
            write(key, [*index[:2], "*"], 0)
            write(key, index, 1 / shape[2] if index[2] == "*" else 1)
        else:
            write(key, index, draw.multinomial(4, np.ones(shape[2]) / shape[2], shape[given:2]) / 4)
    made, policy = read(HEADER + BODY + "\n".join(lines)), draw.integers(2, size=3)
    values = np.zeros((3, 3))
    for _ in range(50):
        q = np.einsum(
            "ast,ato,asto->sa", tables["T"], tables["O"], tables["R"] + 0.5 * values[:, :2]
        )
        values = q[:, policy]
    assert analysis.evaluate(made, policy) == pytest.approx(values[:, 2].mean())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + BODY + "T: x : bb : a 1", "line 9: unknown state 'bb'. Did you mean 'b'"),
        (HEADER + BODY + "T: x : 3 : a 1", "line 9: unknown state '3'. Indices run from 0 to 2"),
        (HEADER + "T: x\n1 0 0\n0 1 0\nO: * uniform", "line 6: this 'T:' needs 9 numbers, got 6"),
        (HEADER + BODY + "T: y\n1 0 0\n0 .9 0\n0 0 1", "line 11: the row 'T: y : b' sums to 0.9"),
        (HEADER + BODY + "O: x : c : p 1", "line 9: the row 'O: x : c' sums to 1.5"),
        (HEADER + "T: x uniform\nO: * uniform", "line 7: the row 'T: y : a' is never given"),
        (HEADER + BODY + "T: x : a 1.5 -0.5 0", "line 9: a probability must be from 0 to 1"),
        (HEADER + BODY + "R: x : a : a : p nan", "line 9: expected a number"),
        (HEADER + BODY + "OO: x : a : p 1 0", "line 9: 'OO' is no keyword"),
        (HEADER + BODY + "atom 0: p", "line 9: 'atom' is no keyword"),
        (HEADER + "atom 0: p\n" + BODY, "line 6: 'atom' is no keyword"),
        (HEADER + BODY + "R: x 1", "line 9: 'R:' takes 2 to 4 names"),
        (HEADER + BODY + "T: x :", "line 9: the file ends in the middle"),
        (HEADER + BODY + "discount: 0.1", "line 9: 'discount:' must come once"),
        (HEADER + "start: 0.5 0.4 0\n" + BODY, "line 6: the start sums to 0.9"),
        (HEADER + "start: 1 0\n" + BODY, "line 6: this 'start:' needs 3 numbers"),
        (HEADER.replace("actions: x y\n", "") + BODY, "line 5: the header 'actions:' is missing"),
        (HEADER.replace("a b c", "a b a") + BODY, "line 3: .*'a' is declared twice"),
        (HEADER.replace("a b c", "1 2 3") + BODY + "R: x : 0 : * : * 1", "line 9: .*not indices"),
        (HEADER + BODY + "T: x : a .3333 .3333 .3333", "line 9: .*0.9999.*0.333333.*1/3"),
        (HEADER + "start: .3333 .3333 .3333\n" + BODY, "line 6: .*0.9999.*0.333333"),
        (HEADER + BODY + "T: x : a 0,5 0,5 0", "line 9: .*decimal point"),
        (HEADER + BODY + "R: x : a : b 5", r"line 9: .*type 'R: x : a : b : \* 5'"),
        (HEADER.partition("\n")[2] + BODY, "line 5: .*Add a line such as 'discount: 0.95'"),
        (HEADER.replace("observations: p q", "") + BODY, "line 7: .*'observations:' is missing"),
        ("<?xml version='1.0'?>\n<pomdpx/>", "line 2: <pomdpx> lacks <Discount>"),
        (HEADER.replace("a b c", "9" * 12) + BODY, "line 3: the limit is 1 to 1,000,000 states"),
        (HEADER.replace("a b c", "90000") + BODY, "line 6: wildcards give .* past the limit"),
        ("", "line 1: the header 'discount:' is missing"),
    ],
)
def test_a_wrong_file_gets_its_line_and_cause(text, message, read):
    with pytest.raises(PomdpError, match=f"problem.pomdp, {message}"):
        read(text)


@pytest.mark.parametrize(
    ("line", "start"),
    [("1", [1, 0, 0]), ("3", [0, 0, 1]), ("1 2", [1, 1, 0]), ("0 1 0", [0, 1, 0])],
)
def test_states_with_numbers_for_names_start_where_they_say(line, start, read):
    made = read(f"{HEADER.replace('a b c', '1 2 3')}start: {line}\n{BODY}", observe_start=True)
    found = [made.start[[name[0] == n for name in made.state_names]].sum() for n in "123"]
    assert found == pytest.approx(np.divide(start, sum(start)))


@pytest.mark.parametrize("observe_start", [False, True])
@pytest.mark.parametrize(
    "rewards",
    [
        "R: go : a : b 1 R: stay : b : * -2",
        "R: go : a : b : 1 R: stay : b : * : -2",
        "R: go : a : b : * 1 R:stay:b:*:*-2",
        "R: go : a 0 1 R:stay:b:*-2",
        "R: go 0 1 0 0 R: stay 0 0 - 2 - 2",
    ],
)
def test_a_file_with_no_observations_shows_its_state(rewards, observe_start, read):
    header = "discount: 0.5 values: reward states: a b actions: stay go start: 0.25 0.75"
    made = read(f"{header} T: stay identity T: go 0 1 1 0 {rewards}", observe_start=observe_start)
    assert (made.feature_names, made.features.tolist()) == (("a", "b"), [0, 1])
    assert analysis.evaluate(made, [1, 0]) == pytest.approx(0.25 * (1 - 2) + 0.75 * -4)


def test_another_encoding_is_named(pomdp_path):
    text = pomdp_path.read_text()
    for encoding in ("utf-16", "utf-16-be"):
        pomdp_path.write_text(text, encoding=encoding)
        with pytest.raises(PomdpError, match="not UTF-8.*UTF-16"):
            Model.from_pomdp(pomdp_path)
    pomdp_path.write_text("# é\n" + text, encoding="latin-1")
    assert Model.from_pomdp(pomdp_path).n_actions == 3


@pytest.mark.parametrize("moves", ["T: * uniform", "T: * reset", "T: * uniform T: 0 identity"])
def test_a_model_past_the_limit_is_refused_before_it_is_built(moves, read):
    header = HEADER.replace("a b c", "3000").replace("x y", "4")
    tracemalloc.start()
    with pytest.raises(PomdpError, match="entries, past the limit"):
        read(f"{header}{moves} O: * uniform")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**8


def test_observe_start_needs_observations_that_ignore_the_action(pomdp_path, read):
    assert read(HEADER + BODY, observe_start=True).n_features == 2
    with pytest.raises(PomdpError, match="observations depend on the action"):
        Model.from_pomdp(pomdp_path, observe_start=True)


def test_wildcards_stay_sparse(read):
    header = HEADER.replace("a b c", "20000").replace("p q", "5000")
    tracemalloc.start()
    made = read(header + "T: * : * : * 0\nT: * identity\nO: * : * : 7 1\nR: * : * : * : * 2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert analysis.mdp_value(made) == pytest.approx(4)
    assert peak < 10**8


def test_fuzzed_files_raise_only_the_readers_own_error(pomdp_path, read):
    draw, outcomes = random.Random(0), set()
    tokens = re.split(r"( |\n)", pomdp_path.read_text().partition("\n")[2])
    spare = [*tokens, ":", "*", "reset", "include", "-1", "1e999", "9" * 5000, "\0", "#", "٣", "²"]
    for _ in range(3000):
        mutant = tokens[: draw.choice([None, None, draw.randrange(1, len(tokens))])]
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(mutant) + 1)
            mutant[at : at + draw.randint(0, 3)] = draw.choices(spare, k=draw.randint(0, 2))
        try:
            outcomes.add(type(read("".join(mutant), observe_start=draw.random() < 0.2)))
        except PomdpError as error:
            outcomes.add(type(error))
    assert outcomes == {Model, PomdpError}


@given(st.integers(0, 10**6))
def test_writing_and_reading_back_keeps_features_and_values(tmp_path_factory, seed):
    original = awkward_model(seed) if seed % 2 else random_model(seed, discount=0.9)
    original = original.replace(discount=original.discount or 0.25)
    path = tmp_path_factory.getbasetemp() / "written.pomdp"
    original.to_pomdp(path)
    back = Model.from_pomdp(path, observe_start=True)
    assert (back.n_features, back.n_actions) == (original.n_features, original.n_actions)
    for policy, value in brute_force.all_values(original).items():
        assert analysis.evaluate(back, policy) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("discount", [1.0, 0.5])
def test_the_file_lets_a_solver_see_the_first_observation(discount, tmp_path):
    """Naming the coin that one sees is worth 1, and a solver that starts blind gets a half."""
    right, wrong = [(1.0, 0, 1.0, True)], [(1.0, 0, 0.0, True)]
    coin = Model.from_table([[right, wrong], [wrong, right]], [0.5, 0.5], discount=discount)
    coin.to_pomdp(path := tmp_path / "coin.pomdp")
    assert analysis.evaluate(Model.from_pomdp(path), [0, 1, 0]) == pytest.approx(1)
    assert "A horizon needs one more step" in path.read_text()
    with pytest.raises(ValueError, match="discount of 0"):
        coin.replace(discount=0).to_pomdp(path)
    assert Model.from_pomdp(path).discount == discount
    coin.replace(discount=0, features=[0, 0]).to_pomdp(path)
    assert path.read_text().startswith("discount: 0.0\nvalues: reward\nstates: 3\n")


def test_names_are_written_where_the_format_allows_them(tmp_path):
    model("TMaze").to_pomdp(tmp_path / "t")
    model("Corridor").to_pomdp(tmp_path / "c")
    assert "observations: cue-up cue-down hall junction\n" in (tmp_path / "t").read_text()
    assert "observations: o_start " in (tmp_path / "c").read_text()  # "start" is a reserved word
