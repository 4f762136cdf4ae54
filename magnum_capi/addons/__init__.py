"""The built-in add-ons: one declaration each. Their values are in ``templates/addons``."""
