"""A compiled `TabularAgent` gives what its Python gives, or else it runs as that Python."""

import itertools
import json
import math
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from committed_agents import TablePolicy, tabular, train
from committed_agents.tabular.compiler import comparison, diagnostics, distributions, library
from committed_gym.utils import checks
from committed_gym.wrappers import WritableMemory
from helpers import make, opaque
from my_q import MyQ

# It has no randomness, so under `opaque` the agent's plain Python meets the very same steps.
CORRIDOR = make("Corridor", length=4, horizon=7, discount=0.9)
CLASS = """
class Mine(MyQ):
    def tables(self, observations, actions):
        q, v = np.zeros((2, observations, actions))
        return dict(q=q, v=v, n=np.zeros((observations, actions), int), h=0, x=0.0) | dict({more})

    def update(self, tables, s, a, r, s2, now):
        super().update(tables, s, a, r, s2, now)
{body}

    def policy(self, tables):
        kept.append([np.array(getattr(tables, name)) for name in tables.__slots__])
        return TablePolicy(tables.q)
"""


@pytest.fixture(autouse=True)
def _nothing_said_yet(monkeypatch):
    monkeypatch.setattr(diagnostics, "_SAID", set())


def agent_with(body, more=""):
    """An agent whose `update` ends with `body`, from line 9 on, and the list of its tables."""
    body = textwrap.indent(textwrap.dedent(body).strip(), 8 * " ")
    scope = {"__name__": "rule", "np": np, "math": math, "MyQ": MyQ, "TablePolicy": TablePolicy}
    exec(
        compile(CLASS.format(body=body, more=more), "rule.py", "exec"),
        scope | {"kept": (kept := [])},
        found := {},
    )
    return found["Mine"](), kept


def both_ways(body, more="", steps=600):
    """Assert that all tables end the same, and say whether the agent was compiled."""
    agent, kept = agent_with(body, more)
    with np.errstate(all="ignore"):
        run, tables = train(agent, CORRIDOR, steps, [5], checkpoints=[steps]), kept[-1]
        train(agent, opaque(CORRIDOR), steps, [5], checkpoints=[steps])
    for found, expected in zip(tables, kept[-1], strict=True):
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)
        else:
            assert np.array_equal(found, expected)
    return run.episodes is None


USUAL = {
    "views": """
        tables.v += tables.q
        tables.v -= tables.v[:, :1]
    """,
    "axes": """
        tables.x += tables.q.max(axis=1)[s] - np.min(tables.q, -2)[a]
        tables.v += tables.q.max(axis=0, keepdims=True)
        tables.x += np.power(tables.n[s] + 2, a)[0] + ((tables.n[s] + 2.0) ** (a - 2))[0]
        tables.x += np.clip(r, -0.5, 0.25) + np.unravel_index(tables.q.argmin(), tables.q.shape)[0]
    """,
    "assigning": """
        tables.v = 0.9 * tables.v + tables.q
        tables.h += (r - tables.h) / now.step
    """,
    "random": """
        g, row = np.random, np.arange(4.0)
        tables.x += g.rand() + g.random() + g.uniform(1, 2) + g.randn() + g.normal(r, scale=2)
        tables.x += g.beta(1 + a, 0.5 + s) + g.gamma(0.5 + a, 2.0) + g.gumbel()
        tables.x += g.standard_normal()
        tables.x += g.permutation(4)[0] + g.random_sample(3)[2] + g.binomial(1 + a, g.rand())
        g.shuffle(row)
        tables.x += g.choice(row) + g.choice(range(4), p=row / 6) + g.randint(1) + g.randint(2, 7)
        tables.x += g.normal(tables.q[s], 0.5)[1]
    """,
}


@pytest.mark.parametrize("name", USUAL)
def test_the_usual_numpy_compiles(name, capsys):
    assert both_ways(USUAL[name]), capsys.readouterr().err


def test_every_random_function_is_tried_above():
    assert all(f".{name}(" in USUAL["random"] for name in distributions.FUNCTIONS)


def test_single_precision_is_rounded_as_numpy_rounds_it():
    body = "tables.w[s, a] += 0.1 * (r + 0.9 * tables.w[s2].max() - tables.w[s, a])"
    assert both_ways(body, "w=np.zeros((observations, actions), np.float32)")


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("tables.h = tables.h * 3 + a + 1; tables.x += tables.h % 7", "outgrows"),
        ("tables.x += (tables.q[s, 0] < 0) + (tables.q[s, 1] < 0)", "truth values"),
        ("tables.x += -(r < 0)", "truth value"),
        ("tables.x += np.argsort(tables.q.ravel())[3]", "mergesort"),
        ("tables.x += (tables.n.astype(np.int8) + 100)[0, 0]", "int64"),
        ("tables.x += pow(3, 60 + a) % 7", "Write **"),
        ("tables.x += round(2.675 * a, 2)", "np.round"),
        ("tables.x += [i for i in {9, s, 17}][0]", "set"),
        ("try: tables.x += 1 / a\nexcept ZeroDivisionError: tables.x = 0.0", "`if`"),
        ("old = tables.v; tables.v = old + tables.q; tables.x += old[s, a]", "two names"),
        ("tables.v = tables.q", "two names"),
        ("tables.x += np.random.poisson(2)", "now.random()"),
        ("tables.x += sum(q for q in tables.q[s])", "Write a loop"),
        ("tables.x += (np.ones((2, 2, 2)) @ tables.q[s])[0, 0]", "loops over arrays"),
        ("y = tables.q[s] if a else 0.5; tables.v[s] += y", "different kinds"),
    ],
)
def test_what_would_differ_runs_as_python_and_says_where_and_why(body, why, capsys):
    assert not both_ways(body, steps=100)
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("Mine runs uncompiled, and so slowly: rule.py, line ")
    assert "line 9: " in said or "\n" in body
    assert why in said
    assert "numba" not in said


