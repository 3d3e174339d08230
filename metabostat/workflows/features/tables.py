"""The tests of terms, coefficients and marginal means, as tables with a row per test and feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.featurewise.formula.matrix import ModelMatrix
from metabostat.featurewise.formula.parsing import Term, label
from metabostat.featurewise.level import Discoveries, Level, beyond_level
from metabostat.featurewise.marginal import MarginalMeans, names_of
from metabostat.featurewise.models.fits import Fits, TTests
from metabostat.featurewise.terms import TermTests
from metabostat.workflows.features.fitting import Columns, Fitted

NOT_ESTIMABLE = "its rows cannot estimate this"
TOO_RARE = "present in too few samples"
_T_COLUMNS = ("estimate", "se", "df", "low", "high", "t", "p")
_F_COLUMNS = ("f", "df", "df_residual", "p")
_OF_TERMS = "term_"


@dataclass(frozen=True)
class Levelled:
    """The overall level that follows a term, and the table without it."""

    level: Level
    fitted: Fitted


@dataclass(frozen=True)
class Tester:
    """Everything that is needed to test a hypothesis in every feature.

    Attributes:
        matrix: The fixed part of the model.
        term_tests: Its terms' hypotheses.
        fitted: The features that passed the filters.
        features: Those and the ones that were too rare, which keep their rows.
        is_fitted: Which of `features` are in `fitted`.
        levelled: For each term that the overall level follows.
        fdr: What counts as a hit.
    """

    matrix: ModelMatrix
    term_tests: TermTests
    fitted: Fitted
    features: pd.Index
    is_fitted: Array
    levelled: Mapping[Term, Levelled]
    fdr: float

    def model_tables(self) -> tuple[pd.DataFrame, pd.DataFrame, Columns]:
        """The terms, the coefficients, and each fitted feature's `n`, `variance`, `components` and `reason`."""
        reader, terms = partial(_read_model, self.term_tests), self.matrix.formula.terms
        found = self.fitted.read(reader)
        again = {term: each.fitted.read(reader) for term, each in self.levelled.items()}
        of_terms = [_term_beyond_level(found, again.get(term), place) for place, term in enumerate(terms)]
        by_label = {label(term): again[behind] for term in terms if (behind := self._levelled_term(term))}
        of_coefficients = [
            _beyond_level(found, by_label.get(term), place) for place, term in enumerate(self.matrix.term_of)
        ]
        tests = {name: found[_OF_TERMS + name] for name in _F_COLUMNS} | {"reason": found["reason"]}
        return (
            self._table(pd.DataFrame({"term": map(label, terms)}), tests, _F_COLUMNS, of_terms),
            self._table(pd.DataFrame({"coefficient": self.matrix.table.columns}), found, _T_COLUMNS, of_coefficients),
            found,
        )

    def mean_table(self, means: MarginalMeans, features: Array | None = None) -> pd.DataFrame:
        """Marginal means with their intervals, for all features or for a mask of fitted ones."""
        found = self.fitted.read(partial(_read_means, means), None if features is None else features[self.is_fitted])
        return self._table(means.labels, found, _T_COLUMNS[:-2], features=features)

    def contrast_table(self, differences: MarginalMeans, compared: Sequence[str]) -> pd.DataFrame:
        """Differences of marginal means between the levels of the variables `compared`."""
        reader, variables = partial(_read_means, differences), self.matrix.variables
        named = [name for name, variable in variables.items() if set(names_of(variable)) & set(compared)]
        term = next(filter(None, (self._levelled_term((name,)) for name in named)), None)
        found, again = self.fitted.read(reader), None if term is None else self.levelled[term].fitted.read(reader)
        beyond = [_beyond_level(found, again, place) for place in range(len(differences.labels))]
        return self._table(differences.labels, found, _T_COLUMNS, beyond)

    def _levelled_term(self, term: Term) -> Term | None:
        """Whose overall level an effect of this term must be told from: its own, or an interaction's."""
        return min((other for other in self.levelled if set(term) <= set(other)), key=len, default=None)

    def _table(
        self,
        labels: pd.DataFrame,
        found: Columns,
        names: Sequence[str],
        beyond_level: Sequence[Array | None] = (),
        features: Array | None = None,
    ) -> pd.DataFrame:
        """A row for each row of `labels` and each feature, with q-values within each label if there is a p."""
        columns = {name: found[name].T for name in names}
        if "p" in columns:
            families = [Discoveries.of(*each, self.fdr) for each in zip(columns["p"], beyond_level, strict=True)]
            columns["q"] = np.array([family.q for family in families])
            columns["follows_overall_level"] = np.array([family.follows_overall_level for family in families])
        unexplained = np.isnan(columns["df"]) & (found["reason"] == "")
        columns["reason"] = np.where(unexplained, NOT_ESTIMABLE, found["reason"])
        shown = self.features if features is None else self.features[features]
        if features is None:
            columns = {name: self.with_rare_features(column) for name, column in columns.items()}
        factors = [pd.factorize(column) for _, column in labels.items()]
        index = pd.MultiIndex(
            [*(levels for _, levels in factors), shown],
            [*(codes.repeat(len(shown)) for codes, _ in factors), np.tile(np.arange(len(shown)), len(labels))],
            names=[*labels.columns, "feature"],
        )
        return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)

    def with_rare_features(self, found: Array) -> Array:
        """An array whose last axis is the fitted features, with blanks for the others."""
        blank = {"f": np.nan, "b": False, "O": TOO_RARE}[found.dtype.kind]
        whole = np.full((*found.shape[:-1], len(self.features)), blank, found.dtype)
        whole[..., self.is_fitted] = found
        return whole


def _t_columns(tests: TTests, fits: Fits) -> Columns:
    low, high = tests.interval()
    estimate = np.where(np.isnan(tests.df), np.nan, tests.estimate)
    values = (estimate, tests.se, tests.df, low, high, tests.t, tests.p)
    return dict(zip(_T_COLUMNS, values, strict=True)) | {"reason": fits.reason}


def _read_means(means: MarginalMeans, fits: Fits, values: Array) -> Columns:
    return _t_columns(means.test(fits, values), fits)


def _read_model(term_tests: TermTests, fits: Fits, values: Array) -> Columns:
    found = _t_columns(fits.t_tests(), fits) | {"variance": fits.variance, "components": fits.components}
    found |= {_OF_TERMS + name: column for name, column in term_tests.test(fits, values).items()}
    return found | {f"effect_{place}": fits.estimates(rows) for place, rows in enumerate(term_tests.orthonormal)}


def _beyond_level(found: Columns, again: Columns | None, place: int) -> Array | None:
    if again is None:
        return None
    agree = found["estimate"][:, place] * again["estimate"][:, place] > 0
    return beyond_level(found["p"][:, place], again["p"][:, place], agree)


def _term_beyond_level(found: Columns, again: Columns | None, place: int) -> Array | None:
    if again is None:
        return None
    agree = np.nansum(found[f"effect_{place}"] * again[f"effect_{place}"], axis=1) >= 0
    return beyond_level(found[_OF_TERMS + "p"][:, place], again[_OF_TERMS + "p"][:, place], agree)
