"""How much one case may hold. A golden keeps its data and several copies of the weights."""

from mlp_parity.harness.errors import HarnessError

MAX_VALUES = 100_000_000
MAX_WEIGHTS = 10_000_000
MIN_ROWS = 10


class IntakeError(HarnessError, ValueError):
    """A case cannot be added, and nothing was written."""


def refuse_too_many_values(count: int, where: object) -> None:
    if count > MAX_VALUES:
        raise IntakeError(
            f"{where} holds more than the limit of {MAX_VALUES:,} values. "
            "Use a sample: a few thousand rows show parity as well as a million."
        )
