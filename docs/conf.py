"""Builds the manual as a site: `make docs`. The pages stay plain Markdown."""

import inspect
import re
from pathlib import Path

project = html_title = "committed-gym"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_copy_source = False

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 4

default_role = "code"
add_module_names = False
autodoc_default_options = {"members": True, "inherited-members": "object,Env,Wrapper,tuple,Figure"}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"


def add_menu(app, page, source):
    """The menu of a page with lists of pages is those lists, so that no second list is kept."""
    if page not in ("index", "speed"):
        return
    listed = {"index"}
    for section in re.split(r"^## ", source[0], flags=re.M)[page == "index" :]:
        pattern = r"\]\(([\w/-]+)\.md\)" if page == "index" else r"\]\((speed/[\w-]+)\.md"
        pages = [p for p in dict.fromkeys(re.findall(pattern, section)) if p not in listed]
        pages = [p for p in pages if Path(app.srcdir, f"{p}.md").exists()]
        listed.update(pages)
        caption = f":caption: {section.splitlines()[0]}\n" if page == "index" else ""
        if pages:
            source[0] += f"\n```{{toctree}}\n:hidden:\n{caption}\n" + "\n".join(pages) + "\n```\n"


def skip_fields(app, kind, name, member, skip, options):
    """A dataclass's fields are described in its docstring, and need no entries of their own."""
    described = inspect.isroutine(member) or isinstance(member, property | type)
    return True if kind != "module" and not described else None


def setup(app):
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("source-read", add_menu)
