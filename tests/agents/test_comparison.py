"""Comparisons as tables, files and plots."""

import csv
import dataclasses
import io
import re
import tracemalloc

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_pdf import PdfPages

from committed_agents import CommittedQ, RegularQ, Run, compare, train
from committed_gym.wrappers import FirstObservationMemory
from helpers import make

NAMES = ["=1+1", "[bold]x", "$\\broken{$", "_a,b\n\x1b[2J", "<b>50%&"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def run_of(returns, **facts):
    returns = np.array(returns, dtype=float)
    seeds, steps = np.arange(len(returns)), 1 + np.arange(returns.shape[1])
    facts = {"agent": "agent", "env": "env", "task": "task", "exact": True} | facts
    return Run(total_steps=len(steps), steps=steps, seeds=seeds, returns=returns, **facts)


def levels(ax):
    lines = (line for line in ax.lines if line.get_label().startswith("best"))
    return {line.get_label(): line.get_ydata()[0] for line in lines}


def apart(ax, one, other):
    """The share of the y axis that lies between two values, which must both be on it."""
    ax.figure.draw_without_rendering()
    to_axes = ax.transData + ax.transAxes.inverted()
    heights = to_axes.transform([(1, one), (1, other)])[:, 1]
    assert ((heights > 0) & (heights < 1)).all()
    return np.ptp(heights)


def test_a_comparison_as_table_file_and_plot_keeps_names_as_text(tmp_path):
    run = train(RegularQ(), make("Corridor", length=2), 100, 50)
    result = compare(dict.fromkeys(NAMES, run))
    assert f"{run.optimal[:, -1].mean():.1%}" in str(result)
    assert "[bold]x" in str(result)
    assert "\x1b" not in str(result)
    assert "&lt;b&gt;50%&amp;" in result._repr_html_()
    latex = result.to_latex(tmp_path / "table.tex")
    assert latex == (tmp_path / "table.tex").read_text("utf-8")
    for escaped in r"{}[bold]x", r"\$\textbackslash{}broken\{\$", r"$<$b$>$50\%\&", r"\_a,b":
        assert escaped in latex
    result.to_csv(tmp_path / "table.csv")
    with open(tmp_path / "table.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(dict.fromkeys(row["name"] for row in rows)) == ["'=1+1", *NAMES[1:]]
    means = [float(row["mean"]) for row in rows[: len(run.steps)]]
    assert means == pytest.approx(run.returns.mean(axis=0))
    ax = result.plot()
    ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == len(ax.collections) == len(NAMES)
    assert ax.lines[0].get_ydata().tolist() == run.optimal.mean(axis=0).tolist()
    with pytest.raises(ValueError, match="unknown metric"):
        result.plot(ax, "median")


def test_nothing_is_cut_or_read_as_a_number():
    text = str(compare({"x" * 300: run_of([[1]]), "007": run_of([[1]])}))
    assert "x" * 300 in text
    assert "\n007 " in text


def test_seeds_that_agree_are_said_to():
    assert str(compare({"a": run_of([[2]] * 7)})).count("2 (all 7 equal)") == 2
    assert "2 (middle half equal)" in str(compare({"a": run_of([[2]] * 7 + [[0]])}))
    assert not re.search(r"nan|equal|\[", str(compare({"a": run_of([[2]])})))


def test_a_sampled_score_comes_with_its_standard_error():
    result = compare(
        {"a": run_of([[0, 1], [0, 2]], exact=False, errors=np.array([[1, 3], [1, 4]]))}
    )
    for text in str(result), result._repr_html_(), result.to_latex():
        assert "sampled, standard error 2.5" in text
    assert [row["standard_error"] for row in result.rows] == pytest.approx([0.5**0.5, 2.5])
    assert "standard error unknown" in str(compare({"old": run_of([[1]], exact=False, task=None)}))


def test_printing_many_checkpoints_needs_little_memory():
    runs = {"long": run_of(np.random.default_rng(0).random((10, 100_000)))}
    str(compare({"warm": run_of([[1], [2]])}))
    tracemalloc.start()
    text = str(compare(runs))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert f"{runs['long'].returns[:, -1].mean():.4g}" in text
    assert peak < 10**6


def test_runs_of_different_tasks_are_told_apart():
    near, far = (
        train(CommittedQ(), make("Corridor", length=3, discount=discount), 300, 3)
        for discount in (1.0, 0.9)
    )
    assert "task" not in str(compare({"a": near, "b": near}))
    result = compare({"a": near, "b": far, "c": near})
    assert "different tasks" in str(result)
    assert {row["name"]: row["task"] for row in result.rows} == {"a": 1, "b": 2, "c": 1}
    assert levels(result.plot(metric="mean")) == {
        "best deterministic reactive, for a and c": near.best,
        "best deterministic reactive, for b": far.best,
    }
    foreign = run_of([[1]], task="another")
    assert list(levels(compare({"a": near, "b": foreign}).plot())) == [
        "best deterministic reactive, for a"
    ]


def test_a_better_stochastic_policy_is_mentioned_and_drawn():
    result = compare({"a": train(CommittedQ(), make("ShortCorridor"), 100, 3)})
    assert "A stochastic policy beats every deterministic" in str(result)
    best = levels(result.plot(metric="mean"))["best known stochastic reactive"]
    assert best == pytest.approx(-6 - 4 * 2**0.5, abs=0.01)


def test_a_run_with_memory_shows_its_distance_from_the_ceiling():
    run = train(CommittedQ(), FirstObservationMemory(make("TMaze", length=3)), 10, 3)
    result = compare({"a": run})
    assert "3 (any memory)" in str(result)
    assert result.rows[-1]["below_ceiling"] == pytest.approx(3 - run.returns[:, -1].mean())
    ax = result.plot()
    assert (ax.get_ylabel(), levels(ax)) == ("mean return", {"best with any memory": 3})
    open_ended = dataclasses.replace(run, history=(2.5, 3.5))
    assert "2.5 to 3.5 (any memory)" in str(compare({"a": open_ended}))


@pytest.mark.parametrize("unit", [1, 2.0**-30])
@pytest.mark.parametrize("finals", [(0, -1), (-1,), (0, -1, -450)])
def test_the_y_axis_shows_the_differences_that_matter(finals, unit):
    runs = {
        str(final): run_of(unit * np.array([[-450, -90, final, final, final]] * 3), best=0.0)
        for final in finals
    }
    assert apart(compare(runs).plot(), 0, -unit) > 0.1
    assert apart(compare(runs).plot(zoom=False), 0, -450 * unit) > 0.8


def test_an_ordinary_learning_curve_stays_whole():
    runs = {"a": run_of([[20, 200, 480]] * 2), "b": run_of([[20, 100, 300]] * 2)}
    assert apart(compare(runs).plot(), 20, 480) > 0.8


def test_a_pdf_embeds_truetype_fonts():
    figure = compare({"a": run_of([[1, 2]])}).plot().figure
    figure.savefig(file := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in file.getvalue()
    assert b"/Type3" not in file.getvalue()
    assert pyplot.rcParams["pdf.fonttype"] == 3
    with PdfPages(file := io.BytesIO()) as pages:  # it keeps its owner's settings throughout
        pages.savefig(figure)
    assert b"/FontFile2" not in file.getvalue()
