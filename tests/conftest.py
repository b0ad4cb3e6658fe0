import pytest

from mlp_parity.common import threads


@pytest.fixture
def many_cores(monkeypatch):
    """Let a test use as many threads as it allows BLAS, whatever the machine has."""
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 64)
    threads._usable_cores.cache_clear()
    yield
    threads._usable_cores.cache_clear()
