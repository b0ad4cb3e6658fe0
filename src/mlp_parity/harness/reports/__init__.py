"""Verdicts as text, JSON and HTML."""

# By exit status.
CONCLUSIONS = ("Parity holds", "Parity does not hold", "Parity is not shown")
