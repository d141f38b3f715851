"""Failures that the user can act on. The CLI prints them with no traceback."""


class FrcnnError(Exception):
    """An input could not be used. The CLI exits with 1."""


class UsageError(FrcnnError):
    """The call itself is wrong. The CLI exits with 2."""
