"""The result of `ropls_table`."""

from dataclasses import dataclass, field
from html import escape

import pandas as pd


@dataclass(frozen=True, repr=False)
class RoplsTable:
    """Everything that `ropls::opls` reports, at full precision. It prints ropls' three significant digits.

    A table that does not apply to the model is empty. Components are named p1, p2, ... and o1, o2, ...

    Attributes:
        kind: "PCA", "PLS", "PLS-DA", "OPLS" or "OPLS-DA".
        summary: `summaryDF`, with `q2_leak_free` beside `q2_ropls`.
        components: `modelDF`, with the leak-free Q2 of the model up to each row. Where ropls builds no
            model, the components that it tried.
        features: For every column of X, whether ropls drops it, its centre and divisor, and its VIPs.
        notes: Sentences on dropped features, capped counts and missing models.
        scores: T and the orthogonal T; likewise `loadings`, `weights` and `y_loadings` (C).
        rotations: W*.
        y_scores: U.
        coefficients: B, from scaled X (for OPLS, after the orthogonal filter) to scaled Y.
        responses: The centre and divisor of each column of Y.
        fitted: The fitted Y of the training rows, in its own units (0/1 for classes), and their `class`.
        predicted: The same from `predict`, for every row. Those outside `subset` are ropls' `tested`.
        outliers: The score and orthogonal distances of the diagnostic plot, their limits, and the half-axes
            of the score plot's ellipse.
        permutations: `permMN`: the summary of the real model, then that of each shuffle, with the absolute
            `correlation` of its y with the real one.
        y: The class or the one quantity of each training row.
    """

    kind: str
    summary: pd.DataFrame
    components: pd.DataFrame
    features: pd.DataFrame
    notes: tuple[str, ...]
    scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    loadings: pd.DataFrame = field(default_factory=pd.DataFrame)
    weights: pd.DataFrame = field(default_factory=pd.DataFrame)
    y_loadings: pd.DataFrame = field(default_factory=pd.DataFrame)
    rotations: pd.DataFrame = field(default_factory=pd.DataFrame)
    y_scores: pd.DataFrame = field(default_factory=pd.DataFrame)
    coefficients: pd.DataFrame = field(default_factory=pd.DataFrame)
    responses: pd.DataFrame = field(default_factory=pd.DataFrame)
    fitted: pd.DataFrame = field(default_factory=pd.DataFrame)
    predicted: pd.DataFrame = field(default_factory=pd.DataFrame)
    outliers: pd.DataFrame = field(default_factory=pd.DataFrame)
    permutations: pd.DataFrame = field(default_factory=pd.DataFrame)
    y: pd.Series | None = None

    @property
    def intercepts(self) -> pd.Series:
        """`r2y` and `q2_ropls` at no correlation, on the line from the real model through the mean of the shuffles."""
        table = self.permutations[["correlation", "r2y", "q2_ropls"]]
        real, centre = table.iloc[0], table.iloc[1:].mean()
        slopes = (real - centre) / (1 - centre["correlation"])
        return (real - slopes).drop("correlation")

    @property
    def has_model(self) -> bool:
        """False where ropls' automatic rule keeps no component."""
        return not self.scores.empty

    def __repr__(self) -> str:
        tables = (table.to_string() for table in self._shown())
        return "\n\n".join([f"{self.kind} as ropls reports it", *tables, *self.notes])

    def _repr_html_(self) -> str:
        tables = "".join(table.to_html() for table in self._shown())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        return f"<p><strong>{self.kind} as ropls reports it</strong></p>{tables}{notes}"

    def _shown(self) -> list[pd.DataFrame]:
        return [table.map(_cell) for table in (self.summary, self.components) if len(table)]


def _cell(value: float | str) -> str:
    return "" if pd.isna(value) else f"{value:.3g}" if isinstance(value, float) else str(value)
