"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the command that installs the extra which holds it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {module.partition('.')[0]}, from the extra mlp-parity[{extra}]. "
            f'In a clone of mlp-parity, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
