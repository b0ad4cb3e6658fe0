import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from mlp_parity.mlp.engines.compiled import CompiledEngine
from mlp_parity.mlp.engines.compiled.steps import run_blocks
from tests.mlp.compiled.jobs import assert_close, make_job, train


def read_only(X):
    X.flags.writeable = False
    return X


def with_int64_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_each_entry_in_two_halves(X):
    X = sparse.csr_matrix(X)
    return sparse.csr_matrix((X.data.repeat(2) / 2, X.indices.repeat(2), X.indptr * 2), X.shape)


def off_its_alignment(X):
    records = np.zeros(len(X), [("flag", "u1"), ("row", X.dtype, X.shape[1])])
    records["row"] = X
    return records["row"]


DENSE = {
    "read-only": read_only,
    "column-major": np.asfortranarray,
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "every third row": lambda X: X.repeat(3, axis=0)[::3],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}
SPARSE = {
    "int32": sparse.csr_matrix,
    "int64": with_int64_indices,
    "duplicates": with_each_entry_in_two_halves,
}


@pytest.mark.parametrize("store", [*DENSE.values(), off_its_alignment], ids=[*DENSE, "unaligned"])
def test_a_dense_layout_changes_no_bit_and_compiles_nothing_new(store):
    expected = train(make_job())
    compiled = len(run_blocks.signatures)
    np.testing.assert_array_equal(train(make_job(store=store)), expected)
    assert len(run_blocks.signatures) == compiled


@pytest.mark.parametrize("units", [(40, 1), (40, 1, 2), (1, 1), (40, 9, 2)])
@pytest.mark.parametrize("store", DENSE.values(), ids=DENSE)
def test_rows_that_are_read_in_place_give_the_bits_of_gathered_ones(store, units):
    in_place = CompiledEngine(make_job(units, store=store)).loss_and_gradient()
    gathered = CompiledEngine(make_job(units)).loss_and_gradient(np.arange(300))
    np.testing.assert_array_equal(np.r_[in_place], np.r_[gathered])


def test_a_memory_mapped_table(tmp_path):
    def mapped(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    np.testing.assert_array_equal(train(make_job(store=mapped)), train(make_job()))


@pytest.mark.parametrize("store", SPARSE.values(), ids=SPARSE)
def test_sparse_rows_train_as_dense_ones(store):
    found, expected = train(make_job(store=store)), train(make_job())
    assert_close(found[:2], expected[:2])
    assert_close(found[2:], expected[2:])


@pytest.mark.parametrize("store", (DENSE | SPARSE).values(), ids=DENSE | SPARSE)
def test_even_a_full_batch_does_not_copy_the_table(store):
    train(make_job())
    job = make_job((100, 8, 1), n_rows=20_000, store=store)
    tracemalloc.start()
    train(job, batch_size=20_000, epochs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 100 * 8 / 10


def test_validation_rows_may_be_stored_differently_from_training_rows():
    X = make_job().table.X
    engines = [CompiledEngine(make_job(store=store)) for store in (np.asarray, sparse.csr_matrix)]
    assert_close(engines[0].raw_outputs(sparse.csr_matrix(X)), engines[1].raw_outputs(X))


@pytest.mark.parametrize("row", [-1, 300])
def test_a_row_outside_the_table_is_refused(row):
    with pytest.raises(IndexError, match="between 0 and 299"):
        CompiledEngine(make_job()).run_batches(np.array([0, row]), 2)


def test_parts_that_do_not_fit_together_are_refused():
    job = make_job()
    with pytest.raises(ValueError, match=r"X of shape \(300, 9\), got \(300, 4\)"):
        CompiledEngine(job).raw_outputs(job.table.X[:, :4])
    with pytest.raises(ValueError, match="y of shape"):
        CompiledEngine(replace(job, table=replace(job.table, y=job.table.y[:, :1])))
    with pytest.raises(ValueError, match="weights or moments of shape"):
        CompiledEngine(replace(job, weights=job.weights[:-1]))
    with pytest.raises(ValueError, match="must be writable"):
        CompiledEngine(replace(job, weights=read_only(job.weights)))