def test_a_difference_that_no_check_knows_is_found_late_in_a_run(capsys, monkeypatch):
    monkeypatch.setattr(library, "builtin_sum", lambda items: 0)
    body = "if now.progress > 0.9: tables.x += sum([1, a])"
    assert not both_ways(body, steps=2000)
    assert "compiled code and Python differ in tables.x" in capsys.readouterr().err


@pytest.mark.parametrize("name", tabular.LEARNERS)
def test_a_built_in_agent_is_compared_with_its_python_and_passes(name, monkeypatch):
    found, compare = [], comparison._compare
    monkeypatch.setattr(comparison, "_compare", lambda batch: found.append(compare(batch)))
    agent = checks.function("agent", tabular.LEARNERS[name])()
    assert train(agent, "CheeseMaze-v0", 3001).episodes is None
    assert found == [None]


def test_a_greedy_table_is_read_for_all_seeds_at_once():
    class Ensemble(MyQ):
        axis = -3

        def tables(self, observations, actions):
            return {
                "q": np.zeros((observations, actions)),
                "v": np.zeros((3, observations, actions)),
            }

        def update(self, tables, s, a, r, s2, now):
            tables.v[now.step % 3, s, a] += r * now.random()

        def greedy_table(self, tables):
            return tables.v.sum(axis=self.axis)

    runs = [train(Ensemble(), env, 200, 3) for env in (CORRIDOR, opaque(CORRIDOR))]
    assert runs[0].q.any()
    assert np.array_equal(runs[0].q, runs[1].q[:, :2])
    Ensemble.axis = 0
    for seeds in 2, 3:
        with pytest.raises(ValueError, match="each seed's own table"):
            train(Ensemble(), CORRIDOR, 200, seeds, workers=1)


def test_tables_that_differ_from_call_to_call_are_made_for_each_seed():
    agent, _ = agent_with("pass", "q=q + next(self.calls)")
    type(agent).calls = iter(range(0, 10**6, 1000))
    assert len(set(train(agent, CORRIDOR, 1, 4).q[:, 1, 1])) == 4


@pytest.fixture
def uncompared(monkeypatch):
    """As if no comparison had fallen on the steps that matter."""
    monkeypatch.setattr(comparison, "_difference", lambda *_: None)


@pytest.mark.usefixtures("uncompared")
@pytest.mark.parametrize(
    "body",
    [
        "tables.x += (now.step + 2**62) * (4 if now.step % 100 == 0 else 1) % 7 + np.random.rand()",
        "tables.h = tables.h * 3 + 1 if now.step > 500 else 0; tables.n[s, a] += tables.h % 7",
        "tables.x += max(math.nan if now.step == 400 else 0.0, 1.0) == 1",
        """
        big = 2**62 if now.step % 100 == 0 else a
        tables.x += sum([big, big, a]) % 7 + sum((big, 1), start=big) % 7 + sum(tables.q[s])
        tables.x += sum(tables.q[s] > 0) + sum(range(3)) + 2 ** (1 if big == a else -1)
        lowest = -(2**62) - (2**62 if now.step % 100 < 4 else 0)
        if now.step % 100 == 1: tables.x += abs(lowest) % 7
        if now.step % 100 == 2: tables.x += (-lowest) % 7
        if now.step % 100 == 3: tables.x += (lowest // (a - a - 1)) % 7
        """,
    ],
    ids=["for a step", "for good", "nan", "sums and opposites"],
)
def test_python_takes_over_where_compiled_code_bails_out(body):
    assert both_ways(body)


