"""What each kind of result asks of its features, in the one form that a test of sets needs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, singledispatch

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from metabostat.biology.shuffling import Layout, Scores, ShuffledTerm, overall_levels
from metabostat.core.arrays import Array
from metabostat.core.blocks import block_names
from metabostat.core.errors import InputError
from metabostat.core.outcome import Classes, Outcome, Quantities
from metabostat.design.design import Design
from metabostat.design.splits import chunks, fixed_seed
from metabostat.featurewise.adjustment import means_by, with_intercept
from metabostat.featurewise.values import after_recipe
from metabostat.models.asca.effects import ALPHA
from metabostat.models.asca.estimator import ASCA
from metabostat.preprocess import Prepared
from metabostat.workflows.compare.result import Comparison
from metabostat.workflows.design.result import DesignResult
from metabostat.workflows.features.result import FeatureFits

_SCORES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Reading:
    """Some features under one treatment of the overall level.

    Attributes:
        batches: Their scores under the real labels, and then under shuffles.
        changes: The term's levels × features: how each differs between the levels. For a slope, one row.
    """

    batches: Iterator[Scores]
    changes: pd.DataFrame


@dataclass(frozen=True)
class Term(ABC):
    """One question about every feature.

    Attributes:
        name: The column, factor or term.
        logs: Samples × features, with gaps.
        levels: Each sample's level of the term, as categories; None if the term is a slope.
        layout: Its stratum and what it is adjusted for.
        hits: The features that passed the FDR in the result.
    """

    name: str
    logs: pd.DataFrame
    levels: pd.Series | None
    layout: Layout
    hits: pd.Index

    @cached_property
    def features(self) -> pd.Index:
        """Those that can be tested."""
        if np.linalg.norm(self.layout.own) <= 1e-9 * np.linalg.norm(self.layout.columns):
            return self.logs.columns[:0]
        return self.logs.columns[ShuffledTerm(self._rows(self.logs.columns), self.layout).varies]

    @property
    def is_rotated(self) -> bool:
        return False

    @property
    def is_levelled(self) -> bool:
        """Whether a single reading already allows for an overall level that follows the term."""
        return False

    @abstractmethod
    def readings(self, features: pd.Index, count: int, seed: int) -> list[Reading]:
        """As measured; and, if the overall level follows the term, without that level too."""

    def _rows(self, features: pd.Index) -> Array:
        return self.layout.reduce(self.logs[features].to_numpy())

    def _changes(self, shuffled: ShuffledTerm, features: pd.Index) -> pd.DataFrame:
        if self.levels is None:
            return pd.DataFrame(self.layout.own.T @ shuffled.fitted, columns=features)
        rows = self.layout.observations
        levels = (self.levels if rows is None else self.levels.iloc[rows.first]).cat.remove_unused_categories()
        return pd.DataFrame(means_by(levels.cat.codes.to_numpy(), shuffled.fitted), levels.cat.categories, features)


@dataclass(frozen=True)
class LinearTerm(Term):
    """The outcome of a comparison, or a term of a formula."""

    prepared: Prepared

    @property
    def is_rotated(self) -> bool:
        return self.layout.is_rotated

    def readings(self, features: pd.Index, count: int, seed: int) -> list[Reading]:
        rows, blocks = self._rows(features), block_names(self.prepared.study.features)
        tables = [ShuffledTerm(rows, self.layout)]
        if self.prepared.guards_overall_level:
            own_blocks = np.zeros(len(features)) if blocks is None else blocks[features].to_numpy()
            if (levels := overall_levels(rows, self.layout, own_blocks)) is not None:
                tables.append(ShuffledTerm(rows, self.layout, levels))
        return [Reading(each.batches(count, seed), self._changes(each, features)) for each in tables]


@dataclass(frozen=True)
class DesignTerm(Term):
    """An effect of a designed experiment. Its scores are those of the result's own test, and have no sign."""

    asca: ASCA

    @property
    def is_levelled(self) -> bool:
        return bool(pd.notna(self.asca.table_.loc[self.name, "p_level"]))

    def readings(self, features: pd.Index, count: int, seed: int) -> list[Reading]:
        changes = self._changes(ShuffledTerm(self._rows(features), self.layout), features)
        return [Reading(self._batches(features, count, seed), changes)]

    def _batches(self, features: pd.Index, count: int, seed: int) -> Iterator[Scores]:
        typical = None
        for run in chunks(count, max(100, _SCORES_AT_ONCE // self.logs.shape[1])):
            table = self.asca.shuffled_scores(self.name, len(run), fixed_seed(seed, f"labellings {run.start}"))
            scores = table[features].to_numpy()
            typical = typical or np.median(scores.mean(axis=1)) or 1.0
            yield Scores(scores / typical)  # a later batch repeats the real labels, which then count once


@singledispatch
def terms_of(result: object) -> list[Term]:
    """The terms that a result's headline is about."""
    raise InputError(
        "enrich shuffles the labels of the samples, so it needs the result of compare_methods, analyse_design or "
        f'fit_features; got {type(result).__name__}. For a quick one, use fit_features(study, "group").'
    )


@terms_of.register
def _of_comparison(result: Comparison) -> list[Term]:
    observed = result.observed
    if result.groups is not None:
        observed = observed.astype(pd.CategoricalDtype(list(result.groups.levels)))
    hits = result.univariate.index[result.univariate["q"] < result.settings["fdr"]]
    return [outcome_term(result.prepared, observed, result.design, hits)]


def outcome_term(prepared: Prepared, observed: pd.Series, design: Design, hits: pd.Index) -> Term:
    """The term of groups, given as categories, or of a quantity.

    A comparison keeps the features that are present in some group, which favours the real labels. So the background
    here is every feature that is present in as many samples, whichever they are.
    """
    values, steps = after_recipe(prepared, design.ids)
    outcome: Outcome
    if isinstance(observed.dtype, pd.CategoricalDtype):
        outcome = Classes.of(observed.cat.codes.to_numpy(dtype=int), observed.cat.categories.to_numpy())
        levels, smallest = observed, int(np.bincount(outcome.y).min())
    else:
        outcome, levels, smallest = Quantities(observed.to_numpy(dtype=float)[:, None]), None, len(observed) // 2
    often_enough = values.table.count() >= (prepared.recipe.group_presence or 0) * smallest
    logs = _logs(values.table.loc[:, steps.usable_ & often_enough], values.scale)
    return LinearTerm(str(observed.name), logs, levels, Layout.of_outcome(outcome, design), hits, prepared)


@terms_of.register
def _of_formula(result: FeatureFits) -> list[Term]:
    matrix, logs, hits, terms = result.model_matrix, _logs(result.values, result.scale), result.hits, list[Term]()
    for name in result.asked:
        if not len(hypothesis := result.hypotheses[name]):
            continue
        columns, variables = np.linalg.pinv(hypothesis), result.variables[result.columns_behind(name)]
        is_slope = len(hypothesis) == 1 and (variables.empty or (variables.dtypes != "category").any())
        if is_slope:
            columns *= np.sign(hypothesis[0, matrix.columns.isin(result.term_columns[name])].sum()) or 1
        layout = Layout.of_term(matrix.to_numpy() @ columns, matrix.to_numpy() @ null_space(hypothesis), result.design)
        own_hits = hits.index[hits.index.isin([name], "term")].get_level_values("feature")
        terms.append(LinearTerm(name, logs, None if is_slope else _cells(variables), layout, own_hits, result.prepared))
    return terms


@terms_of.register
def _of_design(result: DesignResult) -> list[Term]:
    return design_terms(result.asca, _logs(result.values, result.scale), list(result.factors), result.design)


def design_terms(asca: ASCA, logs: pd.DataFrame, factors: list[str], design: Design) -> list[Term]:
    """Each effect of a fitted ASCA. Their layouts serve only to find the direction of a set."""
    levels, terms = {name: asca.levels_of(name).loc[logs.index] for name in asca.features_}, list[Term]()
    indicators = {name: pd.get_dummies(column).to_numpy(dtype=float) for name, column in levels.items()}
    for name, tests in asca.features_.items():
        others = [indicators[factor] for factor in factors if factor != name]
        known = with_intercept(len(logs), *others, design.nuisance.matrix)
        layout = Layout(None, indicators[name], known, np.arange(len(logs)), False, None)
        tested = logs.loc[:, logs.columns.isin(tests.index[tests["q"].notna()])]
        terms.append(DesignTerm(name, tested, levels[name], layout, tests.index[tests["q"] <= ALPHA], asca))
    return terms


def _logs(values: pd.DataFrame, scale: str) -> pd.DataFrame:
    return np.log2(values) if scale == "raw" and not (values <= 0).any(axis=None) else values


def _cells(variables: pd.DataFrame) -> pd.Series:
    """Each sample's combination of these variables, as categories in their order."""
    cells = variables.groupby(list(variables), observed=True).ngroup()
    first = variables.groupby(cells).first()
    names = [
        " / ".join(f"{each:.10g}" if isinstance(each, float) else str(each) for each in row) for row in first.values
    ]
    return pd.Series(pd.Categorical.from_codes(cells, names), variables.index)
