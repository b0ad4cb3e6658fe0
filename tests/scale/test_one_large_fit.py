import signal
import tracemalloc

import numpy as np
import pytest

from mlp_parity import MLPRegressor, make_loaders
from tests.scale import ddp_fit
from tests.support import (
    ENGINES,
    assert_close,
    assert_same_weights,
    regression,
    run_python,
    start_python,
)

X, Y = regression(300)
LONG = {"hidden_layer_sizes": 6, "max_iter": 40, "early_stopping": True, "random_state": 0}
# Its standard output stands in for a slow epoch, so that the kill lands in the middle of the fit.
KILLED = """
import os, signal, sys, time
from tests.scale.test_one_large_fit import LONG, MLPRegressor, X, Y

class SlowThenKilled:
    def write(self, text):
        time.sleep(0.02)
        if text.startswith("Iteration 30"):
            os.kill(os.getpid(), signal.SIGKILL)

sys.stdout = SlowThenKilled()
MLPRegressor(**LONG, verbose=True, engine=sys.argv[1]).fit(X, Y, checkpoint="fit.checkpoint")
"""


@pytest.mark.parametrize(
    ("fits", "copies_of_the_script"),
    [
        ("engine:ddp engine:auto engine:ddp trainer:ddp trainer:auto engine:auto engine:ddp", 2),
        ("engine:ddp_spawn trainer:ddp_spawn", 1),
    ],
)
def test_each_fit_in_a_row_gives_the_single_process_model(fits, copies_of_the_script, tmp_path):
    result = run_python(ddp_fit.__file__, *fits.split(), cwd=tmp_path, MASTER_ADDR="127.0.0.1")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("script started") == copies_of_the_script
    single = MLPRegressor(**ddp_fit.PARAMS).fit(ddp_fit.X, ddp_fit.Y, ddp_fit.WEIGHT)
    for number in range(len(fits.split())):
        shared = np.load(tmp_path / f"{number}.npz")
        assert shared["n_iter"] == single.n_iter_ < 200
        assert_close(shared["curve"], single.loss_curve_)
        assert_close(shared["predictions"], single.predict(ddp_fit.X))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_fit_resumes_to_the_same_weights(engine, tmp_path, capsys):
    with start_python("-c", KILLED, engine, cwd=tmp_path) as process:
        assert process.wait(300) == -signal.SIGKILL
    path = tmp_path / "fit.checkpoint"
    with pytest.raises(ValueError, match="other data or parameters"):
        MLPRegressor(**LONG).fit(X, -Y, checkpoint=path)
    resumed = MLPRegressor(**LONG, verbose=True, engine=engine).fit(X, Y, checkpoint=path)
    assert "Iteration 1," not in capsys.readouterr().out
    whole = MLPRegressor(**LONG, engine=engine).fit(X, Y)
    assert_same_weights(resumed, whole, 0)
    assert (resumed.n_iter_, resumed.loss_curve_) == (whole.n_iter_, whole.loss_curve_)
    assert not path.exists()


@pytest.mark.parametrize("engine", [*ENGINES, "make_loaders"])
def test_memory_mapped_input_is_not_copied_whole(engine, tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).normal(size=(20_000, 100)))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")

    def fit(X):
        if engine == "make_loaders":
            return list(map(len, make_loaders(X, X[:, 0])[0]))
        model = MLPRegressor(hidden_layer_sizes=4, max_iter=1, early_stopping=True, engine=engine)
        return model.fit(X, X[:, 0]).predict(X)

    fit(mapped[:300])  # imports and compilation are not the fit's memory
    tracemalloc.start()
    try:
        fit(mapped)
        assert tracemalloc.get_traced_memory()[1] < 0.4 * mapped.nbytes
    finally:
        tracemalloc.stop()
