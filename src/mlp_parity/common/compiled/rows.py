"""A batch's rows of a table."""

from typing import NamedTuple

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Matrix, Pointer, advance, prefetch, row, transposed

_SHORT_ROW = 8


class Block(NamedTuple):
    """Rows `order[start:stop]` of a table, or rows start to stop if they are not `shuffled`."""

    order: Pointer
    shuffled: bool
    start: int
    stop: int


@subkernel(forceinline=True)
def table_row(block: Block, i: int) -> int:
    return block.order[block.start + i] if block.shuffled else block.start + i


@subkernel
def share_of(block: Block, share: int, n_shares: int) -> Block:
    """One of `n_shares` nearly equal parts of the block."""
    order, shuffled, start, stop = block
    top, bottom = (stop - start) * share // n_shares, (stop - start) * (share + 1) // n_shares
    return Block(order, shuffled, start + top, start + bottom)


@subkernel
def gather(out: Matrix, table: Matrix, block: Block) -> None:
    """out ← the block's rows of a table. The inner loop runs along the longer, nearer way."""
    if out.column_step == 1 and out.n_columns >= _SHORT_ROW:
        for i in range(out.n_rows):
            target, source = row(out, i), row(table, table_row(block, i))
            if table.column_step == 1:
                for j in range(out.n_columns):
                    target[j] = source[j]
            else:
                for j in range(out.n_columns):
                    target[j] = source[j * table.column_step]
    else:
        for j in range(out.n_columns):
            target, source = row(transposed(out), j), row(transposed(table), j)
            for i in range(out.n_rows):
                entry = advance(source, table_row(block, i) * table.row_step)
                prefetch(advance(entry, table.column_step))
                target[i * out.row_step] = entry[0]
