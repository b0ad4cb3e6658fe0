"""The errors that the harness raises when nothing could be compared."""


class HarnessError(Exception):
    """Nothing could be compared. The command prints the message and exits with status 2."""


class CannotRunError(Exception):
    """The reference is missing or too old for a case, or an engine or port cannot express it."""
