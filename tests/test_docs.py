"""Every example in the manual and in the docstrings runs, and what the manual names exists."""

import doctest
import importlib
import importlib.util
import pkgutil
import re
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest

import committed_agents
import committed_gym
from committed_agents.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
#: Libraries that only `make recipes` installs.
RECIPES = ("tianshou", "torchrl")
WITH_EXAMPLES = [
    module.name
    for package in (committed_gym, committed_agents)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    if ">>>" in Path(importlib.util.find_spec(module.name).origin).read_text("utf-8")
]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page):
    return re.findall(r"^```(python|sh|toml|text)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def library_of(code):
    found = re.search(rf"^from ({'|'.join(RECIPES)})", code, re.M)
    return found and found[1]


def _classes(names):
    """A stored policy looks for these in the script."""
    return {name: value for name, value in names.items() if isinstance(value, type)}


def run(examples, name):
    """The blocks are one script. One that starts with `# name.ext` is a file of that name."""
    names = {"__name__": "__main__"}
    for kind, code in examples:
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        elif kind == "python":
            with mock.patch.dict(vars(sys.modules["__main__"]), _classes(names)):
                exec(compile(code, name, "exec"), names)
        for line in re.findall(r"^committed-gym (.*)", code, re.M) if kind == "sh" else []:
            assert main(shlex.split(line)) == 0, line


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])


@pytest.mark.parametrize(
    "page", [p for p in PAGES if {"python", "sh"} & dict(blocks(p)).keys()], ids=name_of
)
def test_examples_run(page):
    run([(kind, code) for kind, code in blocks(page) if not library_of(code)], page.name)


@pytest.mark.parametrize("library", RECIPES)
def test_recipes_run(library):
    pytest.importorskip(library, reason=f"`make recipes` installs {library}")
    setup, *others = blocks(ROOT / "docs/libraries.md")
    own = [block for block in others if library_of(block[1]) == library]
    assert own
    run([setup, *own], "libraries.md")


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"(?:\]\(|src=\")(?!http)([^)#\"]*)#?([^)\"]*)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_the_reference_has_every_public_name():
    parts = "analysis", "drawing", "suite", "wrappers"
    modules = [committed_gym, committed_agents]
    modules += [importlib.import_module(f"committed_gym.{part}") for part in parts]
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    names = {name for module in modules for name in module.__all__ if getattr(module, name)}
    assert names - words == set()


def test_the_tests_that_the_manual_cites_exist():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/*/test_*.py"))
    cited = re.findall(r"`(test_\w+)`", (ROOT / "docs/papers.md").read_text("utf-8"))
    assert cited
    assert [name for name in cited if f"def {name}(" not in source] == []
