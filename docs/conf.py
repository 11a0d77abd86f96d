from sklearn_skd import __version__

project, release = "sklearn_skd", __version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
exclude_patterns = ["_build", "results"]
html_theme, html_title = "furo", f"sklearn_skd {release}"
html_show_copyright = False
myst_heading_anchors = 3
templates_path = ["_templates"]
default_role = "literal"
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
