"""Fail unless the imported versions are those in a tox environment's name."""

import re
import sys
from importlib import import_module


def mismatches(environment: str) -> list[str]:
    found = []
    for factor in environment.split("-"):
        match = re.fullmatch(r"([a-z]+)([\d.]+)", factor)
        if match is None:
            found.append(f"{factor!r} names no version")
            continue
        name, wanted = match.groups()
        if name == "py":
            actual = f"{sys.version_info.major}{sys.version_info.minor}"
        else:
            actual = import_module(name).__version__
        print(f"{name} {actual}")
        if not f"{actual}.".startswith(f"{wanted}."):
            found.append(f"{name} is {actual}, not {wanted}")
    return found


if __name__ == "__main__":
    if problems := mismatches(sys.argv[1]):
        sys.exit(f"{sys.argv[1]} is not what its name says: {'; '.join(problems)}")
