"""What every result has, and how it is shown in a terminal and in a notebook."""

from collections.abc import Iterable
from html import escape
from textwrap import fill
from typing import ClassVar

import pandas as pd

_WIDTH = 110


class Result:
    """The base of every workflow's result. Subclasses are frozen dataclasses with `repr=False`.

    Attributes:
        call: The name of the public function that makes it, for the run record.
        headline: The answer, in sentences.
        decisions: What the defaults did to the data, each with the argument that undoes it.
        notes: What else was skipped or noticed.
        settings: The arguments of the call, as plain data.
    """

    call: ClassVar[str]
    headline: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        """The few short tables that are shown under the headline, by title."""
        return {}

    def parts(self) -> dict[str, object]:
        """What the result holds, by the name of its attribute."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table of the result, by the name of its attribute; one in a dict is called `attribute.key`."""
        parts = self.parts()
        for name, value in list(parts.items()):
            if isinstance(value, dict):
                parts |= {f"{name}.{key}": item for key, item in value.items()}
        return {name: pd.DataFrame(part) for name, part in parts.items() if isinstance(part, pd.DataFrame | pd.Series)}

    def _lists(self) -> dict[str, tuple[str, ...]]:
        lists = {"What was done to the data": self.decisions, "Notes": self.notes}
        return {title: lines for title, lines in lists.items() if lines}

    def __repr__(self) -> str:
        parts = ["\n".join(fill(sentence, _WIDTH) for sentence in self.headline)]
        for title, table in self.leading_tables().items():
            parts.append(f"{title}\n{table.to_string(float_format=short_number, na_rep='')}")
        for title, lines in self._lists().items():
            bullets = (fill(line, _WIDTH, initial_indent="- ", subsequent_indent="  ") for line in lines)
            parts.append("\n".join([title, *bullets]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = [f"<p>{escape(' '.join(self.headline))}</p>"]
        for title, table in self.leading_tables().items():
            parts.append(f"<h4>{escape(title)}</h4>{table.to_html(float_format=short_number, na_rep='')}")
        for title, lines in self._lists().items():
            bullets = "".join(f"<li>{escape(line)}</li>" for line in lines)
            parts.append(f"<h4>{title}</h4><ul>{bullets}</ul>")
        return "".join(parts)


def short_number(value: float) -> str:
    """Three significant digits, or the whole number where that has up to nine."""
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"


def counted(count: int, noun: str) -> str:
    """A count with its noun: "1 feature", "2 features"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def series(items: Iterable[str]) -> str:
    """Items as in a sentence: a, b and c."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
