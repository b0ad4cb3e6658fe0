"""Time one grid search on a Dask cluster, for scikit-learn's estimator and for ours.

python benchmarks/sweep.py
"""

import warnings
from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from reporting import Race, hardware, print_races
from sklearn.model_selection import GridSearchCV
from twin import seconds
from twin_problems import Problem

from mlp_parity import on_dask

GRID = {"hidden_layer_sizes": [(16,), (32, 32), (100,), (64, 64)], "alpha": [1e-4, 1e-2, 1]}


def main() -> None:
    warnings.simplefilter("ignore")
    problem = Problem(5000, 3, (16,), outputs=2, params={"max_iter": 200})
    searches = [GridSearchCV(model, GRID, cv=3) for model in problem.models()]
    fits = [partial(search.fit, **problem.data()) for search in searches]
    problem.models()[1].fit(**problem.data())  # Fills the compile cache.
    with (
        LocalCluster(threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
        on_dask(client),
    ):
        client.run(exec, "import sklearn.model_selection", {})  # Both sides need it.
        races = [Race(label, *map(seconds, fits)) for label in ("first sweep", "second sweep")]
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in searches), 1e-6)
    print(hardware())
    print_races("A sweep on Dask", races)


if __name__ == "__main__":
    main()
