"""Builds the manual as a site: `make docs`. The pages stay plain Markdown."""

import inspect
import re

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
    """The site's menu is the index's lists of pages, so that no second list is kept."""
    if page == "speed":
        source[0] += hidden_list(":glob:", ["speed/*"])
    for section in source[0].split("\n## ")[1:] if page == "index" else ():
        pages = re.findall(r"\]\(([\w/-]+)\.md\)", section)
        source[0] += hidden_list(f":caption: {section.splitlines()[0]}", pages)


def hidden_list(option, pages):
    return "\n".join(["", "```{toctree}", ":hidden:", option, "", *pages, "```", ""])


def skip_fields(app, kind, name, member, skip, options):
    """A dataclass's fields are described in its docstring, and need no entries of their own."""
    described = inspect.isroutine(member) or isinstance(member, property | type)
    return True if kind != "module" and not described else None


def setup(app):
    app.connect("autodoc-skip-member", skip_fields)
    app.connect("source-read", add_menu)
