"""What a whole table shows about its errors, and one feature cannot.

A formula says that the errors are alike in spread, and that a subject's samples are all equally alike. Where either is
false, FDR control fails, since it acts on the far tail. Each finding here changes the model of every feature.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.arrays import Array
from metabostat.design.splits import spans_levels
from metabostat.featurewise.adjustment import sums_by
from metabostat.featurewise.guard import MIN_FEATURES, SMALL_GROUP, UNEQUAL, typical_ratios
from metabostat.featurewise.models.linear import least_squares
from metabostat.featurewise.models.model import Model
from metabostat.featurewise.models.order import natural_ranks

UNDO = "moderate=False undoes this."
MODERATED_UP_TO = 2 * (SMALL_GROUP - 1)
"""Residual degrees of freedom: those of the largest two groups that the battery moderates."""
STRICT_BELOW = 30
"""Independent units. With fewer, a variance that is zero by chance makes false hits if it is taken for known."""
_FEW_REPEATS, _MANY_SINGLES = 20, 0.25
"""A study is partly paired if it has fewer repeats than this, and this share of subjects with a single sample."""
_MOST_FEATURES = 500
_EVIDENT_ERRORS, _LEAST_EXCESS = 3.0, 0.02
"""Standard errors over the subjects, and the excess correlation, that make some pairs of samples evidently alike."""
_MOST_ORDERED = 5
_INFLATION, _FAR_APART, _FEWEST_DF = 1.15, 2.0, (2, 8)
"""Spreads are allowed for if they inflate the variance of a difference this much, or if several levels' variances
are this far apart; and each level needs this many degrees of freedom for the two rules."""


@dataclass(frozen=True)
class Borrowed:
    """A model with what the table showed.

    Attributes:
        model: The model.
        visit_factors: The variables whose combinations within a subject got a random intercept of their own.
        serial_in: The variable along which residuals correlate.
        spread_by: The factor whose levels differ in spread.
        decisions: The same, in sentences.
    """

    model: Model
    visit_factors: tuple[str, ...] = ()
    serial_in: str | None = None
    spread_by: str | None = None
    decisions: tuple[str, ...] = ()

    def with_finding(self, model: Model, sentence: str, **finding: Any) -> "Borrowed":
        return replace(self, model=model, decisions=(*self.decisions, f"{sentence}; {UNDO}"), **finding)


def borrow(model: Model, values: Array, variables: pd.DataFrame) -> Borrowed:
    """Fit the model's errors to the table.

    Args:
        model: As the formula has it.
        values: Samples × features.
        variables: Samples × what is asked about: categories for factors, and floats for quantities.
    """
    some = values[:, :: 1 + values.shape[1] // _MOST_FEATURES]
    found = _allow_for_spreads(Borrowed(model), some, variables.select_dtypes("category"))
    if model.subjects is not None:
        found = _allow_for_series(_allow_for_visits(found, some, variables), some, variables)
        found = replace(found, model=replace(found.model, strict_df=model.n_replicates < STRICT_BELOW))
        sizes = np.bincount(model.subjects)
        if 0 < (sizes - 1).sum() < _FEW_REPEATS and (sizes == 1).mean() >= _MANY_SINGLES:
            sentence = "Only a few subjects were measured again, so standard errors got Kenward and Roger's widening"
            return found.with_finding(replace(found.model, strict_df=True, widened=True), sentence)
        return found
    is_small = len(model.matrix) - np.linalg.matrix_rank(model.matrix) <= MODERATED_UP_TO
    if is_small and values.shape[1] >= MIN_FEATURES:
        sentence = "The study is small, so each feature's variance was moderated towards the table's, as in limma"
        return found.with_finding(found.model.moderated_on(values), sentence)
    return found


def _allow_for_spreads(found: Borrowed, values: Array, factors: pd.DataFrame) -> Borrowed:
    if factors.empty or values.shape[1] < MIN_FEATURES:
        return found
    fitted = least_squares(values, found.model.matrix, columns=slice(0))
    squares = np.nan_to_num(fitted.residuals.T) ** 2 * (fitted.fits.reason == "")
    freedom = ~np.isnan(values) * (1 - (fitted.basis.vectors**2).sum(axis=1))[:, None]
    for name, column in factors.items():
        member = np.eye(len(column.cat.categories))[column.cat.codes].T
        df, sizes = member @ freedom, member.sum(axis=1)
        variances = member @ squares / np.maximum(df, 1)
        if found.model.subjects is not None:  # a subject's samples know little more about the spread than one does
            df *= ((sums_by(found.model.subjects, member.T) > 0).sum(axis=0) / sizes)[:, None]
        usable = (df >= 1).all(axis=0)
        ratios = typical_ratios(variances[:, usable], df[:, usable])
        if ratios is None:
            continue
        apart, least_df = ratios.max() / ratios.min(), np.median(df, axis=1).min().round(6)
        inflation = np.average(ratios, weights=1 / sizes) / np.average(ratios, weights=sizes)
        small_is_noisy = apart >= UNEQUAL and inflation >= _INFLATION and least_df >= _FEWEST_DF[0]
        if small_is_noisy or (len(sizes) > 2 and apart >= _FAR_APART and least_df >= _FEWEST_DF[1]):
            sentence = (
                f'The variance differs up to {apart:.1f}-fold between the levels of "{name}", so samples were weighted '
                "by their level's precision"
            )
            spreads = np.sqrt(ratios / ratios.mean())[column.cat.codes]
            return found.with_finding(replace(found.model, spreads=spreads), sentence, spread_by=str(name))
    return found


def _allow_for_visits(found: Borrowed, values: Array, variables: pd.DataFrame) -> Borrowed:
    """A subject's samples that share a level, such as a period of a crossover or the injections of one visit."""
    model, subjects = found.model, found.model.subjects
    if subjects is None or model.clusters is not None:
        return found
    within: dict[tuple[str, ...], Array] = {
        (str(name),): pd.factorize(column)[0] for name, column in _within(variables, subjects).items()
    }
    if len(within) > 1:
        within[sum(within, ())] = np.unique(np.column_stack(list(within.values())), axis=0, return_inverse=True)[1]
    visits = {name: pd.factorize(subjects * len(codes) + codes)[0] for name, codes in within.items()}
    visits = {name: codes for name, codes in visits.items() if np.mean(np.bincount(codes)[codes] > 1) >= 0.5}
    if not visits:
        return found
    likeness = _Likeness(model, subjects, values)
    evidence = {name: likeness.evidence(partial(_in_same_visit, codes)) for name, codes in visits.items()}
    name = max(evidence, key=evidence.__getitem__)
    if not evidence[name]:
        return found
    visit = ":".join(name)
    sentence = f'A subject\'s samples are more alike within one "{visit}", so each of those got a random intercept too'
    return found.with_finding(replace(model, subjects=visits[name], clusters=subjects), sentence, visit_factors=name)


