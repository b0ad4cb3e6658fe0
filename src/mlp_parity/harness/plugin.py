"""The pytest plugin. Every pytest run loads it, so it imports nothing heavy until it is used."""

from pathlib import Path

import pytest

_FIXTURE = "parity_case"


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "parity(*suites, golden='golden', builtin=False, engines=False): the cases that "
        f"`{_FIXTURE}` runs through, as SUITE or SUITE/CASE; with engines, once for each engine",
    )
    config.pluginmanager.register(_ComparisonCounter())


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if _FIXTURE in metafunc.fixturenames:
        from mlp_parity.harness.testing import collect

        marker = metafunc.definition.get_closest_marker("parity") or pytest.mark.parity().mark
        items = collect(Path(metafunc.config.rootpath), *marker.args, **marker.kwargs)
        metafunc.parametrize(_FIXTURE, list(items.values()), ids=list(items), indirect=True)


@pytest.fixture
def parity_case(request: pytest.FixtureRequest) -> object:
    """One golden case. Call its `check`, with a port or without."""
    request.node.user_properties.append((_FIXTURE, "requested"))
    return request.param.reporting_to(request.node.user_properties)


class _ComparisonCounter:
    """Fails a session whose parity tests compared nothing. It reads reports, as xdist requires."""

    def __init__(self) -> None:
        self.seen: set[object] = set()

    @property
    def compared_nothing(self) -> bool:
        return self.seen == {"requested"}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self.seen |= {value for name, value in report.user_properties if name == _FIXTURE}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.compared_nothing and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self.compared_nothing:
            terminalreporter.write_line("Parity is not shown: nothing was compared.", red=True)
