"""Sphinx's settings. Neither building the site nor reading it needs a network."""

import logging
import re
import sys
from pathlib import Path

from docutils import nodes

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
logging.basicConfig()  # Or the theme does, at a level that shows what PyTensor says as it loads.

project = html_title = "predcp"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton", "stored_outputs"]
exclude_patterns = ["tutorials/outputs"]

myst_heading_anchors = 4  # So that page.md#heading works, here as in a viewer of the repository.
highlight_language = "text"
smartquotes_action = "D"  # Dashes only.

nb_execution_mode = "force"  # A tutorial that is too slow for that asks for its stored output.
nb_execution_in_temp = nb_execution_raise_on_error = nb_execution_show_tb = True
nb_execution_timeout = 600

default_role = "code"  # Docstrings mark code as Markdown does.
autodoc_default_options = {"members": True, "exclude-members": "rv_type, tree_flatten, tree_unflatten"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_param = False  # The types are in words, and some arguments share an entry.
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_theme_options = {"light_css_variables": {"code-font-size": "0.75rem"}}
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False


def show_other_languages(app, doctree):
    """Show a cell that starts with `%%bash` or `%%writefile x.stan` in its language, without that line."""
    for block in list(doctree.findall(nodes.literal_block)):
        if cell := re.fullmatch(r"%%(?:writefile \w+\.)?(\w+)\n(.*)", block.astext(), re.S):
            block.replace_self(nodes.literal_block(cell[2], cell[2], language=cell[1].lower()))


def keep_errors_with_figures(app, name, source):
    """Stop a table from breaking a line at ±."""
    source[0] = re.sub(r"(?m)^\|.*", lambda row: row[0].replace(" ± ", "\xa0±\xa0"), source[0])


def setup(app):
    app.connect("source-read", keep_errors_with_figures)
    app.connect("doctree-read", show_other_languages)
