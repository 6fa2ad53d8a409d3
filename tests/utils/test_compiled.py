"""The compile cache serves only what was compiled from today's code."""

import collections
import ctypes
import gc
import importlib
import os
import signal
import subprocess
import sys

import numba
import pytest
from numba.core import caching

from committed_gym import analysis
from committed_gym.utils import compile_cache, compile_notice, compiled
from helpers import model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def cell(text, **names):
    """Run text as a notebook does: with no file, and with fresh compiled functions."""
    scope = {"__name__": "__main__", "compiled": compiled, **names}
    exec(text, scope)
    return scope


def called(function, *arguments):
    """The result, and whether it took a compilation."""
    return function(*arguments), bool(function.stats.cache_misses)


CELL = """
@compiled.helper
def scaled(x):
    return x * SCALE
@compiled.jit
def f(x):
    return scaled(x) + 1
"""


def test_an_edit_recompiles_what_reaches_it_and_nothing_else(cache):
    assert called(cell(CELL, SCALE=2)["f"], 5) == (11, True)
    assert called(cell("\n\nOTHER = 1" + CELL, SCALE=2)["f"], 5) == (11, False)
    assert called(cell(CELL, SCALE=3)["f"], 5) == (16, True)
    assert called(cell(CELL.replace("x * SCALE", "x - SCALE"), SCALE=2)["f"], 5) == (4, True)
    assert called(cell(CELL, SCALE=2)["f"], 5) == (11, False)


def test_is_cached_knows_of_the_disk(cache):
    f = cell(CELL, SCALE=2)["f"]
    assert not compiled.is_cached(f)
    f(1)
    assert compiled.is_cached(cell(CELL, SCALE=2)["f"])
    assert not compiled.is_cached(cell(CELL, SCALE=3)["f"])


