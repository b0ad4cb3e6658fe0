"""Several threads inside one kernel.

Every member runs the same loop over the same phases, each of which is a set of independent tasks.
A member claims its own share of them first and then any that are left, so nobody waits for a
thread that has not started, and the leader alone would finish the job. Which thread does a task
has no effect on its result.

Numba's own thread pool would take longer to wake than a phase lasts, and by default it is not
safe in threads or after a fork.
"""

import ctypes
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import binding
from numba import types
from numba.core import cgutils

from mlp_parity.common.compiled.jit import emit_call, intrinsic, subkernel
from mlp_parity.common.compiled.matrix import Pointer, advance
from mlp_parity.common.threads import Helpers, one_blas_thread, thread_share

_LARGEST_TEAM = 8
# In rows × weights. A block's time falls as work / n with n threads, and the cost of handing its
# values from core to core grows as n, so the best n is the root of their ratio.
_HANDOVER_COST = 150_000
_SPINS_BEFORE_YIELDING = 2000

# The board counts finished tasks, and from the next cache line on holds each task's last claim.
_CLAIMS = 8
_CLOSED = 1 << 62

# A member that waits gives its core away, which keeps a busy machine from stalling.
_YIELD = "mlp_parity_yield"
if sys.platform == "win32":
    _system_yield = ctypes.windll.kernel32.SwitchToThread
else:
    _system_yield = ctypes.CDLL(None).sched_yield
binding.add_symbol(_YIELD, ctypes.cast(_system_yield, ctypes.c_void_p).value)


class TeamMember(NamedTuple):
    board: Pointer
    rank: int
    team_size: int


class Team:
    """The threads that help one fit. They start on first need, and end with the `with` block."""

    def __init__(self, most_tasks: int) -> None:
        self._board_size = _CLAIMS + max(most_tasks, _LARGEST_TEAM)
        self._helpers = Helpers()
        self._on_exit: ExitStack | None = None

    def __enter__(self) -> Self:
        self._on_exit = ExitStack()
        # BLAS's idle threads would spin on the cores that the team needs.
        self._on_exit.enter_context(one_blas_thread())
        self._on_exit.callback(self._helpers.close)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._on_exit:
            self._on_exit.close()
        self._on_exit = None

    def size_for(self, block_work: int) -> int:
        useful = min(math.isqrt(block_work // _HANDOVER_COST), _LARGEST_TEAM)
        return min(useful, thread_share()) if useful > 1 and self._on_exit else 1

    def run(self, work: Callable[[np.ndarray, int, int], Any], size: int) -> Any:
        """Call `work(board, rank, team size)` in each member, and return the leader's result."""
        board = np.zeros(self._board_size, np.int64)
        if size == 1:
            return work(board, 0, 1)
        try:
            self._helpers.start([partial(work, board, rank, size) for rank in range(1, size)])
            return work(board, 0, size)
        finally:
            board.fill(_CLOSED)  # A helper that comes late finds nothing to claim or wait for.


@subkernel
def claim(member: TeamMember, turn: int, n_tasks: int, phase_end: int) -> int:
    """Return the task that is this member's to do at this turn, or −1 if another has it.

    `phase_end` is the number of tasks in this phase and all those before it.
    """
    task = turn + member.rank * n_tasks // member.team_size
    task = task - n_tasks if task >= n_tasks else task
    slot = advance(member.board, _CLAIMS + task)
    if _atomic_load(slot) < phase_end and _atomic_max(slot, phase_end) < phase_end:
        return task
    return -1


@subkernel(forceinline=True)
def finish_task(member: TeamMember) -> None:
    _atomic_add(member.board, 1)


@subkernel
def wait_for(member: TeamMember, phase_end: int) -> None:
    """Return once every task of the phase is finished, and its results can be read."""
    spins = 0
    while _atomic_load(member.board) < phase_end:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            _yield_core()


def _atomic(operation: str) -> Any:
    """Change a number in one indivisible step, and return what it was."""

    @intrinsic
    def change(typing: Any, pointer: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.atomic_rmw(operation, args[0], args[1], "acq_rel")

        return types.int64(pointer, types.int64), emit

    return change


_atomic_add, _atomic_max = _atomic("add"), _atomic("max")


@intrinsic
def _atomic_load(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(args[0], "acquire", align=8)

    return types.int64(pointer), emit


@intrinsic
def _yield_core(typing: Any) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> None:
        emit_call(builder, _YIELD, [], cgutils.int32_t)

    return types.none(), emit
