"""Every example in the manual runs, and what the manual names exists."""

import doctest
import importlib.util
import re
import shlex
from pathlib import Path

import pytest

import committed_agents
import committed_gym
from committed_agents.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(python|sh|toml|text)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if any(kind == "python" for kind, _ in blocks(p))],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A page is one script. A block that starts with `# name.ext` is a file of that name."""
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, code in blocks(page):
        library = re.search(r"^from (tianshou|torchrl)", code, re.M)
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
        elif kind == "python" and (not library or importlib.util.find_spec(library[1])):
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^committed-gym (.*)", code, re.M) if kind == "sh" else []:
            assert main(shlex.split(line)) == 0, line


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"(?:\]\(|src=\")(?!http)([^)#\"]+)#?([^)\"]*)", page.read_text("utf-8")
    ):
        assert (page.parent / path).exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_reference_has_every_public_name():
    modules = committed_gym, committed_gym.analysis, committed_gym.wrappers, committed_agents
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    assert {name for module in modules for name in module.__all__ if getattr(module, name)} <= words


def test_the_tests_that_the_manual_cites_exist():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/*/test_*.py"))
    cited = re.findall(r"`(test_\w+)`", (ROOT / "docs/papers.md").read_text("utf-8"))
    assert cited
    assert [name for name in cited if f"def {name}(" not in source] == []


def test_docstring_examples():
    assert tuple(doctest.testmod(committed_gym.model)) == (0, 2)
