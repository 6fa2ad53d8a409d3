"""Whose code a module is, and which names and modules a piece of code uses."""

import csv
import dis
import functools
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import NamedTuple

#: The names that a script or a notebook has, in its own process and in its workers.
MAIN = ("__main__", "__mp_main__")
_OURS = ("committed_gym", "committed_agents")


class Uses(NamedTuple):
    """What a piece of code, with the functions nested in it, takes from outside.

    Attributes:
        reads: Global names. Those that the code assigns or appends to are logs, and are left out.
        attributes: Every name that follows a dot.
        imports: Module names, each with the dots of a relative import.
    """

    reads: tuple[str, ...]
    attributes: tuple[str, ...]
    imports: tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def uses(code: CodeType) -> Uses:
    """Read from the bytecode, as functions typed at a prompt have no source."""
    reads, written, attributes, imports = set(), set(), set(), set()
    for block in _blocks(code):
        steps = [step for step in dis.get_instructions(block) if step.opname != "EXTENDED_ARG"]
        for i, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                if steps[i + 1].argval not in ("append", "extend"):
                    reads.add(step.argval)
            elif step.opname == "STORE_GLOBAL":
                written.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                module = "." * steps[i - 2].argval + step.argval
                prefix = f"{module}." if step.argval else module
                imports |= {module, *(prefix + name for name in steps[i - 1].argval or ())}
    return Uses(tuple(sorted(reads - written)), tuple(sorted(attributes)), tuple(sorted(imports)))


def is_ours(module: str) -> bool:
    """Whether a module is part of this project."""
    return module.partition(".")[0] in _OURS


def is_users(module: str) -> bool:
    """Whether a module is neither ours, nor Python's, nor installed from a package index."""
    if is_ours(module):
        return False
    spec = None if module in MAIN else _spec(module)
    if spec is None:  # a script, a notebook, or a part of a library that was made at run time
        parent = module.rpartition(".")[0]
        return is_users(parent) if parent else module not in sys.stdlib_module_names
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return any(not _installed(str(place)) for place in places)


def is_users_file(path: str) -> bool:
    """The same for the name of a file of code, which a notebook's cell also has."""
    if path.startswith("<"):
        return path.startswith(("<ipython", "<stdin", "<python-input"))
    ours = (sys.modules.get(name) for name in _OURS)
    folders = [Path(folder) for module in ours for folder in getattr(module, "__path__", ())]
    is_source = path.endswith(".py") and not any(map(Path(path).is_relative_to, folders))
    return is_source and not _installed(path)


def users_files(modules: Iterable[str]) -> dict[str, bytes]:
    """The content of the user's own among `modules`, and of all their own that these import."""
    files: dict[str, bytes] = {}
    pending, seen = list(modules), {"", *MAIN}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if not is_users(name.partition(".")[0]) or (spec := _spec(name)) is None:
            continue
        pending.append(name.rpartition(".")[0])
        if spec.has_location and os.path.isfile(str(spec.origin)):
            files[name] = Path(str(spec.origin)).read_bytes().replace(b"\r\n", b"\n")
            pending += absolute(_imports(files[name]), spec.parent)
    return files


def absolute(imports: Iterable[str], package: str | None) -> Iterator[str]:
    """The full names of imports that stand in `package`."""
    for name in imports:
        try:
            yield importlib.util.resolve_name(name, package)
        except ImportError:
            continue


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


@functools.lru_cache(maxsize=4096)
def _imports(source: bytes) -> tuple[str, ...]:
    try:
        return uses(compile(source, "<source>", "exec", dont_inherit=True)).imports
    except (SyntaxError, ValueError):  # an extension module, or a file in the middle of an edit
        return ()


def _spec(module: str) -> importlib.machinery.ModuleSpec | None:
    """Where a module is or would be found. Unlike `find_spec`, this imports no parent."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    parent = module.rpartition(".")[0]
    if not parent:
        return importlib.util.find_spec(module) if module.isidentifier() else None
    places = getattr(_spec(parent), "submodule_search_locations", None)
    name = module.rpartition(".")[2]
    found = importlib.machinery.PathFinder.find_spec(name, list(places)) if places else None
    if found is not None:
        found.name = module
    return found


@functools.cache
def _installed(place: str) -> bool:
    path = Path(place).resolve()
    folders, from_source = _libraries()
    return any(map(path.is_relative_to, folders)) and not any(map(path.is_relative_to, from_source))


@functools.cache
def _libraries() -> tuple[set[Path], set[Path]]:
    """The folders of libraries, and what in them was installed from a folder or a repository."""
    names = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    names += [*site.getsitepackages(), site.getusersitepackages(), f"{sys.base_exec_prefix}/DLLs"]
    names += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    folders = {Path(name).resolve() for name in names}
    from_source: set[Path] = set()
    for folder in folders:
        for origin in folder.glob("*.dist-info/direct_url.json"):
            record = origin.with_name("RECORD")
            # conda builds every package from a folder, so its marks say nothing.
            installer = origin.with_name("INSTALLER")
            conda = installer.is_file() and b"conda" in installer.read_bytes()
            if b"archive_info" not in origin.read_bytes() and record.is_file() and not conda:
                rows = csv.reader(record.read_text(encoding="utf-8").splitlines())
                from_source |= {folder / row[0].partition("/")[0] for row in rows if row}
    return folders, from_source
