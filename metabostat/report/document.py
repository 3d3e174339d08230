"""What a report holds, apart from how it is written out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch

import pandas as pd

from metabostat.core.errors import InputError
from metabostat.report.evidence import Evidence
from metabostat.report.profiles import Profiles


@dataclass(frozen=True)
class Sheet:
    """A table that is saved as tables/<name>.csv and as a worksheet."""

    name: str
    about: str
    table: pd.DataFrame


@dataclass(frozen=True)
class Chart:
    """A figure that is saved as figures/<name>.svg and .png. `draw` takes `ax=`. Its points open the card of `term`."""

    name: str
    caption: str
    draw: Callable[..., object]
    term: str = ""


@dataclass(frozen=True)
class Table:
    """A table in the page.

    Attributes:
        sheet: The saved table that has all its rows and columns.
        formats: A format specification for some columns. Other numbers get three significant digits.
        searchable: Whether it has a filter box. Every table sorts.
        features: The feature ID of each row, which then opens that feature's card.
        members: In their place, the feature IDs of the set that each row stands for.
        terms: The term of the document's `evidence` that the rows are about, or that of each row.
        folded_as: If given, the table is for look-up: it opens when these words are clicked, and is not printed.
    """

    table: pd.DataFrame
    caption: str = ""
    sheet: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    searchable: bool = False
    features: Sequence[str] = ()
    members: Sequence[Sequence[str]] = ()
    terms: str | Sequence[str] = ""
    folded_as: str = ""


@dataclass(frozen=True)
class Bullets:
    """A list of sentences."""

    items: Sequence[str]


Block = str | Bullets | Table | list[Chart]


@dataclass(frozen=True)
class Section:
    """A heading and what stands under it: paragraphs, lists, tables and rows of figures."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    """A whole report.

    Attributes:
        answer: The opening sentences, the main one first. Any that are among the cautions are shown there.
        tone: "found", "none" or "alert", which colours the answer.
        cautions: What must be read beside the answer.
        key_figures: (value, label) pairs shown under the answer.
        methods: The Methods text, in paragraphs that cite as `methods.citations` says.
        decisions: What the defaults did to the data, in a few plain lines under the answer.
        evidence: Each term's verdict on each feature, for the search and the cards.
        profiles: The values that the cards draw.
        features: The feature sheet, if there are no profiles.
        ledger: What was dropped, so that the search can say why.
        files: Further text files of the folder, by name.
    """

    title: str
    answer: Sequence[str]
    tone: str
    sections: Sequence[Section]
    sheets: Sequence[Sheet]
    cautions: Sequence[str] = ()
    key_figures: Sequence[tuple[str, str]] = ()
    methods: Sequence[str] = ()
    decisions: Sequence[str] = ()
    evidence: Sequence[Evidence] = ()
    profiles: Profiles | None = None
    features: pd.DataFrame | None = None
    ledger: pd.DataFrame | None = None
    files: Mapping[str, str] = field(default_factory=dict)

    @property
    def charts(self) -> list[Chart]:
        """Every figure, in the order of the page."""
        rows = (block for section in self.sections for block in section.blocks if isinstance(block, list))
        return [chart for row in rows for chart in row]


@singledispatch
def document_of(result: object) -> Document:
    """The report of a result. Each file in `contents/` registers its own kind."""
    raise InputError(
        "save takes the result of a workflow such as compare_methods, a fitted model, a validation or a table, and "
        f"then a folder; got {type(result).__name__}."
    )
