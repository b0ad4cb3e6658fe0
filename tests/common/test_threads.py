import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from mlp_parity.common import threads
from mlp_parity.common.threads import for_each_in_threads, one_blas_thread, thread_share


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def four_blas_threads(many_cores):
    with threadpool_limits(4, "blas"):
        if blas_threads() != {4}:
            pytest.skip("this BLAS has no threads to limit")
        yield


@contextmanager
def held_in_another_thread():
    """Yield a function that makes the other thread leave its block."""
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with one_blas_thread():
            entered.set()
            leave.wait(60)

    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(hold)
        entered.wait(60)
        yield lambda: (leave.set(), holder.result())
        leave.set()


def test_the_limit_is_lifted_after_an_error():
    with pytest.raises(KeyError), one_blas_thread():
        raise KeyError
    assert blas_threads() == {4}


def test_the_first_to_leave_does_not_lift_the_limit_and_the_last_does():
    with held_in_another_thread() as leave, one_blas_thread():
        leave()
        assert blas_threads() == {1}
    assert blas_threads() == {4}


def test_any_thread_can_set_the_limit_and_any_can_lift_it():
    with ExitStack() as mine:
        mine.enter_context(one_blas_thread())
        with held_in_another_thread():
            mine.close()
            assert blas_threads() == {1}
    assert blas_threads() == {4}
    with held_in_another_thread():
        assert blas_threads() == {1}


def test_overlapping_fits_split_the_allowance_and_nested_blocks_count_once():
    assert thread_share() == 4
    with one_blas_thread(), one_blas_thread():
        assert thread_share() == 4
        with held_in_another_thread():
            assert thread_share() == 2


def test_the_users_own_limit_is_kept():
    with threadpool_limits(1, "blas"):
        with one_blas_thread():
            assert thread_share() == 1
        assert blas_threads() == {1}


def test_a_cpu_quota_caps_the_allowance(monkeypatch):
    monkeypatch.setattr(threads.joblib, "cpu_count", lambda: 3)
    assert thread_share() == 3


@pytest.mark.parametrize("allowed", [1, 3])
def test_where_blas_shows_no_threads_as_under_accelerate_openmps_count(monkeypatch, allowed):
    import sklearn  # noqa: F401 (it brings OpenMP)

    found = threads._libraries.__wrapped__
    monkeypatch.setattr(threads, "_libraries", lambda api: [] if api == "blas" else found(api))
    with threadpool_limits(allowed):
        assert thread_share() == allowed


def test_an_error_in_a_helper_reaches_the_caller():
    helped = threading.Event()

    def work(item):
        if threading.current_thread() is threading.main_thread():
            helped.wait(60)
        else:
            helped.set()
            raise KeyError

    with pytest.raises(KeyError):
        for_each_in_threads(work, range(100), most=2)


def test_the_caller_works_alone_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    done = []
    monkeypatch.setattr(threading.Thread, "start", refuse)
    for_each_in_threads(done.append, range(9), most=4)
    assert done == list(range(9))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_is_not_held_by_a_thread_that_it_lacks():
    with held_in_another_thread():
        child = os.fork()
        if child == 0:
            try:
                os._exit(max(blas_threads()))
            finally:
                os._exit(99)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4
