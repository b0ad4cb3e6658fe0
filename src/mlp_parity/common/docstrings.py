"""Docstring text that several classes or methods share."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented")


def with_shared_text(**texts: str) -> Callable[[Documented], Documented]:
    """Put each of `texts` in place of the docstring's line that holds only `{its_name}`."""

    def fill(documented: Documented) -> Documented:
        if documented.__doc__:  # None under `python -OO`.
            documented.__doc__ = re.sub(
                r"(?m)^\{(\w+)\}$",
                lambda line: inspect.cleandoc(texts[line[1]]),
                inspect.cleandoc(documented.__doc__),
            )
        return documented

    return fill
