"""How an option is declared, and how its words become the value that the API takes."""

import argparse
import ast
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from metabostat.core.errors import InputError

Parser = Callable[[str], object]


@dataclass(frozen=True)
class Option:
    """An argument of the API, spelled --with-dashes.

    Attributes:
        value: What stands for its value in the help; empty for a switch.
        parse: From one word to the value.
        gather: From all its words to the value, for an option that takes several or may be repeated.
        default: The API's default, for the help only.
    """

    name: str
    value: str
    help: str
    parse: Parser = str
    gather: Callable[[list[str]], object] | None = None
    default: object = None
    required: bool = False
    positional: bool = False

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def add_to(self, group: argparse._ArgumentGroup) -> None:
        """Declare it to argparse."""
        text = (self.help + ("" if self.default is None else f" (default: {self.default})")).replace("%", "%%")
        if self.positional:
            group.add_argument(self.name, metavar=self.value, help=text)
            return
        kind: dict = {"metavar": self.value, "type": self.parse} if self.value else {"action": "store_true"}
        if self.gather is not None:
            kind |= {"nargs": "+", "action": "extend"}
        group.add_argument(self.flag, default=argparse.SUPPRESS, required=self.required, help=text, **kind)


def gathered(words: dict, options: Iterable[Option]) -> dict:
    """What argparse gave for these options, as the API's arguments."""
    given = {}
    for option in (option for option in options if option.name in words):
        try:
            given[option.name] = words[option.name] if option.gather is None else option.gather(words[option.name])
        except argparse.ArgumentTypeError as error:
            raise InputError(f"{option.flag}: {error}.") from None
    return given


def take(given: dict, options: Iterable[Option]) -> dict:
    """Remove these options from those given, and return them."""
    return {option.name: given.pop(option.name) for option in options if option.name in given}


def as_typed(argument: str, options: Iterable[Option]) -> str:
    """A Python argument such as `Recipe(drift=False)` as its option, `--drift no`; unchanged if it has none."""
    try:
        *outer, keyword = (node for node in ast.walk(ast.parse(f"call({argument})")) if isinstance(node, ast.keyword))
        value = ast.literal_eval(keyword.value)
    except (SyntaxError, ValueError):
        return argument
    name = "".join(str(each.arg).removesuffix("recipe") for each in (*outer, keyword))  # as in --other-transform
    option = next((each for each in options if each.name == name), None)
    if option is None:
        return argument
    if not option.value:
        return option.flag
    if isinstance(value, list):
        words = [*value, "only"] if option.gather is subjects and len(value) == 1 else value
    elif isinstance(value, bool) and option.parse is switch:
        words = ["yes" if value else "no"]
    else:
        words = ["none" if value is None or value is False else str(value)]
    return shlex.join([option.flag, *words])


def whole(word: str) -> int:
    try:
        return int(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f'"{word}" is not a whole number') from None


def number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f'"{word}" is not a number such as 0.2') from None


def or_none(parse: Parser, meaning: object = None) -> Parser:
    """The same, where the word "none" switches something off."""
    return lambda word: meaning if word.lower() == "none" else parse(word)


def switch(word: str) -> bool | str:
    return {"yes": True, "true": True, "no": False, "false": False, "none": False}.get(word.lower(), word)


def pairs(words: list[str], separator: str = "=") -> list[tuple[str, str]]:
    if bare := [word for word in words if separator not in word]:
        raise argparse.ArgumentTypeError(f'"{bare[0]}" lacks a value; write NAME{separator}VALUE')
    return [(name, value) for name, _, value in (word.rpartition(separator) for word in words)]


def injections(words: list[str]) -> list[str] | dict[str, list[str]]:
    """IDs and patterns, COLUMN=VALUE pairs, or "none"."""
    if [word.lower() for word in words] == ["none"]:
        return []
    if not all("=" in word for word in words):
        return words
    found = pairs(words)
    return {name: [value for other, value in found if other == name] for name, _ in found}


def one_or_list(words: list[str]) -> str | list[str]:
    return words[0] if len(words) == 1 else words


def subjects(words: list[str]) -> bool | str | list[str]:
    """A column, "none", or a cluster's column and then its subjects'. A column followed by "only" has no clusters."""
    if len(words) == 1:
        return False if words[0].lower() == "none" else words[0]
    return words[:1] if words[1:] == ["only"] else words


def ordinals(words: list[str]) -> list[str] | dict[str, object]:
    """COLUMN, COLUMN=even, COLUMN=low,mid,high or COLUMN=low:0,high:5."""
    if not any("=" in word for word in words):
        return words
    return {name: _spacing(spacing) for name, _, spacing in (word.partition("=") for word in words)}


def _spacing(word: str) -> str | list[str] | dict[str, float] | None:
    if "," not in word:
        return word or None
    levels = word.split(",")
    return {level: number(code) for level, code in pairs(levels, ":")} if ":" in word else levels


def weights(words: list[str]) -> dict[str, float]:
    return {name: number(value) for name, value in pairs(words)}


def lasso_settings(words: list[str]) -> dict[str, object]:
    """The arguments of `LassoLogistic`, as NAME=VALUE."""
    penalty = or_none(number)
    known: dict[str, Parser] = {"penalty": penalty, "l2_penalty": penalty, "criterion": str, "cv": whole}
    if unknown := [name for name, _ in pairs(words) if name not in known]:
        raise argparse.ArgumentTypeError(f'"{unknown[0]}" is not known; use {", ".join(known)}')
    return {name: known[name](value) for name, value in pairs(words)}


def cohorts(words: list[str]) -> dict[str, str]:
    """NAME=PATH. A file or a folder without a name is called by its own."""
    found = {}
    for word in words:
        name, equals, path = word.partition("=")
        name, path = (name, path) if equals else (Path(word).stem, word)
        if name in found:
            raise argparse.ArgumentTypeError(f'two cohorts are called "{name}"; name them, as in paris={path}')
        found[name] = path
    return found
