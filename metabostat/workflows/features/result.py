"""The result of `fit_features`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.core.names import display_names
from metabostat.core.sheet import as_names
from metabostat.featurewise.formula.analysis import FormulaAnalysis
from metabostat.featurewise.formula.exposure import ExposureAnalysis
from metabostat.featurewise.formula.parsing import label
from metabostat.featurewise.hypotheses import Columns
from metabostat.featurewise.marginal import MarginalMeans, names_of
from metabostat.featurewise.testing import TOO_RARE, ModelFit, long_table, test_features
from metabostat.preprocess import Audit
from metabostat.resampling.parallel import one_blas_thread
from metabostat.workflows.shared import StudyResult

Names = str | Sequence[str] | None
_N_LEADING = 8


@dataclass(frozen=True, repr=False)
class FormulaFits(StudyResult):
    """What every result of `fit_features` has.

    Attributes:
        coefficients: Rows (coefficient, feature): `estimate`, `se`, `df`, the 95% limits `low` and `high`, `t`, `p`,
            `q`, `hit`, `follows_overall_level` and `reason`.
        variables: Samples × the columns behind those terms, as categories or floats.
        compounds: Which features are ions of one compound; see `group_features`.
        cautions: The sentences of the headline that qualify the answer.
        model: "default", "classical" for `lm` or lmerTest, or "moderated" for limma.
        engines: Whether the "models" were fitted by "native" code or by "r".
        asked: The terms that the headline is about: all but blocks, such as site or pair, and an outcome's covariates.
    """

    call: ClassVar[str] = "fit_features"

    coefficients: pd.DataFrame
    variables: pd.DataFrame
    compounds: pd.DataFrame
    cautions: tuple[str, ...]
    audit: Audit
    model: str
    engines: dict[str, str]
    asked: tuple[str, ...]
    fit: ModelFit
    question: FormulaAnalysis | ExposureAnalysis
    _term_tests: Columns
    _by_feature: Columns

    @cached_property
    def features(self) -> pd.DataFrame:
        """A row per feature: its `n`, what its model says of it, such as its standard deviations, and `reason`."""
        analysis, usable = self.analysis, self.analysis.steps.usable_
        columns = {name: self._by_feature[name] for name in sorted(self._by_feature, key="reason".__eq__)}
        table = pd.DataFrame(columns, self.values.columns)
        if len(table) < usable.sum():
            blanks = {"reason": TOO_RARE, "firth": False, "below_limit": False}
            table = table.reindex(analysis.measured.columns[usable]).fillna(blanks).infer_objects()
        table.insert(0, "n", analysis.n_present[usable])
        return table.rename_axis("feature")

    @cached_property
    def terms(self) -> pd.DataFrame:
        """Rows (term, feature): `f`, `df`, `df_residual`, `p`, `q`, `hit`, `follows_overall_level`, and the `reason`
        why there is no test."""
        return long_table(self._term_tests, self.question.terms.labels, self.values.columns, self.features.index)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per term: its `df`, `n_tested`, `n_hits`, and the `n_follow_level` that follow the level."""
        tests, hypotheses = self._term_tests, self.question.terms
        flags = {
            "n_tested": ~np.isnan(tests["p"]),
            "n_hits": tests["hit"],
            "n_follow_level": tests["follows_overall_level"],
        }
        counts = {name: each.sum(axis=0) for name, each in flags.items()}
        return pd.DataFrame(
            {"df": list(map(len, hypotheses.rows))} | counts, pd.Index(hypotheses.labels["term"], name="term")
        )

    def parts(self) -> dict[str, object]:
        return {
            "summary": self.summary,
            "terms": self.terms,
            "coefficients": self.coefficients,
            "features": self.features,
        } | super().parts()

    @property
    def formula(self) -> str:
        """As it was fitted, with what the defaults added."""
        return self.question.formula

    @property
    def scale(self) -> str:
        """The intensity scale of `values`."""
        return self.analysis.scale_or_glog

    @property
    def term_columns(self) -> dict[str, list[str]]:
        """The coefficients of each term."""
        matrix = self.question.matrix
        return {term: list(matrix.table.columns[matrix.term_of == term]) for term in self.summary.index}

    @property
    def hits(self) -> pd.DataFrame:
        """The rows of `terms` that pass the false discovery rate, the strongest first; blocks are left out."""
        terms = self.terms[self.terms.index.isin(self.asked, "term")]
        return terms[terms["hit"]].sort_values(["q", "p"], kind="stable")

    def ranked(self, term: str | None = None) -> pd.Series:
        """Each fitted feature's q for a term, or its smallest among the terms asked about; the best supported first."""
        if term is not None and term not in self.summary.index:
            raise InputError(f'The model has no term "{term}". It has {listed(self.summary.index)}.')
        rows = self.terms[self.terms.index.isin(self.asked if term is None else [term], "term")]
        best = rows[["q", "p"]].groupby("feature").min().loc[self.values.columns]
        return best.sort_values(["q", "p"], kind="stable")["q"]


