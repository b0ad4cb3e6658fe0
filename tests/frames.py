"""A pandas frame as the tables of other libraries."""

import pytest


class OtherFrame:
    def __init__(self, X):
        self.columns, self.cells = list(X), X.to_numpy()

    def __array__(self, dtype=None, copy=None):
        return self.cells


LIBRARIES = {
    "polars": lambda X: pytest.importorskip("polars").DataFrame(X.to_dict("list")),
    "arrow": lambda X: pytest.importorskip("pyarrow").table(X),
    "records": lambda X: X.to_records(index=False),
    "rows": lambda X: [row for _, row in X.iterrows()],
    "another": OtherFrame,
}
