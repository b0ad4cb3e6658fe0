"""Importing a port by its name."""

import contextlib
import functools
import importlib
import io
import sys
from pathlib import Path
from typing import Any

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.ports.guards import PortError, users_code
from mlp_parity.harness.ports.running import Port


def load_port(spec: str) -> Port:
    """Import `module:function` from the current folder or the environment."""
    module_name, _, attribute = spec.partition(":")
    words = [*module_name.split("."), *attribute.split(".")]
    if module_name.endswith(".py") or not all(words) or any(c in spec for c in "/\\"):
        raise HarnessError(
            f"a port is named as module:function, such as my_port:train for train() in "
            f"./my_port.py; got {spec!r}"
        )
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        with users_code(f"importing {module_name}"), contextlib.redirect_stdout(io.StringIO()):
            module = importlib.import_module(module_name)
    except PortError as error:
        cause = error.__cause__
        if isinstance(cause, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{cause.name}."
        ):
            raise HarnessError(
                f"there is no module {module_name!r} in {folder} or in the environment"
            ) from None
        raise
    try:
        function: Any = functools.reduce(getattr, attribute.split("."), module)
    except AttributeError:
        raise HarnessError(f"the module {module_name!r} has no {attribute!r}") from None
    if not callable(function):
        raise HarnessError(f"{spec} is a {type(function).__name__}, not a function or a class")
    return Port(function, spec)
