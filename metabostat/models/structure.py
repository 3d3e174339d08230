"""What structures a table: its principal components, and the variance that each column of the sheet explains.

Each column is taken alone. Its share is the bias-corrected ε² of the analysis of variance (Kelley 1935, PNAS 21:554),
summed over the features. With repeats, the variation between and within subjects are two error strata, each with its
own correction, so a column gets no credit for merely telling subjects apart.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster import hierarchy

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError
from metabostat.core.study import Study
from metabostat.design.design import Design
from metabostat.design.fixed_effects import FixedEffects, group_means, partial_f_test
from metabostat.design.nuisance import Nuisance, find_nuisance
from metabostat.design.repeats import mostly_spans
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.kernels.nipals import ratio
from metabostat.kernels.principal import leading_axes, signs
from metabostat.kernels.scaling import Scaling
from metabostat.models.overview import PCAInput

N_COMPONENTS = 10
_MOST_ROWS, _MOST_VALUES = 5000, 1_000_000
"""The shares of a larger table come from a random sample of its subjects and features."""
_MOST_IN_MAP = 200
_FEWEST_SAMPLES = 4


@dataclass(frozen=True)
class Structure:
    """The scaled samples, as in `Overview`, against the sample sheet.

    Attributes:
        scores: For each injection, its `role` and `pc1`, `pc2` and so on. The QCs are projected in.
        explained: The share of variance of each component.
        associations: A row per (column, component): the `share` of its variance that the column explains, `p` from the
            column's own error stratum, and `q` over all rows.
        variance: A row per column, the largest first: the `share` of the table's variance that it explains alone, and
            the smallest `q` of its associations. Subjects have their variance component.
        sample_correlations: Pearson's, among at most 200 samples that were drawn at random.
        feature_correlations: The same for the features.
        shape: The samples and features of the PCA.
        shares_shape: Those from which `variance` and `associations` were estimated.
    """

    scores: pd.DataFrame
    explained: pd.Series
    associations: pd.DataFrame
    variance: pd.DataFrame
    sample_correlations: pd.DataFrame
    feature_correlations: pd.DataFrame
    shape: tuple[int, int]
    shares_shape: tuple[int, int]

    def components_of(self, column: str) -> tuple[int, ...]:
        """The numbers of the two components of which a column explains most."""
        shares = self.associations.loc[column, "share"].reset_index(drop=True)
        return tuple(sorted(shares.nlargest(2).index + 1))


def structure_of(values: PCAInput, study: Study, design: Design) -> Structure:
    """The structure of the samples in `values`, whose sheet is in `study` and whose subjects are in `design`."""
    ids, features = values.samples.axes
    scaling = Scaling.of(values.samples.to_numpy(), values.scaling)
    X, rng = scaling.apply(values.samples.to_numpy()), np.random.default_rng(0)
    loadings = leading_axes(X, N_COMPONENTS)
    loadings = loadings * signs(X, loadings)
    names = pd.Index([f"pc{number + 1}" for number in range(loadings.shape[1])], name="component")
    scores = X @ loadings
    qc_scores = pd.DataFrame(scaling.apply(values.qc.to_numpy()) @ loadings, values.qc.index, names)

    turns = rng.permutation(design.subjects.max() + 1)[design.subjects]
    rows = np.flatnonzero(turns <= np.sort(turns)[:_MOST_ROWS][-1])
    columns = _at_most(len(features), _MOST_VALUES // len(rows), rng)
    associations, shares = _against_sheet(X[np.ix_(rows, columns)], scores[rows], names, study, design.take(rows))
    mapped_rows, mapped_columns = (_at_most(count, _MOST_IN_MAP, rng) for count in X.shape)
    return Structure(
        scores=pd.concat([pd.DataFrame(scores, ids, names).assign(role="sample"), qc_scores.assign(role="qc")]),
        explained=pd.Series((scores**2).sum(axis=0) / np.vdot(X, X), names, name="share"),
        associations=associations,
        variance=shares,
        sample_correlations=_correlations(X[mapped_rows].T, ids[mapped_rows]),
        feature_correlations=_correlations(X[:, mapped_columns], features[mapped_columns]),
        shape=X.shape,
        shares_shape=(len(rows), len(columns)),
    )


def _at_most(count: int, limit: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.permutation(count)[:limit])


def _correlations(X: Array, names: pd.Index) -> pd.DataFrame:
    centred = X - X.mean(axis=0)
    unit = ratio(centred, np.linalg.norm(centred, axis=0))
    return pd.DataFrame(unit.T @ unit, names, names)


def _against_sheet(
    X: Array, scores: Array, names: pd.Index, study: Study, design: Design
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`Structure.associations` and `Structure.variance`."""
    both, k, subjects = np.hstack([scores, X]), len(names), design.subjects
    labels = design.subject_labels if subjects.max() + 1 < len(subjects) else None
    terms, found = _terms(study, design.ids, None if labels is None else labels.name), {}
    for name, term in terms.items():
        rows = design.ids.get_indexer(term.columns.index)
        found[name] = _explained(both if len(rows) == len(both) else both[rows], term, pd.factorize(subjects[rows])[0])
    if labels is not None:
        visits = [name for name, term in terms.items() if _varies_within(term, subjects)]
        leading = max(visits, key=lambda name: found[name].excess[k:].sum(), default=None)
        given = Nuisance(design.ids) if leading is None else terms[leading]
        found[str(labels.name) if labels.name in study.samples else "(subject)"] = _of_subjects(both, given, subjects)
    index = pd.MultiIndex.from_product([list(found), names], names=["column", "component"])
    by_component = {
        "share": np.ravel([np.clip(ratio(each.excess[:k], each.total[:k]), 0, 1) for each in found.values()]),
        "p": np.ravel([each.p[:k] for each in found.values()]),
    }
    associations = pd.DataFrame(by_component, index).assign(q=benjamini_hochberg(by_component["p"]))
    shares = [np.clip(ratio(each.excess[k:].sum(), each.total[k:].sum()), 0, 1) for each in found.values()]
    variance = pd.DataFrame({"share": shares}, pd.Index(list(found), name="column"), dtype=float)
    variance["q"] = associations["q"].groupby(level="column").min()
    return associations, variance.sort_values("share", ascending=False, kind="stable")


