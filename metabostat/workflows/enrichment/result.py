"""What `enrich` returns."""

from copy import deepcopy
from dataclasses import dataclass
from textwrap import shorten
from typing import ClassVar

import pandas as pd

from metabostat.biology.set_test import Standardisation
from metabostat.core.result import Result
from metabostat.preprocess.analysis import Analysis

UP, DOWN, MIXED = "up", "down", "mixed"
_SHOWN = 15
_LONGEST_CELL = 50


@dataclass(frozen=True)
class ScoredSets:
    """What one term's scores were made from.

    Attributes:
        features: The features that stood for its compounds, in the order of `standardisation`.
        rows: Each tested set's row of `standardisation`.
    """

    features: pd.Index
    rows: dict[str, int]
    standardisation: Standardisation


class Enrichment(Result, pd.DataFrame):
    """A table with a row per set, the smallest p first. Whatever is cut from it or sorted is a plain DataFrame.

    Rows are (term, set) for a design or a formula, unless one term was named. The columns are:

    - `n_compounds`: the set's compounds that were tested, and `n_hits`, those that passed the FDR on their own.
    - `direction`: "up", "down" or "mixed", as `contrasts` explains; for more levels, the highest and the lowest.
      `higher_in` is the level in which the set is highest.
    - `score`: how far the set stands out, in standard deviations of chance. `p`, and `q` over the whole table.
    - `leading`: the fewest members that make up 80% of the set's change.
    - `n_unmatched` and `unmatched`: the members that took no part.
    - `reason`: why a set has no test.

    Attributes:
        headline: The answer, in sentences.
        members: A row per term, set and compound: the `feature` that stood for it, its `name`, its signed `score`,
            and whether it is a `hit`, `leading` and `counted`. One of each cluster of possible ions is counted.
        not_matched: A row per term, set and member that took no part, with the `reason`.
        contrasts: For each term, what its directions mean.
        background: A row per term: `n_compounds`, the distinct `n_shuffles`, and whether they were `rotations`.
        scored: For each term with a tested set, what the sets' scores were made from.
        source: Where the sets came from.
        analysis: The values that were scored; None if a named test took them as they stood.
        decisions: What the defaults did.
        notes: What else was noticed.
        settings: The arguments of the call, as plain data.
    """

    call: ClassVar[str] = "enrich"
    cannot_repeat = ("An enrichment starts from another result. Repeat that one, and call enrich on it again.",)
    _metadata: ClassVar[list[str]] = [
        *("headline", "members", "not_matched", "contrasts", "background", "source", "decisions", "notes", "settings"),
        *("analysis", "scored"),
    ]

    members: pd.DataFrame
    not_matched: pd.DataFrame
    contrasts: dict[str, str]
    background: pd.DataFrame
    scored: dict[str, ScoredSets]
    source: str
    analysis: Analysis | None

    @staticmethod
    def of(table: pd.DataFrame, **parts: object) -> "Enrichment":
        """The table with each of its attributes."""
        result = Enrichment(table)
        for name in Enrichment._metadata:
            setattr(result, name, parts[name])
        return result

    def __copy__(self, deep: bool = True) -> "Enrichment":
        return Enrichment.of(self.copy(deep), **{name: getattr(self, name) for name in self._metadata})

    def __deepcopy__(self, memo: dict[int, object] | None = None) -> "Enrichment":
        return Enrichment.of(self.copy(), **{name: deepcopy(getattr(self, name), memo) for name in self._metadata})

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        shown = self.filter(["n_compounds", "n_hits", "direction", "p", "q", "leading"]).head(_SHOWN)
        if "leading" in shown:
            shown["leading"] = [shorten(names, _LONGEST_CELL, placeholder=" …") for names in shown["leading"]]
        return {"Sets" if len(self) <= _SHOWN else f"Sets (first {_SHOWN} of {len(self)})": shown}
