"""Loads the HTML templates of this folder, which escape all text that they are given."""

import jinja2

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."), autoescape=True, trim_blocks=True
)
template = _TEMPLATES.get_template
