"""The findings of an audit, and the measures of association behind them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import chdtrc

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.result import series

STRONG = 0.5
"""Cohen's large effect, for a correlation."""
STRONG_P = 0.01
OVERALL_LEVEL = "overall level"
MISSINGNESS = "missingness"
_MOST_NAMED = 4

ADJUSTED = "This was adjusted for, which costs power."
DRIFT_CORRECTED = "Drift was corrected on the QCs. Differences may still be due to what they do not trace."
NAME_AS_COVARIATE = "This was not adjusted for, so differences may be due to either; covariates= tells them apart."
INSEPARABLE = "The groups do not overlap in this, so differences may be due to either, and no analysis can tell."
CAUSE_OR_EFFECT = "The data cannot say whether this is a cause, a consequence or a part of it."
DESCRIBES = "By its name this describes the outcome, and is no confounder."
POORER_SAMPLES = "By default a feature's gaps count as evidence, so poorer samples in one group can pass for markers."


class Finding(NamedTuple):
    """One row of an audit's table."""

    check: str
    factor: str
    against: str
    measure: str
    value: float
    p: float
    verdict: str
    finding: str
    advice: str = ""


@dataclass(frozen=True, repr=False)
class Audit:
    """The checks of a design.

    Attributes:
        findings: One for each check.

    Examples:
        >>> import metabostat as ms
        >>> ms.audit(ms.datasets.simulate_study(n_features=20), "group").warnings
        ()
    """

    findings: Sequence[Finding]

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per check, with its measure, p-value, a `finding` in words, any `advice`, and a `verdict`.

        That is "ok", "note", "warning" (it belongs beside any result) or "refused" (no analysis can be trusted).
        """
        return pd.DataFrame(self.findings, columns=Finding._fields)

    def _sentences(self, *verdicts: str) -> tuple[str, ...]:
        """The findings in words. Columns that go with one factor, and call for the same advice, share a sentence."""
        alike: dict[tuple[str, ...], list[Finding]] = {}
        for row in (row for row in self.findings if row.verdict in verdicts):
            alike.setdefault((row.factor, row.verdict, row.advice) if row.advice else (row.finding,), []).append(row)
        return tuple(
            f"{_associated(rows)} {rows[0].advice}" if rows[0].advice else rows[0].finding for rows in alike.values()
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """The findings that belong in a result's headline."""
        return self._sentences("refused", "warning")

    @property
    def notes(self) -> tuple[str, ...]:
        """The lesser findings."""
        return self._sentences("note")

    def refuse_confounding(self) -> None:
        """Raise if a factor cannot be told apart from the batch or from a named covariate."""
        if refused := self._sentences("refused"):
            raise InputError(" ".join(refused))

    def __repr__(self) -> str:
        found = (*self.warnings, *self.notes) or ("Nothing was found.",)
        return "\n".join([f"Audit: {len(self.findings)} checks", *(f"- {finding}" for finding in found)])


@dataclass(frozen=True)
class Column:
    """A factor or a quantity, without gaps.

    Attributes:
        name: As the sheet has it.
        codes: A code per row for its level, or for its value in rising order.
        numbers: A quantity's values; None for a factor.
    """

    name: str
    codes: Array
    numbers: Array | None = None

    @staticmethod
    def of(column: pd.Series) -> "Column":
        """Floats are a quantity, and all else is a factor."""
        if column.dtype.kind == "f":
            return Column.of_numbers(str(column.name), column.to_numpy())
        return Column(str(column.name), pd.factorize(column.values)[0])

    @staticmethod
    def of_numbers(name: str, numbers: Array) -> "Column":
        return Column(name, np.unique(numbers, return_inverse=True)[1], numbers)

    @property
    def is_quantity(self) -> bool:
        return self.numbers is not None

    @cached_property
    def n_values(self) -> int:
        return int(self.codes.max(initial=-1)) + 1

    @property
    def ranks(self) -> Array:
        """Ties share their mean rank."""
        counts = np.bincount(self.codes)
        return (counts.cumsum() - (counts - 1) / 2)[self.codes]

    def take(self, rows: Array) -> "Column":
        """These rows, given as rising positions."""
        if len(rows) == len(self.codes):
            return self
        if self.numbers is None:
            return Column(self.name, pd.factorize(self.codes[rows])[0])
        return Column.of_numbers(self.name, self.numbers[rows])


def association(check: str, outcome: Column, column: Column, advice: str) -> list[Finding]:
    """How closely an outcome follows another column; nothing if either is constant."""
    if column.n_values < 2 or outcome.n_values < 2:
        return []
    measure, value, p = _measure(outcome, column)
    verdict = "ok" if not p < STRONG_P else "warning" if abs(value) >= STRONG and advice != DESCRIBES else "note"
    row = Finding(check, outcome.name, column.name, measure, value, p, verdict, "", advice)
    return [row._replace(finding=_associated([row]), advice="" if verdict == "ok" else advice)]


def _associated(rows: list[Finding]) -> str:
    """The sentence for the associations of one factor that share their verdict and advice."""
    first, columns = rows[0], []
    for row in rows[:_MOST_NAMED]:
        name = row.against if row.check == MISSINGNESS else f'"{row.against}"'
        columns.append(f"{name} ({row.measure} {row.value:.2f}, p = {row.p:.2g})")
    if len(rows) > _MOST_NAMED:
        columns.append(f"{len(rows) - _MOST_NAMED} more in the audit's table")
    named = series(columns)
    if first.verdict == "ok":
        return f'No clear association of "{first.factor}" with {named}.'
    strongly = "strongly associated" if first.advice == CAUSE_OR_EFFECT else "strongly confounded"
    return f'"{first.factor}" is {strongly if first.verdict == "warning" else "associated"} with {named}.'


def _measure(first: Column, second: Column) -> tuple[str, float, float]:
    if first.is_quantity and second.is_quantity:
        test = stats.spearmanr(first.codes, second.codes)
        return "Spearman's ρ", test.statistic, test.pvalue
    if first.is_quantity or second.is_quantity:
        quantity, factor = (first, second) if first.is_quantity else (second, first)
        return "rank correlation ratio", *_rank_correlation_ratio(quantity.ranks, factor.codes)
    return "Cramér's V", *_cramers_v(first.codes, second.codes)


def _rank_correlation_ratio(ranks: Array, levels: Array) -> tuple[float, float]:
    """The correlation ratio η of the ranks, and the p of the Kruskal-Wallis statistic, which is (n − 1)η²."""
    centred = ranks - ranks.mean()
    explained = (np.bincount(levels, centred) ** 2 / np.bincount(levels)).sum() / (centred @ centred)
    return float(np.sqrt(explained)), chdtrc(levels.max(), (len(ranks) - 1) * explained)


def _cramers_v(first: Array, second: Array) -> tuple[float, float]:
    """Cramér's V and the p of Pearson's χ², from the filled cells alone, since both factors may have many levels."""
    row_totals, column_totals = np.bincount(first), np.bincount(second)
    cells, counts = np.unique(first * len(column_totals) + second, return_counts=True)
    rows, columns = np.divmod(cells, len(column_totals))
    phi_squared = max((counts**2 / (row_totals[rows] * column_totals[columns])).sum() - 1, 0)
    df = len(row_totals) - 1, len(column_totals) - 1
    return np.sqrt(phi_squared / min(df)), chdtrc(df[0] * df[1], len(first) * phi_squared)
