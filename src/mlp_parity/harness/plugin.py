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


def pytest_itemcollected(item: pytest.Item) -> None:
    if _FIXTURE in getattr(item, "fixturenames", ()):
        item.user_properties.append((_FIXTURE, "requested"))


@pytest.fixture
def parity_case(request: pytest.FixtureRequest) -> object:
    """One golden case. Call its `check`, with a port or without."""
    return request.param.reporting_to(request.node.user_properties)


class _ComparisonCounter:
    """Fails a session with a parity test that compared nothing. It reads reports, for xdist."""

    def __init__(self) -> None:
        self.seen: dict[str, set[object]] = {}

    @property
    def idle_tests(self) -> list[str]:
        return [test for test, seen in self.seen.items() if seen == {"requested"}]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        marks = {value for name, value in report.user_properties if name == _FIXTURE}
        if marks and (report.when == "call" or not report.passed):
            seen = self.seen.setdefault(report.nodeid.partition("[")[0], set())
            seen |= marks | ({"failed"} if report.failed else set())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.idle_tests and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for test in self.idle_tests:
            line = f"Parity is not shown: nothing was compared in {test}."
            terminalreporter.write_line(line, red=True)
