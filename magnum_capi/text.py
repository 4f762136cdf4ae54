"""Keeps a tenant's text from acting on a terminal or a log."""


def printable(text: object) -> str:
    """On one line, with nothing that a terminal would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))
