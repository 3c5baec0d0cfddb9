"""How Sphinx builds the site. `scripts/docs` runs it."""

import gsom

project, release, root_doc = "gsom", gsom.__version__, "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 4
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give shapes, which say more
napoleon_use_ivar = True
html_theme, html_title, html_show_copyright = "furo", f"gsom {release}", False


def _skip_borrowed(app: object, what: str, name: str, member: object, skip: bool, options: object) -> bool:
    """scikit-learn documents the methods that estimators inherit from it."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not home.startswith("gsom") or name.endswith("_request")


def setup(app):
    app.connect("autodoc-skip-member", _skip_borrowed)
