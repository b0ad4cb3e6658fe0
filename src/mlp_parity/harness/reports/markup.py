"""Markdown in which any name or message stays text: no markup, link, mention or table break."""

import re
from collections.abc import Sequence

_LONGEST_PAGE = 60_000
_PLAIN = re.compile(
    r"[^\W_]+|[ ,;%+=/()'\"!?-]|[.:](?![\w/])|(?<=\d)\.(?=\d)|(?<=[^\W_])_(?=[^\W_])"
)


def page(command: str, summary: str, sections: Sequence[str]) -> str:
    """Sections that would not fit a comment on GitHub are left out, so put the vital ones first."""
    kept, room = [], _LONGEST_PAGE
    for section in sections:
        if len(section) < room:
            kept.append(section)
            room -= len(section) + 2
    if left_out := len(sections) - len(kept):
        kept.append(f"{left_out} more part(s) are in the command's own output.")
    return "\n\n".join([f"<!-- mlp-parity {command} -->\n### {literal(summary)}", *kept]) + "\n"


def literal(text: str) -> str:
    """Escapes do not stop GitHub from linking @names and addresses. A code span does."""
    text = " ".join(text.split())
    if not _PLAIN.sub("", text) and not re.match(r"[-+=]|\d+[.)]( |$)", text):
        return text
    ticks = _ticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def block(text: str) -> str:
    fence = _ticks(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    header, *body = ([literal(cell).replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])