@dataclass(frozen=True, repr=False)
class FeatureFits(FormulaFits):
    """One model for each feature. Estimates are on the scale of `values`, which is log2 for raw intensities."""

    question: FormulaAnalysis

    @property
    def model_matrix(self) -> pd.DataFrame:
        """Samples × coefficients."""
        return self.question.matrix.table

    @property
    def reference_levels(self) -> dict[str, str]:
        """The level of each unordered factor from which its coefficients are measured."""
        factors = [variable for variable in self.question.matrix.variables.values() if variable.is_factor]
        return {variable.label: variable.levels[0] for variable in factors if not variable.values.cat.ordered}

    def columns_behind(self, term: str) -> list[str]:
        """The columns of `variables` that a term reads."""
        matrix = self.question.matrix
        names = next(each for each in matrix.formula.terms if label(each) == term)
        columns = dict.fromkeys(column for name in names for column in names_of(matrix.variables[name]))
        return [column for column in columns if column in self.variables]

    @property
    def hypotheses(self) -> dict[str, Array]:
        """For each term, the rows × coefficients that its test sets to zero in a feature without gaps."""
        return dict(zip(self.summary.index, self.question.terms.rows, strict=True))

    def means(
        self,
        factor: str | Sequence[str],
        by: Names = None,
        *,
        at: Mapping[str, Any] | None = None,
        features: Names = None,
    ) -> pd.DataFrame:
        """Marginal means, as R's `emmeans(model, ~ factor | by)` gives them.

        The levels of other factors get equal weights, and other quantities stand at their mean.

        Args:
            factor: One or more variables of the formula. A quantity is taken at each of its values, if they are few.
            by: Further variables, which come first in the index.
            at: {variable: values}, to choose where a variable is taken, or what it is averaged over.
            features: IDs; left out, all.

        Returns:
            Rows (by, factor, feature): `estimate`, `se`, `df`, the 95% limits `low` and `high`, and `reason`.

        Examples:
            >>> import metabostat as ms
            >>> fit = ms.fit_features(ms.datasets.simulate_visits(n_features=30), "group * time + (1 | subject)")
            >>> fit.means("group", by="time", features="m0001").shape
            (8, 6)
        """
        if features is not None and (not len(features) or not set(as_names(features)) <= set(self.values)):
            raise InputError(f"features must be among the columns of values; got {features!r}.")
        names = (
            self.features.index
            if features is None
            else self.features.index.intersection(as_names(features), sort=False)
        )
        return self._test(self._grid(factor, by, at), names, asked=False)[
            ["estimate", "se", "df", "low", "high", "reason"]
        ]

    def contrasts(
        self, factor: str | Sequence[str], by: Names = None, *, at: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """Every difference between two marginal means of `factor`, within each level of `by`.

        It is emmeans's `contrast(means, "revpairwise", adjust="none")`: a later level less an earlier one, named
        "treated - control". The arguments are those of `means`.

        Returns:
            Rows (by, contrast, feature) with the columns of `coefficients`. q is within each contrast.

        Examples:
            >>> import metabostat as ms
            >>> fit = ms.fit_features(ms.datasets.simulate_visits(n_features=30), "group * time + (1 | subject)")
            >>> fit.contrasts("group", by="time").index[0]
            ('t0', 'treated - control', 'm0001')
        """
        return self._test(self._grid(factor, by, at).differences(as_names(by)), self.features.index, asked=True)

    def effects(self, term: str) -> pd.DataFrame | None:
        """The size of what a term's test finds: in each feature, the contrast of that term with the smallest p.

        Unlike a coefficient, a contrast is averaged over the factors that the term interacts with, as the test is.

        Returns:
            By feature: the `contrast` in words, its `estimate`, and its 95% limits `low` and `high`, which do not
            allow for its having been chosen. None for a curve, a nested term or one with empty cells.

        Examples:
            >>> import metabostat as ms
            >>> fit = ms.fit_features(ms.datasets.simulate_visits(n_features=30), "group * time + (1 | subject)")
            >>> fit.effects("group")["contrast"].iloc[0]
            'treated against control'
        """
        check_choice("term", term, self.summary.index)
        if (hypotheses := self.question.contrasts_of(term)) is None:
            return None
        with one_blas_thread():
            tests = test_features(self.fit, hypotheses).dropna(subset="p")
        clearest = tests.sort_values("p", kind="stable").reset_index().drop_duplicates("feature").set_index("feature")
        return clearest[["contrast", "estimate", "low", "high"]].reindex(self.features.index)

    def _test(self, means: MarginalMeans, features: pd.Index, *, asked: bool) -> pd.DataFrame:
        with one_blas_thread():
            hypotheses = self.question.marginal(means, asked=asked)
            return test_features(self.fit, hypotheses, fdr=self.settings["fdr"], features=features)

    def _grid(self, factor: Names, by: Names, at: Mapping[str, Any] | None) -> MarginalMeans:
        if not isinstance(at, Mapping | None) or not as_names(factor):
            raise InputError('Name a variable, and give at= as a dict, as in contrasts("group", at={"age": 50}).')
        return MarginalMeans.of(self.question.matrix, [*as_names(by), *as_names(factor)], at or {})

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        summary = self.summary if self.summary["n_follow_level"].any() else self.summary.drop(columns="n_follow_level")
        tables = {f"Terms of {self.formula}": summary}
        if len(hits := self.hits.head(_N_LEADING)):
            names = display_names(self.study.features).to_dict()
            shown = hits[["f", "df", "df_residual", "p", "q"]]
            tables["Leading hits"] = shown.rename(index=names, level="feature")
        return tables
