"""Times each feature, and prints the tables of docs/speed/.

    python benchmarks/speed.py [SECTION ...] [--write]

With `--write`, each table also replaces the one that follows "`speed.py SECTION`" in those pages.
"""

import argparse
import importlib
import os
import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECTIONS = (
    *("own_agent", "learners", "training", "runner", "envs"),
    *("reports", "analysis", "optima", "commands", "studies", "files"),
)


def lines_of(section):
    module = importlib.import_module(f"timings.{section}")
    for cells in module.HEADER, ["---"] * len(module.HEADER):
        yield f"| {' | '.join(cells)} |\n"
    for cells in module.rows():
        yield f"| {' | '.join(cells)} |\n"


def write(section, table):
    place = re.compile(rf"(`speed\.py {section}`.*?\n\n)(\|[^\n]*\n)+", re.DOTALL)
    pages = {page: page.read_text("utf-8") for page in (ROOT / "docs/speed").glob("*.md")}
    (page,) = (page for page, text in pages.items() if place.search(text))
    page.write_text(place.sub(lambda found: found[1] + table, pages[page], count=1), "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--write", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}. Choose from {', '.join(SECTIONS)}")
    sys.path.append(str(ROOT / "tests"))  # for random_models and my_q
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    for section in given.sections or SECTIONS:
        print(f"\n{section}\n")
        lines = []
        for line in lines_of(section):
            print(line, end="", flush=True)
            lines.append(line)
        if given.write:
            write(section, "".join(lines))


if __name__ == "__main__":
    main()
