"""Jinja2 templates, installed as magnum_capi.templates."""
