"""What a result says about each feature, term by term. A row, a point and a card all read it from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, singledispatch

import pandas as pd

from metabostat.core.errors import InputError, listed
from metabostat.core.names import display_names

FOLD_CHANGE = "log₂ fold change"
_MEASURES = {
    "log2_fold_change": FOLD_CHANGE,
    "slope": "Change per unit",
    "ratio": "Ratio",
    "effect_size": "Effect size",
    "estimate": "Estimate",
    "vip": "VIP",
    "f": "F",
}
_LIMITS = {name: (f"{name}_low", f"{name}_high") for name in ("log2_fold_change", "slope", "ratio")} | {
    "estimate": ("low", "high")
}
_COLUMNS = ("hit", "q", "p", "estimate", "low", "high", "contrast", "higher_in", "follows_overall_level", "remark")


@dataclass(frozen=True)
class Evidence:
    """One term's result in each feature.

    Attributes:
        term: What was asked, such as "group" or "group:time".
        table: By feature ID: `hit` and, where they apply, `q`, `p`, an `estimate` with its 95% limits `low` and
            `high`, the `contrast` that it measures, `higher_in`, `follows_overall_level` and a `remark`.
        measure: What the estimate is.
        names: What a reader calls each feature; one that is not here is called by its ID.
        levels: The groups that were compared, the reference first.
        fdr: What made a hit.
        is_ratio: Whether no effect is an estimate of 1, and not of 0.
        log_base: If the estimate is the logarithm of a fold change, its base.
        verdicts: What to call a hit, another feature that took part, and one that did not.
    """

    term: str
    table: pd.DataFrame
    measure: str = ""
    names: pd.Series = field(default_factory=lambda: pd.Series(dtype=object))
    levels: Sequence[str] = ()
    fdr: float = 0.05
    is_ratio: bool = False
    log_base: float | None = None
    verdicts: tuple[str, str, str] = ("hit", "tested, not a hit", "not tested")

    @staticmethod
    def of_tests(
        term: str, tests: pd.DataFrame, names: pd.Series, levels: Sequence[str] = (), fdr: float = 0.05
    ) -> "Evidence":
        """From a table such as that of `univariate_tests`. The estimate is the most telling effect that it has."""
        tests = pd.DataFrame(tests)  # without the attrs, which pandas would copy at every step
        present = [name for name in _MEASURES if name in tests]
        effect = next((name for name in present if tests[name].notna().any()), present[0])
        ends = _LIMITS.get(effect, ())
        numbers = {
            new: tests[old]
            for new, old in zip(("estimate", "low", "high"), (effect, *ends), strict=False)
            if old in tests
        }
        table = tests.drop(columns=[effect, *ends, "estimate", "low", "high"], errors="ignore").assign(**numbers)
        if "hit" not in table:
            table["hit"] = table["q"] < fdr
        log_base = 2 if effect == "log2_fold_change" else None
        return Evidence(term, table, _MEASURES[effect], names, levels, fdr, effect == "ratio", log_base)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The features that took part, the best supported first, with every column that `table` may have."""
        rows = pd.DataFrame({name: self.table.get(name) for name in _COLUMNS}, self.table.index)
        rows = rows.astype(dict.fromkeys(("q", "p", "estimate", "low", "high"), float))
        rows[["hit", "follows_overall_level"]] = (
            rows[["hit", "follows_overall_level"]].eq(True).fillna(False).astype(bool)
        )
        if "q" not in self.table:
            return rows
        return rows.dropna(subset="q").sort_index().sort_values(["q", "p"], kind="stable")

    @property
    def hits(self) -> pd.Index:
        return self.rows.index[self.rows["hit"]]

    @property
    def has_intervals(self) -> bool:
        return bool(self.rows["low"].notna().any())

    @property
    def label(self) -> str:
        """The measure, with its direction."""
        return f"{self.measure}, {self.levels[1]} over {self.levels[0]}" if len(self.levels) == 2 else self.measure

    @property
    def number_format(self) -> str:
        return ".2f" if self.measure in (FOLD_CHANGE, _MEASURES["effect_size"]) else ".3g"

    @property
    def higher(self) -> str:
        """The words before a feature's `higher_in`."""
        return "Higher in" if len(self.levels) == 2 else "Highest in"


@singledispatch
def evidence_of(result: object) -> list[Evidence]:
    """A result's terms, the leading one first. Registering a kind of result gives it `volcano` and `changes`."""
    raise InputError(f"This figure needs a test of each feature, which a {type(result).__name__} does not hold.")


@singledispatch
def evidence_for(result: object, term: str | None) -> Evidence:
    """The named term of a result; left out, the first."""
    found = evidence_of(result)
    for each in found:
        if term is None or each.term == term:
            return each
    raise InputError(f'The result has no term "{term}". It has {listed([each.term for each in found])}.')


@evidence_of.register
def _as_given(result: Evidence) -> list[Evidence]:
    return [result]


@evidence_of.register
def _of_table(result: pd.DataFrame) -> list[Evidence]:
    if not is_test_table(result):
        raise InputError(
            'This figure needs the columns "p", "q" and an effect, such as "log2_fold_change" or "estimate", and one '
            f"row per feature. The table has {listed(result.columns, 12)}; rename its columns to those."
        )
    about, table = result.attrs, pd.DataFrame(result)
    if "feature" in table and table["feature"].is_unique:
        table = table.set_index("feature")
    parts = {about.get("group", ""): table}
    if table.index.nlevels > 1:
        keys = table.index.droplevel(-1).unique()
        parts = {" / ".join(map(str, key)) if isinstance(key, tuple) else str(key): table.loc[key] for key in keys}
    source = getattr(about.get("source"), "comparison", None)
    levels, fdr, found = about.get("levels", ()), about.get("method", {}).get("fdr", 0.05), []
    for term, tests in parts.items():
        tests = tests.set_axis(tests.index.astype(str))
        names = display_names(tests if source is None else source.study.features)
        found.append(Evidence.of_tests(term, tests, names, levels, fdr))
    return found


def is_test_table(table: pd.DataFrame) -> bool:
    """Whether a table has a p, a q and an effect in each row."""
    numbers = set(table.select_dtypes("number").columns)
    return {"p", "q"} <= numbers and bool(numbers & set(_MEASURES)) and table.index.is_unique and len(table) > 0