def test_a_constant_in_another_file_counts(cache, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for value in (2, 3):
        (tmp_path / "far_away.py").write_text(f"SCALE = {value}")
        monkeypatch.delitem(sys.modules, "far_away", raising=False)
        importlib.invalidate_caches()
        assert cell("import far_away\nf = compiled.jit(lambda: far_away.SCALE)")["f"]() == value


def test_our_own_constants_count(cache, monkeypatch):
    from committed_gym.utils import checks

    text = "f = compiled.jit(lambda: checks.SUM_TOLERANCE)"
    assert cell(text, checks=checks)["f"]() == checks.SUM_TOLERANCE
    monkeypatch.setattr(checks, "SUM_TOLERANCE", 0.5)
    assert cell(text, checks=checks)["f"]() == 0.5


def test_closures_over_compiled_functions_are_cached_apart(cache):
    text = """
def make(k):
    inner = numba.njit(lambda x: x + k)
    return compiled.jit(lambda x: inner(x))
"""
    make = cell(text, numba=numba)["make"]
    assert [called(make(k), 1) for k in (1, 2, 1)] == [(2, True), (3, True), (2, False)]


def test_code_that_mixes_old_and_new_values_is_not_stored(cache):
    scope = cell(CELL, SCALE=2)
    scope["f"](5)
    scope["SCALE"] = 3  # numba keeps the 2 in `scaled`, for the rest of this process
    exec("g = compiled.jit(lambda x: scaled(x))", scope)
    scope["g"](5)
    assert cell(CELL + "g = compiled.jit(lambda x: scaled(x))", SCALE=3)["g"](5) == 15


def test_the_order_of_a_named_tuples_fields_counts(cache):
    for fields, expected in (("a b", 1), ("b a", 2)):
        pair = collections.namedtuple("Pair", fields)
        assert cell("f = compiled.jit(lambda pair: pair.a)")["f"](pair(1, 2)) == expected


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
@pytest.mark.parametrize("harm", ["empty", "cut", "swap"])
def test_a_broken_cache_is_rebuilt(cache, ending, harm):
    text = "f = compiled.jit(lambda x: x + x)"
    f = cell(text)["f"]
    f(1), f(0.25)
    files = sorted(cache.rglob(f"*.{ending}"))
    one, other = (file.read_bytes() for file in files)
    harmed = {"empty": (b"", b""), "cut": (one[:60], other[:60]), "swap": (other, one)}[harm]
    for file, content in zip(files, harmed, strict=True):
        file.write_bytes(content)
    for compiles in (True, False):
        assert called(cell(text)["f"], 1) == (2, compiles)
        assert called(cell(text)["f"], 0.25) == (0.5, compiles)


def test_a_cache_that_cannot_be_written_is_done_without(cache, monkeypatch):
    text = "f = compiled.jit(lambda x: x + 1)"
    cell(text)["f"](1)
    for file in list(cache.rglob("*.nb?")):
        file.unlink()
        file.mkdir()
    assert cell(text)["f"](1) == 2
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert cell(text)["f"](1) == 2


def test_all_that_we_compile_can_be_cached():
    """numba cannot store code that holds an address, and every process would compile it again."""
    long = model("Corridor", length=30_000)
    assert analysis.evaluate(long, [1, 1]) == 0
    ours = [
        function
        for function in gc.get_objects()
        if type(function) is compiled._Cached and function.__module__.startswith("committed_")
    ]
    results = {f.__name__: result for f in ours for result in f.overloads.values()}
    assert results
    assert [name for name, result in results.items() if result.library.has_dynamic_globals] == []


def test_ctrl_c_waits_until_cached_code_is_loaded(cache, monkeypatch):
    text, load = "f = compiled.jit(lambda: 7)", compile_cache.CacheEntry.load
    cell(text)["f"]()

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return load(*arguments)

    monkeypatch.setattr(compile_cache.CacheEntry, "load", interrupted)
    f, before = cell(text)["f"], signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        f()
    signal.signal(signal.SIGINT, before)
    assert called(f) == (7, False)


def test_old_versions_make_room(cache, monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_VERSIONS", 2)
    for value in range(3):
        cell(f"f = compiled.jit(lambda: {value})")["f"]()
    assert len(list(cache.rglob("*.nbc"))) == 2


def test_only_the_function_that_python_calls_gets_machine_code(cache):
    scope = cell(CELL.replace("helper", "lean"), SCALE=7)
    thresholds = gc.get_threshold()
    assert scope["f"](5) == 36
    assert gc.get_threshold() == thresholds
    (library,) = (result.library for result in scope["f"].overloads.values())
    assert library._compiled
    assert [part._compiled for part in library._linking_libraries if "scaled" in part.name] == [
        False
    ]


def test_a_callee_without_machine_code_finds_its_python_objects_in_any_caller(cache, capsys):
    text = """
@compiled.helper
def say(x):
    print("got", x)
ours, theirs = compiled.jit(lambda: say(1 + len(()))), numba.njit(lambda: say(2 + len(())))
"""
    for _ in "compiled", "loaded":
        scope = cell(text, numba=numba)
        scope["ours"](), scope["theirs"]()
        assert capsys.readouterr().out == "got 1\ngot 2\n"


def test_a_users_functions_may_call_each_other_and_be_passed_around(cache):
    text = """
@numba.njit(no_cpython_wrapper=True)
def even(n):
    return True if n == 0 else odd(n - 1)
@numba.njit(no_cpython_wrapper=True)
def odd(n):
    return False if n == 0 else even(n - 1)
up, down = (numba.njit(no_cpython_wrapper=True)(f) for f in (lambda n: n + 1, lambda n: n - 1))
f = compiled.jit(lambda n: (even(n), up(n), down(n)))
"""
    scope = cell(text, numba=numba)
    assert [scope["f"](n) for n in (4, 7)] == [(True, 5, 3), (False, 8, 6)]
    address = scope["up"].overloads[numba.int64,].library.get_pointer_to_function
    name = scope["up"].overloads[numba.int64,].fndesc.llvm_cfunc_wrapper_name
    assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address(name))(1) == 2


def test_a_long_compilation_says_so_once(cache, monkeypatch, capsys):
    monkeypatch.setattr(compile_notice, "_state", compile_notice._State(seconds=5.0))
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)  # a notebook is told at once
    cell("f = compiled.jit(lambda: 0)")["f"]()
    assert capsys.readouterr().err == ""
    compile_notice.tell_anywhere()
    for value in (1, 2):
        cell(f"f = compiled.jit(lambda: {value})")["f"]()
    assert capsys.readouterr().err == compile_notice.NOTICE + "\n"


def test_training_and_analysis_run_without_the_compiler():
    code = (
        "import gymnasium as gym, committed_agents as a, committed_gym as g\n"
        "env = gym.make('committed_gym/Corridor-v0', length=2)\n"
        "print(a.train(a.CommittedQ(), env, 300, 2).returns[:, -1],"
        " g.analysis.optimal_reactive(g.model_of(env)).value)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=environment
    )
    assert (done.stdout, done.stderr) == ("[0. 0.] 0.0\n", "")
