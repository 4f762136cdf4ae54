"""Sphinx's configuration."""

import configparser
from pathlib import Path

_setup = configparser.ConfigParser()
_setup.read(Path(__file__).parents[1] / "setup.cfg")

project = _setup["metadata"]["name"]
version = release = _setup["metadata"]["version"]
nitpicky = True
# It would turn the two dashes of an option into one.
smartquotes = False
html_show_copyright = False
html_theme_options = {"page_width": "1100px"}
