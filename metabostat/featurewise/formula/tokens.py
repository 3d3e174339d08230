"""The words of a formula, and how R writes them back."""

import re
from collections.abc import Sequence

from metabostat.core.errors import InputError

_NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"""`[^`\\]+`|"[^"\\]*"|'[^'"\\]*'|{_NUMBER}|{_NAME}|%in%|\|\||\*\*|[<>=!]=|\S""")
"""Quoted text holds no escapes, so that R ends it where this does."""
_SPACED = {"+", "-", "*", "<", ">", "<=", ">=", "==", "!=", "=", "&", "|", "||", "%in%"}


def split(text: str) -> list[str]:
    """Names, numbers, quoted text and operators, each spelled as R prints it."""
    return [_respelled(token) for token in _TOKEN.findall(text)]


def _respelled(token: str) -> str:
    if is_number(token):
        return f"{float(token):.15g}"
    if is_name(token):
        return quoted_name(name_of(token))
    if is_text(token):
        return f'"{token[1:-1]}"'
    return "^" if token == "**" else token


def is_number(token: str) -> bool:
    return re.fullmatch(_NUMBER, token) is not None


def is_text(token: str) -> bool:
    return len(token) > 1 and token[0] in "\"'"


def is_name(token: str) -> bool:
    return re.fullmatch(rf"`[^`]+`|{_NAME}", token) is not None


def name_of(token: str) -> str:
    return token.strip("`")


def plain_name(name: object) -> str:
    """A name without the two characters that backticks cannot hold."""
    return re.sub(r"[`\\]", "_", str(name))


def quoted_name(name: str) -> str:
    """A column's name as a formula spells it: in backticks, unless it is one plain word."""
    return name if re.fullmatch(_NAME, name) else f"`{name}`"


def closing(tokens: Sequence[str], opening: int) -> int:
    """The place of the bracket that closes the one at `opening`."""
    depth = 0
    for place in range(opening, len(tokens)):
        depth += (tokens[place] == "(") - (tokens[place] == ")")
        if depth == 0:
            return place
    raise InputError(f'The formula never closes the bracket in "{joined(tokens[opening:])}". Add a ")".')


def joined(tokens: Sequence[str]) -> str:
    """The text, with R's spacing."""
    parts = []
    for before, token in zip(["(", *tokens], tokens, strict=False):
        is_sign = before in _SPACED or before in "(,^/:"
        if token in _SPACED and not is_sign:
            parts.append(f" {token} ")
        elif is_name(token) and (is_name(before) or is_number(before)):
            parts.append(f" {token}")
        else:
            parts.append(", " if token == "," else token)
    return "".join(parts)
