"""Sphinx's settings: sphinx-build -W docs site."""

import re

import fastelm

project, release = "fastelm", fastelm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator"}
napoleon_use_ivar, napoleon_use_rtype = True, False


def escape_fitted_names(app, what, name, value, options, lines):
    """Outside backticks, reStructuredText takes a name that ends in an underscore for a link."""
    lines[:] = [re.sub(r"(`+[^`]*`+)|(?<=[a-z])_\b", lambda m: m[1] or r"\_", s) for s in lines]


def skip_member(app, what, name, value, skip, options):
    """Fitted attributes are listed with their class, and scikit-learn documents its own methods."""
    ours = callable(value) and str(getattr(value, "__module__", "")).startswith("fastelm")
    return skip or not ours or name.endswith("_request")


def setup(app):
    app.connect("autodoc-process-docstring", escape_fitted_names, priority=600)
    app.connect("autodoc-skip-member", skip_member)
