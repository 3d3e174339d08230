"""What a benchmark returns."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from metabostat.core.result import Result


@dataclass(frozen=True, repr=False)
class Benchmark(Result):
    """Methods, each a recipe and an arm, compared over studies. A study's `score` is its AUC, or a quantity's Q2.

    Attributes:
        headline: The answer, in sentences.
        table: One row per `study`, `recipe` and `arm`: the held-out `q2` and `auc`, `n_selected` from all samples,
            the selection's `stability` across folds, the `seconds` of cross-validation, the `score` and its `rank`.
        ranks: One row per `recipe` and `arm`, the best first: its `mean_rank`, its mean `q2` and `auc`, the studies
            that it `wins`, and its `seconds` in all.
        pairwise: Every two methods within each study, compared fold by fold as in `compare_methods`.
        overall: Every two methods over the studies: the mean `difference` in score, the studies in which the first is
            `ahead` and `behind`, and the signed-rank test's `p` with Holm's `p_holm`.
        best: The (recipe, arm) that beats every other, or None if none does.
        decisions: What the defaults did to each study.
        notes: What was skipped or noticed.
        settings: The arguments of the call, as plain data.
    """

    call: ClassVar[str] = "benchmark"
    cannot_repeat: ClassVar[tuple[str, ...]] = ("A benchmark has several studies. Keep your script.",)

    headline: tuple[str, ...]
    table: pd.DataFrame
    ranks: pd.DataFrame
    pairwise: pd.DataFrame
    overall: pd.DataFrame
    best: tuple[str, str] | None
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    settings: dict[str, Any]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        return {"Methods": self.ranks.dropna(axis=1, how="all")}

    def method_name(self, recipe: str, arm: str) -> str:
        """A method in words, with its recipe only if there are several."""
        return method_name(self.table, recipe, arm)


def method_name(table: pd.DataFrame, recipe: str, arm: str) -> str:
    return arm if table["recipe"].nunique() == 1 else f"{arm} ({recipe})"
