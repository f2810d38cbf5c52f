"""Sphinx settings. The build needs no network."""

import fishervoice

project = "fishervoice"
release = fishervoice.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"fishervoice {release}"
html_show_copyright = False

autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"
numpydoc_show_class_members = False

# Methods that the packages call on each other's stages, and users do not.
STAGE_PROTOCOL = {
    *("check_parameters", "close_cache", "compute_fingerprint"),
    *("get_clip_function", "get_frame_function"),
}


def skip_foreign(app, what, name, member, skip, options):
    """Keep the members of this package's private bases, but not scikit-learn's or Python's."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or name in STAGE_PROTOCOL or not module.startswith("fishervoice")


def setup(app):
    app.connect("autodoc-skip-member", skip_foreign)
