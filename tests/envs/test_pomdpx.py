"""POMDPX files, against tables that are multiplied out one case at a time."""

import itertools
import math
import pickle
import random
import re

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from committed_gym import Model, analysis, model_of
from committed_gym.formats.pomdp import PomdpError

# A courier is put at one of two doors, and knows which. The parcel belongs at one, and pays there.
COURIER = """\
<?xml version="1.0" encoding="UTF-8"?>
<pomdpx version="1.0">
<Discount>0.5</Discount>
<Variable>
  <StateVar vnamePrev="at" vnameCurr="at2" fullyObs="true"><ValueEnum>a b off</ValueEnum></StateVar>
  <StateVar vnamePrev="for" vnameCurr="for2"><NumValues>2</NumValues></StateVar>
  <ObsVar vname="label"><ValueEnum>A B</ValueEnum></ObsVar>
  <ActionVar vname="do"><ValueEnum>drop cross</ValueEnum></ActionVar>
  <RewardVar vname="pay"/>
</Variable>
<InitialStateBelief>
  <CondProb><Var>for</Var><Parent>at</Parent><Parameter>
    <Entry><Instance>* -</Instance><ProbTable>0.9 0.1</ProbTable></Entry>
  </Parameter></CondProb>
  <CondProb><Var>at</Var><Parent>null</Parent><Parameter type="TBL">
    <Entry><Instance>-</Instance><ProbTable>0.5 0.5 0</ProbTable></Entry>
  </Parameter></CondProb>
</InitialStateBelief>
<StateTransitionFunction>
  <CondProb><Var>at2</Var><Parent>do at</Parent><Parameter>
    <Entry><Instance>* * off</Instance><ProbTable>1</ProbTable></Entry>
    <Entry><Instance>cross - -</Instance><ProbTable>0 1 0  1 0 0  0 0 1</ProbTable></Entry>
  </Parameter></CondProb>
  <CondProb><Var>for2</Var><Parent>for</Parent><Parameter>
    <Entry><Instance>- -</Instance><ProbTable>identity</ProbTable></Entry>
  </Parameter></CondProb>
</StateTransitionFunction>
<ObsFunction>
  <CondProb><Var>label</Var><Parent>for2</Parent><Parameter>
    <Entry><Instance>* -</Instance><ProbTable>uniform</ProbTable></Entry>
  </Parameter></CondProb>
</ObsFunction>
<RewardFunction>
  <Func><Var>pay</Var><Parent>do at for</Parent><Parameter>
    <Entry><Instance>drop - -</Instance><ValueTable>8 0  0 8  0 0</ValueTable></Entry>
  </Parameter></Func>
</RewardFunction>
</pomdpx>
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "problem.pomdpx").write_bytes(text.encode(encoding))
        return Model.from_pomdpx(tmp_path / "problem.pomdpx", **options)

    return read


def element(tag, *parts, **attributes):
    listed = "".join(f' {name}="{value}"' for name, value in attributes.items())
    return f"<{tag}{listed}>{' '.join(map(str, parts))}</{tag}>\n"


def table(children, parents, entries, tag="CondProb"):
    numbers = "ProbTable" if tag == "CondProb" else "ValueTable"
    rows = (element("Entry", element("Instance", *i), element(numbers, *n)) for i, n in entries)
    listed = element("Var", *children), element("Parent", *parents or ["null"])
    return element(tag, *listed, element("Parameter", *rows))


def test_fully_observed_variables_are_seen_from_the_start(read):
    model = read(COURIER)
    assert model.states[:3] == (("a", "s0"), ("a", "s1"), ("b", "s0"))
    assert model.feature_names[:2] + model.feature_names[-2:] == (
        *("a A", "a B", "a (start)", "b (start)"),
    )
    # At door a it drops the parcel at once, and at door b it crosses first.
    assert analysis.optimal_reactive(model).value == pytest.approx((7.2 + 3.6) / 2)
    blind = read(COURIER.replace(' fullyObs="true"', ""))
    assert blind.feature_names == ("A", "B", "(start)")
    assert analysis.optimal_reactive(blind).value == pytest.approx((7.2 + 0.8) / 2)
    assert pickle.loads(pickle.dumps(model)).states == model.states


def test_the_first_observation_can_be_drawn(read):
    sharp = COURIER.replace("* -</Instance><ProbTable>uniform", "- -</Instance><ProbTable>identity")
    model = read(sharp, observe_start=True)
    assert analysis.optimal_reactive(model).value == pytest.approx((8 + 4) / 2)
    with pytest.raises(PomdpError, match="line 28: observations depend on the action"):
        read(sharp.replace("<Parent>for2", "<Parent>do"), observe_start=True)


def test_a_fully_observed_problem_needs_no_start_and_no_sensor(read):
    lines = COURIER.replace('"for2"', '"for2" fullyObs="1"').splitlines()
    model = read("\n".join(lines[:6] + lines[7:10] + lines[18:27] + lines[32:]))
    assert model.feature_names == model.state_names
    assert analysis.optimal_reactive(model).value == pytest.approx((8 + 4) * 2 / 6)


def test_both_formats_give_one_model_wherever_a_path_is_taken(tmp_path, read):
    from committed_agents import CommittedQ, train

    (tmp_path / "flat.pomdp").write_text(
        "discount: 0.5 states: 6 actions: 2 observations: 2 start: .45 .05 .45 .05 0 0\n"
        "T: 0 0 0 0 0 1 0  0 0 0 0 0 1  0 0 0 0 1 0  0 0 0 0 0 1  0 0 0 0 1 0  0 0 0 0 0 1\n"
        "T: 1 0 0 1 0 0 0  0 0 0 1 0 0  1 0 0 0 0 0  0 1 0 0 0 0  0 0 0 0 1 0  0 0 0 0 0 1\n"
        "O: * uniform R: 0 : 0 : * : * 8 R: 0 : 3 : * : * 8"
    )
    wanted = Model.from_pomdp(tmp_path / "flat.pomdp").fingerprint
    assert read(COURIER.replace('"true"', '"false"')).fingerprint == wanted
    path = (tmp_path / "problem.pomdpx").rename(tmp_path / "problem.xml")
    assert Model.from_pomdp(path).fingerprint == wanted
    assert model_of(gym.make("committed_gym/PomdpFile-v0", path=path)).fingerprint == wanted
    runs = [train(CommittedQ(), str(env), steps=50) for env in (path, tmp_path / "flat.pomdp")]
    assert np.array_equal(runs[0].returns, runs[1].returns)


class Network:
    """Random tables, as text and as arrays."""

    def __init__(self, seed):
        self.rng, self.sizes, self.letters = np.random.default_rng(seed), {}, {}

    def declare(self, prefix, letter, low, high):
        names = [f"{prefix}{i}" for i in range(self.rng.integers(low, high + 1))]
        for name in names:
            for same in (name, f"{name}+"):
                self.sizes[same] = self.sizes.get(name) or int(self.rng.integers(1, 4))
                self.letters[same] = letter
        return names

    def some(self, names):
        return [str(name) for name in self.rng.permutation(names) if self.rng.random() < 0.6]

    def table(self, children, parents, reward=None):
        names = parents + children
        array, entries = np.zeros([self.sizes[name] for name in names]), []
        for count in range(self.rng.integers(1, 5)):
            forms = [self.rng.choice(["*", "-", "one"][: 2 + bool(count)]) for _ in parents]
            forms += ["-"] * len(children)
            axes = list(zip(forms, array.shape, strict=True))
            index = [self.rng.integers(n) if form == "one" else form for form, n in axes]
            shape = [n if form == "-" else 1 for form, n in axes]
            numbers = self.rng.integers(-2, 3, shape).astype(float)
            if children:
                rows = numbers.reshape(*shape[: len(parents)], -1).clip(0)
                rows[..., -1] += rows.sum(axis=-1) == 0
                numbers = (rows / rows.sum(axis=-1, keepdims=True)).reshape(shape)
            array[tuple(slice(None) if i in ("*", "-") else slice(i, i + 1) for i in index)] = (
                numbers
            )
            words = [
                i if i in ("*", "-") else f"{self.letters[name]}{i}"
                for i, name in zip(index, names, strict=True)
            ]
            entries.append((words, numbers.ravel().tolist()))
        text = table(reward or children, parents, entries, "Func" if reward else "CondProb")
        return text, lambda case: array[tuple(case[name] for name in names)]

    def section(self, tag, names, parents):
        left, tables, done = [str(name) for name in self.rng.permutation(names)], [], []
        while left:
            children, left = left[: (count := self.rng.integers(1, 3))], left[count:]
            tables.append(self.table(children, self.some(parents + done)))
            done += children
        text = element(tag, *(text for text, _ in tables[::-1]))
        return text, lambda case: math.prod(value(case) for _, value in tables)

    def cases(self, names):
        values = itertools.product(*(range(self.sizes[name]) for name in names))
        return [dict(zip(names, one, strict=True)) for one in values]

    def name(self, case, names):
        return [f"{self.letters[name]}{case[name]}" for name in names]


@given(st.integers(0, 10**6))
def test_random_networks_are_multiplied_out(tmp_path_factory, seed):
    net = Network(seed)
    states, actions = net.declare("x", "s", 1, 3), net.declare("u", "a", 1, 2)
    readings, later = net.declare("z", "o", 0, 2), [f"{name}+" for name in states]
    seen = sorted(net.some(states))
    values = {name: element("NumValues", size) for name, size in net.sizes.items()}
    variables = [
        *(
            element("StateVar", values[x], vnamePrev=x, vnameCurr=f"{x}+", fullyObs=int(x in seen))
            for x in states
        ),
        *(element("ActionVar", values[u], vname=u) for u in actions),
        *(element("ObsVar", values[z], vname=z) for z in readings),
        *(element("RewardVar", vname=r) for r in "rq"),
    ]
    texts, (start, move, sense) = zip(
        net.section("InitialStateBelief", states, []),
        net.section("StateTransitionFunction", later, states + actions),
        net.section("ObsFunction", readings, later + actions),
        strict=True,
    )
    pay = [net.table([], net.some(states + actions + later + readings), [r]) for r in "rq"]
    pay.append((table("r", [], [([], [0.5])], "Func"), lambda case: 0.5))  # so that none is an end
    parts = [element("Discount", 0.9), element("Variable", *variables), *texts]
    parts.append(element("RewardFunction", *(text for text, _ in pay)))
    path = tmp_path_factory.getbasetemp() / "random.pomdpx"
    path.write_text(element("pomdpx", *(parts[i] for i in net.rng.permutation(len(parts)))))
    model = Model.from_pomdpx(path)

    arrays, feature = model.to_arrays(), model.feature_names.index
    assert model.states == tuple(tuple(net.name(s, states)) for s in net.cases(states))
    assert np.allclose(arrays.start, [start(s) for s in net.cases(states)])
    for hidden in np.flatnonzero(model.start):
        state = net.cases(states)[model.underlying.state_of[hidden]]
        first = " ".join(net.name(state, seen) + ["(start)"] * bool(readings or not seen))
        assert model.features[hidden] == feature(first)
    wanted = np.zeros((*arrays.rewards.shape, len(model.states), model.n_features))
    rewards, shown = np.zeros_like(arrays.rewards), [f"{x}+" for x in seen] + readings
    kinds = (enumerate(net.cases(names)) for names in (states, actions, later, readings))
    for (s, state), (a, action), (t, after), (_, reading) in itertools.product(*kinds):
        if probability := move(case := state | action | after | reading) * sense(case):
            wanted[s, a, t, feature(" ".join(net.name(case, shown)) or "(start)")] += probability
            rewards[s, a] += probability * sum(value(case) for _, value in pay)
    joint, own, got = model.underlying.joint, model.underlying.state_of, np.zeros_like(wanted)
    where = joint.state, joint.action, own[joint.next_state], model.features[joint.next_state]
    np.add.at(got, where, joint.probability)
    assert np.allclose(got, wanted)
    assert np.allclose(arrays.rewards, rewards)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (COURIER.replace("\n", "\r\n").replace("  ", "\t"), "utf-8-sig"),
        ("\n\n" + COURIER.replace("0.9 0.1", "9e-1 <!-- mostly --> .1"), "utf-8"),
        (COURIER.replace("UTF-8", "UTF-16"), "utf-16"),
        (COURIER.replace("UTF-8", "ISO-8859-1").replace("drop", "dépose"), "latin-1"),
        (COURIER.replace("true", "True").replace("uniform", "\nUniform\n"), "utf-8"),
        (COURIER.replace("ValueTable", "ProbTable"), "utf-8"),
    ],
    ids=range(6),
)
def test_files_as_people_save_them(text, encoding, read):
    assert read(text, encoding).fingerprint == read(COURIER).fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (COURIER, "", "1: this is not well-formed XML"),
        ("</Discount>", "</discount>", "3: this is not well-formed XML: mismatched tag"),
        ("UTF-8", "Klingon", "1: the encoding cannot be read"),
        ("UTF-8", "Shift_JIS", "1: the encoding cannot be read"),
        ("<pomdpx ", '<!DOCTYPE x [<!ENTITY a "b">]><pomdpx ', "2: entities are refused"),
        ("<pomdpx ", '<!DOCTYPE x [<!ENTITY a SYSTEM "b">]><pomdpx ', "2: entities are refused"),
        ('<pomdpx version="1.0">', '<!DOCTYPE x SYSTEM "b"><pomdpx>&a;', "2: entities are"),
        ("pomdpx", "html", "2: the outermost element must be <pomdpx>"),
        (">0.5</D", ">1.5</D", "3: the discount must be from 0 to 1, got 1.5"),
        (">0.5</D", ">0,5</D", "3: .*decimal point"),
        ("fullyObs", "fullyobs", "5: .*Did you mean 'fullyObs'"),
        ('"true"', '"yes"', "5: fullyObs must be"),
        ("a b off", "a b a", "5: 'a' is declared twice"),
        ('"for2"', '"at2"', "6: 'at2' is declared twice"),
        (">2</Num", ">two</Num", "6: <NumValues> must give one value or more, got 'two'"),
        (">2</Num", ">999999999</Num", "4: the limit is 1,000,000 states, got 2,999,999,997"),
        ("ObsFunction", "ObservationFunction", "28: .*Did you mean 'ObsFunction'"),
        ('"TBL"', '"DD"', "15: a decision diagram"),
        ("<Parent>null", "<Parent>nul", "15: unknown variable 'nul'"),
        ("<Parent>for2", "<Parent>for", "29: .*but 'for' is declared as vnamePrev"),
        ("<Parent>for<", "<Parent>for2<", "24: 'for2' stands twice"),
        ("0.9 0.1", "0.9 0.2", r"13: P\(for \| at=a\) sums to 1.1, not 1"),
        ("0.9 0.1", "nan 0.1", "13: a probability must be from 0 to 1, got nan"),
        ("0.9 0.1", "0.9", "13: <ProbTable> needs 2 numbers, got 1"),
        ("* * off", "* a off", r"20: P\(at2 \| do=drop, at=b\) is never given"),
        ("* * off", "* * of", "21: 'of' is not among the values of at2. Did you mean 'off'"),
        ("* * off", "* off", "21: <Instance> needs a value for each of: do at at2"),
        (">- -<", ">* -<", "25: 'identity' needs two '-'"),
        ("8 0  0 8  0 0", "uniform", "35: a reward must be a number"),
        ("<RewardVar", '<ObsVar vname="z"><NumValues>2</NumValues></ObsVar><RewardVar', "28: z "),
        (
            '<Parent>null</Parent><Parameter type="TBL">\n    <Entry><Instance>-',
            "<Parent>for</Parent><Parameter><Entry><Instance>* -",
            "1.: (at and for|for and at) depend on each other",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_file_gets_its_line_and_cause(old, new, message, read):
    assert old in COURIER
    with pytest.raises(PomdpError, match=f"problem.pomdpx, line {message}"):
        read(COURIER.replace(old, new))


def test_a_small_file_that_multiplies_out_past_the_limit_is_refused(read):
    coins = [f"c{i}" for i in range(14)]
    two = element("NumValues", 2)
    variables = [
        element("StateVar", two, vnamePrev=c, vnameCurr=f"{c}+", fullyObs=1) for c in coins
    ]
    variables += [element("ActionVar", two, vname="a"), element("RewardVar", vname="r")]
    tosses = (table([f"{c}+"], [], [("-", ["uniform"])]) for c in coins)
    parts = element("Variable", *variables), element("StateTransitionFunction", *tosses)
    with pytest.raises(PomdpError, match=f"has {2**29:,} entries or more, past the limit"):
        read(element("pomdpx", element("Discount", 0.9), *parts, element("RewardFunction")))


def test_fuzzed_files_raise_only_the_readers_own_error(read):
    draw, parts, outcomes = random.Random(0), re.findall(r"<[^>]*>|[^<\s]+|\s+", COURIER), set()
    words = [i for i, part in enumerate(parts) if part.strip() and part[0] != "<"]
    others = [parts[i] for i in words] + ["", "²", "0", "1e999", "-1", "at2", "label", "pay"]
    for _ in range(400):
        mutant = parts.copy()
        for i in draw.sample(words, draw.randint(1, 2)):
            mutant[i] = draw.choice(others)
        lines = "".join(mutant).splitlines()
        first = draw.randrange(2, len(lines))
        del lines[first : first + draw.choice([0, 0, 1, 3, 5])]
        try:
            outcomes.add(type(read("\n".join(lines), observe_start=draw.random() < 0.2)))
        except PomdpError as error:
            outcomes.add(type(error))
    assert outcomes == {Model, PomdpError}


def test_sweeps_and_commands_take_the_file(tmp_path, read):
    from committed_agents.studies.env_recipe import make_env

    wanted = read(COURIER, observe_start=True).fingerprint
    env = make_env("problem.pomdpx", {"observe_start": True}, tmp_path)
    assert model_of(env).fingerprint == wanted
