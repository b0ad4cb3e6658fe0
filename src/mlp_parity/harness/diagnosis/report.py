"""A diagnosis as text and as JSON."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict

from mlp_parity.harness.diagnosis import TOLERANCE, Diagnosis

_FORMAT_VERSION = 1
_WIDTH = 100


def as_text(diagnosis: Diagnosis) -> str:
    blocks = [
        "\n".join(
            [
                _wrap(f"{cause.id}: {cause.found}"),
                _wrap(cause.expected, "  "),
                _wrap(f"fix: {cause.fix}", "  "),
            ]
        )
        for cause in diagnosis.causes
    ]
    lists = {"Not verified:": diagnosis.unverified, "Not offered:": diagnosis.not_offered}
    for title, entries in lists.items():
        if lines := [_wrap(f"{each.subject}: {each.reason}", "  ") for each in entries]:
            blocks.append("\n".join([title, *lines]))
    if diagnosis.scales:
        scaled = " and ".join(diagnosis.scales)
        blocks.append(
            f"The port scales {scaled} inside, so scikit-learn was given the same scaler."
        )
    return "\n\n".join([*blocks, _wrap(_verdict(diagnosis))])


def _verdict(diagnosis: Diagnosis) -> str:
    gaps = diagnosis.differences.values()
    if diagnosis.exit_status == 0:
        return (
            f"{diagnosis.port} breaks no rule: it matches scikit-learn on all {len(gaps)} probes, "
            f"to {max(gaps):.0e}."
        )
    count = len(diagnosis.causes)
    verdict = f"breaks {count} rule{'s' * (count > 1)}" if count else "is not verified"
    matched = sum(gap <= TOLERANCE for gap in gaps)
    return (
        f"{diagnosis.port} {verdict}. It matches scikit-learn on {matched} of the {len(gaps)} "
        "probes that it ran."
    )


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=indent,
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_json(diagnosis: Diagnosis) -> str:
    document = {
        "causes": [
            {"id": cause.id, "found": cause.found, "expected": cause.expected, "fix": cause.fix}
            for cause in diagnosis.causes
        ],
        "unverified": [asdict(each) for each in diagnosis.unverified],
        "not_offered": [asdict(each) for each in diagnosis.not_offered],
        "scales": diagnosis.scales,
        "differences": {
            name: gap if math.isfinite(gap) else None for name, gap in diagnosis.differences.items()
        },
    }
    return _json(diagnosis.port, diagnosis.exit_status == 0, document)


def failure_as_json(port: str, error: Exception) -> str:
    return _json(port, False, {"error": str(error)})


def _json(port: str, passed: bool, details: Mapping[str, object]) -> str:
    document = {"format_version": _FORMAT_VERSION, "port": port, "passed": passed, **details}
    return json.dumps(document, indent=2) + "\n"
