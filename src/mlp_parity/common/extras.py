"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the command that installs the extra which holds it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, which the {extra!r} extra installs: "
            f'pip install "mlp-parity[{extra}]" (in a clone: pip install ".[{extra}]")',
            name=error.name,
        ) from error
