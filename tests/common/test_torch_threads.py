import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mlp_parity.common import torch_threads as module
from mlp_parity.common.torch_threads import torch_threads

HUGE = 10**12


def counts():
    """The threads that torch's own loops and its MKL, if it has one, would use."""
    found = re.findall(r"(?:omp|mkl)_get_max_threads\(\) : (\d+)", torch.__config__.parallel_info())
    return {torch.get_num_threads(), *map(int, found)}


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_small_work_gets_one_thread_until_the_block_ends():
    with torch_threads(10**6), torch_threads(HUGE):
        assert counts() == {1}
    with pytest.raises(KeyError), torch_threads():
        raise KeyError
    assert counts() == {2}


@pytest.mark.parametrize(("budget", "expected"), [(1, 1), (8, 2)])
def test_large_work_stays_within_the_budget_and_the_users_count(monkeypatch, budget, expected):
    monkeypatch.setattr(module, "thread_share", lambda: budget)
    with torch_threads(HUGE):
        assert counts() == {expected}


def test_a_thread_that_starts_meanwhile_gets_the_users_count():
    with torch_threads(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == 2