def _allow_for_series(found: Borrowed, values: Array, variables: pd.DataFrame) -> Borrowed:
    model, subjects = found.model, found.model.subjects
    if subjects is None or np.bincount(subjects).max() < 3:
        return found
    orders = [
        (str(name), visits)
        for name, column in _within(variables, subjects).items()
        if not pd.MultiIndex.from_arrays([subjects, column]).has_duplicates
        for visits in _possible_orders(column, subjects)
    ]
    if not orders:
        return found
    likeness = _Likeness(model, subjects, values)
    evidence = [likeness.evidence(partial(_at_visit_before, subjects, visits)) for _, visits in orders]
    if not max(evidence):
        return found
    name, visits = orders[int(np.argmax(evidence))]
    sentence = (
        f"A subject's samples are more alike the closer they are in \"{name}\", so each feature's residuals got an "
        "AR(1) correlation"
    )
    return found.with_finding(replace(model, visits=visits), sentence, serial_in=name)


def _within(variables: pd.DataFrame, subjects: Array) -> pd.DataFrame:
    varies = [spans_levels(pd.factorize(column)[0], subjects).mean() >= 0.5 for _, column in variables.items()]
    return variables.loc[:, varies]


def _possible_orders(column: pd.Series, subjects: Array) -> Iterator[Array]:
    """Each sample's place in its series. The order of a few named levels, such as pre, mid and post, is searched."""
    codes, levels = pd.factorize(column, sort=True)
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
        if (ranks := natural_ranks(levels)) is not None:
            codes = ranks[codes]
        elif len(levels) <= _MOST_ORDERED:
            yield from (np.array(order)[codes] for order in permutations(range(len(levels))) if order[0] < order[-1])
            return
    is_schedule = len(levels) <= 2 * np.bincount(subjects).max()
    yield codes if is_schedule else pd.Series(codes).groupby(subjects).rank().to_numpy(dtype=int)


def _in_same_visit(visits: Array, table: Array) -> Array:
    return sums_by(visits, table)[visits] - table


def _at_visit_before(subjects: Array, visits: Array, table: Array) -> Array:
    slots = subjects * (visits.max() + 2) + visits
    before = pd.Index(slots).get_indexer(slots - 1)
    return table[before] * (before >= 0)[:, None]


class _Likeness:
    """Each feature's standardised residuals, less its subjects' means."""

    def __init__(self, model: Model, subjects: Array, values: Array) -> None:
        self._subjects = subjects
        fits = replace(model, subjects=subjects, clusters=None).fit(values)
        fitted = fits.reason == ""
        residuals = (values - model.matrix @ fits.coefficients.T)[:, fitted] / np.sqrt(fits.variance[fitted])
        if model.spreads is not None:
            residuals /= model.spreads[:, None]
        self._seen = (~np.isnan(residuals)).astype(float)
        counts, residuals = sums_by(subjects, self._seen), np.nan_to_num(residuals)
        self._residuals = (residuals - (sums_by(subjects, residuals) / np.maximum(counts, 1))[subjects]) * self._seen
        # If a subject's rows are all equally alike, this is the expected product of any two of them.
        self._expected = -(sums_by(subjects, self._residuals**2) / np.maximum(counts * (counts - 1), 1))[subjects]

    def evidence(self, partners: Callable[[Array], Array]) -> float:
        """By how many standard errors some pairs are more alike than a subject's others, or 0 if that is in doubt.

        The error is taken over subjects, so that features which move together cannot feign certainty.

        Args:
            partners: From samples × features to the sums over the samples that each is paired with.
        """
        n_pairs = self._seen * partners(self._seen)
        excess = (self._residuals * partners(self._residuals) - self._expected * n_pairs).sum(axis=1)
        totals = np.bincount(self._subjects, excess)[np.bincount(self._subjects, n_pairs.sum(axis=1)) > 0]
        if len(totals) < 3 or not totals.sum() > _LEAST_EXCESS * n_pairs.sum():
            return 0.0
        errors = totals.mean() / totals.std(ddof=1) * np.sqrt(len(totals))
        return float(errors) if errors > _EVIDENT_ERRORS else 0.0
