"""Sphinx's settings. Neither building the site nor reading it needs a network."""

import logging

logging.basicConfig()  # Or the theme does, at a level that shows what PyTensor says as it loads.

project = html_title = "predcp"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_copybutton"]

myst_heading_anchors = 4  # So that page.md#heading works, here as in a viewer of the repository.
highlight_language = "text"
smartquotes_action = "D"  # Dashes only.

default_role = "code"  # Docstrings mark code as Markdown does.
autodoc_default_options = {"members": True, "exclude-members": "rv_type, tree_flatten, tree_unflatten"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_param = False  # The types are in words, and some arguments share an entry.
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = html_copy_source = False
