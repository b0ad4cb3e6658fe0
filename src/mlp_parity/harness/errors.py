"""The error that the harness raises when nothing could be compared."""


class HarnessError(Exception):
    """Nothing could be compared. The command prints the message and exits with status 2."""
