"""A case that is not yet in a suite, and the text that puts it there."""

import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import tomli_w

from mlp_parity.harness.families.mlp.calls import Calls
from mlp_parity.harness.goldens.data import Data
from mlp_parity.harness.goldens.suites import FORMAT_VERSION, PLAIN_SETTINGS
from mlp_parity.harness.intake import params as parameters
from mlp_parity.harness.intake.limits import IntakeError

NEW_SUITE = f"format_version = {FORMAT_VERSION}\n".encode()
_EXPLANATION = """\
# metric is the change in held-out RMSE to allow as a share (0.1 is 10%), and rmse the same in the
# target's units. You may change the tolerances: none makes the golden stale.
"""


@dataclass(frozen=True)
class Draft:
    """A case that inherits nothing from its suite. `tolerances` are those that the user stated."""

    estimator: str
    params: dict[str, Any]
    data: Data
    description: str
    fit: dict[str, Any] = field(default_factory=dict)
    model: str = ""
    reference: str = ""
    metric_only: bool = False
    outputs: list[str] = field(default_factory=list)
    tolerances: Mapping[str, Any] = field(default_factory=dict)

    def appended_to(self, suite_text: bytes, name: str, derived: Mapping[str, float]) -> bytes:
        """Return `suite_text` byte for byte, followed by this case.

        `derived` holds tolerances that stand where the user stated none.
        """
        suite = tomllib.loads(suite_text.decode("utf-8-sig"))
        known_params = {} if self.reference else parameters.defaults(self.estimator)
        known_fit = {} if self.reference else asdict(Calls())
        tolerances = dict(derived) | parameters.plain(dict(self.tolerances))
        # A case's own `metric` or `rmse` outranks both of the suite's.
        neutral = {"unit": "", "no_worse": False, "metric": None, "rmse": None}
        tables = {
            "params": _shielded(self.params, suite, "params", known_params),
            "fit": _shielded(self.fit, suite, "fit", known_fit),
            "tolerances": _shielded(tolerances, suite, "tolerances", neutral),
        }
        plain = {key: value for key, value in vars(self).items() if key in PLAIN_SETTINGS}
        case = {
            "description": self.description,
            "estimator": self.estimator,
            "data": name,
            **{key: value for key, value in plain.items() if value or key in suite},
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
    restated = {name: defaults[name] for name in inherited if defaults[name] is not None}
    return dict(sorted((own | restated).items()))