def _terms(study: Study, ids: pd.Index, subject: object) -> dict[str, Nuisance]:
    """Each column that can be a factor or a quantity, for the samples that have it. Names and free text cannot."""
    terms = {}
    for name, column in study.samples.loc[ids].items():
        if name == subject or len(known := column.dropna()) < _FEWEST_SAMPLES:
            continue
        with suppress(InputError):
            term = find_nuisance(known.to_frame(), [str(name)], study.batches)
            if term.names and (not term.factors or known.nunique() <= len(known) / 2):
                terms[str(name)] = term
    return terms


def _varies_within(term: Nuisance, subjects: Array) -> bool:
    column = term.columns.iloc[:, 0]
    return len(column) == len(subjects) and mostly_spans(pd.factorize(column)[0], subjects)


@dataclass(frozen=True)
class _Explained:
    """For each column of a table: a term's sum of squares beyond chance, the total sum of squares, and the term's p."""

    excess: Array
    total: Array
    p: Array


def _explained(X: Array, term: Nuisance, subjects: Array) -> _Explained:
    n, n_subjects = len(X), subjects.max() + 1
    means = group_means(X, subjects)
    between, p = _beyond_chance(means, _intercept(n_subjects), term.fixed_effects_of_means(subjects))
    excess = between * n / n_subjects
    if n_subjects < n:
        within, p_within = _beyond_chance(X, FixedEffects([subjects], X[:, :0]), term.fixed_effects(subjects))
        excess, p = excess + within, p_within if _varies_within(term, subjects) else p
    return _Explained(excess, n * X.var(axis=0), p)


def _of_subjects(X: Array, given: Nuisance, subjects: Array) -> _Explained:
    """The subjects' variance component by the method of moments. What changes over their visits would hide it."""
    n, sizes = len(X), np.bincount(subjects)
    excess, p = _beyond_chance(X, given.fixed_effects(), given.fixed_effects(subjects))
    return _Explained(ratio(excess * n, n - sizes @ sizes / n), n * X.var(axis=0), p)


def _intercept(n_rows: int) -> FixedEffects:
    return FixedEffects([], np.empty((n_rows, 0)))


def _beyond_chance(X: Array, reduced: FixedEffects, full: FixedEffects) -> tuple[Array, Array]:
    """The sum of squares that `full` adds, less its expectation in noise, and the p of the leading columns."""
    df_error = len(X) - full.rank
    p = partial_f_test(X[:, :N_COMPONENTS], reduced, full)[1]
    if full.rank == reduced.rank or df_error < 1:
        return np.zeros(X.shape[1]), p
    before, after = ((model.residuals(X) ** 2).sum(axis=0) for model in (reduced, full))
    return before - after - (full.rank - reduced.rank) * after / df_error, p


def ward_tree(rows: pd.DataFrame) -> dict[str, list]:
    """Ward's clustering of the rows, with gaps at 0: their order (`leaves`), and the branches that join them."""
    if len(rows) < 2:
        return {"leaves": list(range(len(rows))), "icoord": [], "dcoord": []}
    return dict(hierarchy.dendrogram(hierarchy.linkage(rows.fillna(0), "ward"), no_plot=True))


def ward_order(rows: pd.DataFrame) -> Array:
    """That order alone, which is quick for thousands of rows too."""
    return hierarchy.leaves_list(hierarchy.linkage(rows.fillna(0), "ward")) if len(rows) > 1 else np.arange(len(rows))
