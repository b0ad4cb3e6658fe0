"""A case that is not yet in a suite, and the text that puts it there."""

import tomllib
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import tomli_w

from mlp_parity.harness.families.mlp.calls import Calls
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.suites import FORMAT_VERSION
from mlp_parity.harness.goldens.tolerances import Tolerances
from mlp_parity.harness.intake import params as parameters
from mlp_parity.harness.intake.limits import IntakeError, refuse_too_many_values

_FLOAT32_EXACT = 1e-4
NEW_SUITE = f"format_version = {FORMAT_VERSION}\n".encode()
_EXPLANATION = """\
# metric is the change in held-out RMSE to allow (0.1 is 10%). It comes from scikit-learn's own
# spread over seeds. You may change both tolerances: neither makes the golden stale.
"""


@dataclass(frozen=True)
class Draft:
    """`estimator(**params)` fitted on `data`, whatever the suite sets for its other cases."""

    estimator: str
    params: dict[str, Any]
    data: npz.Arrays
    description: str
    fit: dict[str, Any] = field(default_factory=dict)

    @property
    def exact_tolerance(self) -> float:
        return _FLOAT32_EXACT if self.fit.get("dtype") == "float32" else Tolerances.exact

    def refuse_past_limits(self) -> None:
        refuse_too_many_values(sum(array.size for array in self.data.values()), "The data")
        X, y = self.data["X_train"], self.data["y_train"]
        has_labels = self.estimator == "MLPClassifier" and y.ndim == 1
        n_outputs = len(np.unique(y)) if has_labels else y[0].size
        parameters.refuse_too_many_weights(self.params, X.shape[1], n_outputs)

    def appended_to(self, suite_text: bytes, name: str, metric: float) -> bytes:
        """Return `suite_text` byte for byte, followed by this case."""
        suite = tomllib.loads(suite_text.decode("utf-8-sig"))
        tables = {
            "params": _shielded(self.params, suite, "params", parameters.defaults(self.estimator)),
            "fit": _shielded(self.fit, suite, "fit", asdict(Calls())),
            "tolerances": {"exact": self.exact_tolerance, "metric": metric},
        }
        case = {
            "description": self.description,
            "estimator": self.estimator,
            "data": name,
            **{key: table for key, table in tables.items() if table},
        }
        start = "\n" if suite_text.endswith(b"\n") else "\n\n"
        text = start + tomli_w.dumps({"cases": {name: case}}) + _EXPLANATION
        return suite_text + text.replace("\n", "\r\n" if b"\r\n" in suite_text else "\n").encode()


def _shielded(
    own: dict[str, Any], suite: dict[str, Any], key: str, defaults: dict[str, Any]
) -> dict[str, Any]:
    """A case inherits its suite's table key by key, so it has to restate the default of each."""
    table = suite.get(key, {})
    inherited = [name for name in table if name not in own] if isinstance(table, dict) else []
    if foreign := [name for name in inherited if name not in defaults]:
        raise IntakeError(
            f"its [{key}] sets {foreign[0]!r} for every case, and the new case has no such "
            "setting. Move it into the cases that need it, or use another suite."
        )
    return dict(sorted((own | {name: defaults[name] for name in inherited}).items()))
