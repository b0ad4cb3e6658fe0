"""An environment's name, such as `py312-torch2.9-sklearn1.7`, says which versions it holds."""

import re
import sys
from importlib import import_module

from mlp_parity.harness.errors import HarnessError

DISTRIBUTIONS = {
    "torch": "torch",
    "sklearn": "scikit-learn",
    "lightning": "lightning",
    "numpy": "numpy",
}


def assert_versions(environment: str) -> str:
    """Return the versions that are imported here, if they are those in the name."""
    named = re.findall(r"(?:^|-)([a-z]+)(\d[\d.]*)(?=-|$)", environment)
    if not named:
        raise HarnessError(f"{environment!r} names no version, as torch2.9-sklearn1.7 would.")
    found, wrong = [], []
    for name, wanted in named:
        if name == "py":
            actual, wanted = "{}.{}".format(*sys.version_info), wanted.replace(".", "")
            wanted = f"{wanted[0]}.{wanted[1:]}".rstrip(".")
        else:
            actual = import_module(name).__version__
        found.append(f"{name} {actual}")
        if not re.match(rf"{re.escape(wanted)}(?!\d)", actual):
            wrong.append(f"{name} is {actual}, not {wanted}")
    if wrong:
        raise HarnessError(f"{environment} is not what its name says: {'; '.join(wrong)}.")
    return ", ".join(found)