@pytest.mark.usefixtures("uncompared")
def test_a_late_error_raises_what_python_raises(capsys):
    errors = {
        "math.sqrt(-1.0 - a)": ValueError,
        "math.log(0.0 * a)": ValueError,
        "math.exp(1000.0 + a)": OverflowError,
        "1.0 / (a - a)": ZeroDivisionError,
        "divmod(1, a - a)[0]": ZeroDivisionError,
        "(1e200 + a) ** 2": OverflowError,
        "int(math.nan * a)": ValueError,
        "(tables.far ** (a - 2))[1]": ValueError,
        "(2 ** (tables.far - 1))[0]": ValueError,
        "np.power(2, a - 2)": ValueError,
        "np.power(tables.far + 1, tables.far - 1)[0]": ValueError,
        "tables.q[s, a + 2]": IndexError,
        "tables.q[s][tables.far][0]": IndexError,
    }
    lines = [
        f"if now.step == 400 and now.horizon == {i}: tables.x += {m}"
        for i, m in enumerate(errors, 1)
    ]
    agent, kept = agent_with("\n".join(lines), "far=np.array([0, 2])")
    for horizon, error in enumerate(errors.values(), 1):
        kept.clear()  # the class reads it, so another content would be compiled anew
        with pytest.raises(error, match=f"rule.py, line {8 + horizon}") as caught:
            train(agent, make("Corridor", horizon=horizon), 500, [7])
        assert caught.value.__notes__ == ["It happened in seed 7, at step 400."]
    assert "uncompiled" not in capsys.readouterr().err


def test_numpys_numbers_divide_by_zero_without_an_error():
    body = "tables.x = tables.v[s, a]; tables.v[s2, 0] = 1 / tables.x if now.step == 400 else 0"
    both_ways(body + "; tables.h += int(tables.v[s2, 0] == np.inf)")


@pytest.mark.parametrize("env", ["Tiger-v0", WritableMemory(make("TMaze", length=2), 2)])
def test_a_line_that_changes_nothing_but_cannot_be_compiled_changes_no_number(env):
    runs = [train(agent_with(body)[0], env, 1500, 3) for body in ("pass", "np.ma.argmax(tables.v)")]
    assert runs[0].episodes is None
    assert len(runs[1].episodes[0]) > 1
    assert np.array_equal(runs[0].q, runs[1].q)
    assert np.array_equal(runs[0].returns, runs[1].returns)
    assert runs[0].agent == runs[1].agent


def test_a_table_that_is_a_view_of_another_is_refused():
    with pytest.raises(TypeError, match="'q' and 'w' share their memory"):
        train(agent_with("pass", "w=q[:, 0]")[0], CORRIDOR, 10)


def test_a_property_that_reads_a_file_is_never_served_from_the_cache(tmp_path):
    path = str(tmp_path / "alpha.json")

    class Config:
        @property
        def alpha(self):
            return json.loads(Path(path).read_text())

    class Mine(MyQ):
        config = Config()

        def update(self, tables, observation, action, reward, next_observation, now):
            tables.q[0, 0] = self.config.alpha

    for alpha in 0.1, 0.9:
        Path(path).write_text(json.dumps(alpha))
        run = train(Mine(), CORRIDOR, 1)
        assert (run.q[0, 0, 0], run.episodes) == (alpha, None)


def filled(*forms, **parts):
    """Any of these pieces of code, with each of its gaps filled."""
    return st.builds(str.format, st.sampled_from(forms), **parts)


WHOLE = st.recursive(
    st.sampled_from(["a", "s2", "now.step", "tables.h", "tables.n[s, a]", "3", "-2", "2**61"]),
    lambda inner: filled(
        *("({x} + {y})", "({x} - {y})", "({x} * {y})", "({x} // ({y} | 1))", "({x} % 7)"),
        *("({x} >> 2)", "abs({x})", "max({x}, {y})", "int({x} < {y})", "({x} ** 2)"),
        x=inner,
        y=inner,
    ),
    max_leaves=3,
)
ROW = st.sampled_from(["tables.q[s]", "tables.v[s2]", "tables.v[s][::-1]", "tables.v.min(axis=0)"])
REAL = st.recursive(
    st.sampled_from(["r", "tables.x", "tables.q[s, a]", "now.random()", "np.random.randn()"])
    | filled("{x}.max()", "{x}.sum()", "{x}[a]", x=ROW)
    | filled("({x} % 11 / 4)", x=WHOLE),
    lambda inner: filled(
        *("({x} + {y})", "({x} * {y})", "({x} / (1 + abs({y})))", "min({x}, {y})", "({x} ** 3)"),
        *("({x} if now.first else {y})", "math.sqrt(abs({x}))", "({x} * ({y} > 0))", "({x} % 0.3)"),
        x=inner,
        y=inner,
    ),
    max_leaves=3,
)
STATEMENT = filled(
    *("tables.x = np.clip({real}, -2, 2)", "tables.v[s, a] = np.clip({real}, -2, 2)"),
    *("tables.h = {whole} % 1000003", "tables.n[s, a] = {whole} % 1000", "tables.v += {row}"),
    *("tables.v -= {row}; tables.v /= 2", "tables.v = 0.5 * (tables.v + {row})"),
    real=REAL,
    whole=WHOLE,
    row=ROW,
)
WHEN = st.sampled_from(["", "", "if now.step % 97 == 0: ", "if now.terminated: "])


@settings(
    max_examples=5,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(st.tuples(WHEN, STATEMENT), min_size=5, max_size=6))
def test_generated_rules_give_the_same_tables_both_ways(lines):
    both_ways("\n".join(itertools.starmap(str.__add__, lines)))
