"""Runs the user's function again, or a port in its place."""

from mlp_parity.harness.families.function import recorder
from mlp_parity.harness.families.function.tracer import traced
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.harness.ports import Port


def run(case: Case, engine: str, horizon: int) -> Trace:
    return recorder.replay(case, horizon)


def run_port(case: Case, port: Port, horizon: int = 0) -> Trace:
    """A port need not name its parameters as the reference does, so compare what both show."""
    return traced(case, port, horizon)
