"""What the user said about a file, and what reading has to say back."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    """Those arguments of `read` that are about the file. They are described there.

    Attributes:
        applied: The names in `measured` and `id_column` that a reader has acted on, so that none is passed over.
    """

    format: str | None = None
    header: int | None = None
    start: str | None = None
    orientation: str | None = None
    id_column: str | None = None
    metadata: Sequence[str] = ()
    measured: Sequence[str] = ()
    missing: Sequence[str] | None = None
    below_limit: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    tidy: bool = True
    applied: set[str] = field(default_factory=set)


@dataclass
class Notes:
    """What reading decided. Doubts are the notes that also deserve a warning."""

    all: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def add(self, text: str, *, doubt: bool = False) -> None:
        if text in self.all:
            return
        self.all.append(text)
        if doubt:
            self.doubts.append(text)
