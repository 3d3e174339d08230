"""ANOVA-simultaneous component analysis, by least squares, so that it also suits unbalanced designs."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, check_count
from metabostat.core.factors import Factorial, Names, Ordinals, find_factorial
from metabostat.models.asca import effects
from metabostat.models.inputs import Scaling, Table, read_table
from metabostat.models.structured.estimator import CENTRED_SCALINGS, canonical_units, read_sheet
from metabostat.preprocess import KNNImputer


class ASCA(BaseEstimator):
    """Split the variation of a table into the effects of a design, and summarise each by principal components.

    Args:
        categorical: Sheet columns that are factors.
        ordinal: Further factors, as in `StructuredPLS`. ASCA keeps their order, and fits a mean for each level.
        n_components: The most components per effect.
        max_order: The most factors in one interaction; 1 fits main effects only.
        ss_type: 3 adjusts each effect for all others, and 2 for those that do not contain it. Left out, it is 3,
            or 2 where empty cells leave type 3 undefined. In a balanced design they are equal.
        scaling: "center", "uv", "pareto", "vast", "range" or "level".
        n_permutations: Permutations of the residuals of the model without the effect (Freedman-Lane).
        random_state: Their seed.

    Attributes:
        table_: One row per effect, and "residual": `df`, `sum_of_squares` (summed over features), its `share` of
            the total, the pseudo-`f`, and `p`: the larger of `p_pseudo_f` and `p_unequal_spreads`, which allows each
            cell its own variance. Shares add up to 1 only in a balanced design.
        scores_: For each effect, samples × components: the effect with the residuals added, on its loadings.
        effect_scores_: The same without the residuals.
        loadings_: For each effect, features × components.
        explained_: For each effect, the share of it that each component holds.
        features_: For each effect, a table by feature, strongest first: `share` of the effect's sum of squares,
            and the `f`, `p` and `q` (Benjamini-Hochberg) of that feature's own ANOVA. From 20 features on, p is
            raised where the cells' typical spreads differ.
        null_: The pseudo-F of each permutation and effect.
        ss_type_: The type used.
        notes_: Sentences on what was averaged, imputed or could not be estimated.
    """

    def __init__(
        self,
        categorical: Names = (),
        ordinal: Ordinals = (),
        n_components: int = 2,
        *,
        max_order: int = 2,
        ss_type: int | None = None,
        scaling: str = "center",
        n_permutations: int = 999,
        random_state: int | None = 0,
    ) -> None:
        self.categorical = categorical
        self.ordinal = ordinal
        self.n_components = n_components
        self.max_order = max_order
        self.ss_type = ss_type
        self.scaling = scaling
        self.n_permutations = n_permutations
        self.random_state = random_state

    def fit(self, X: Any, y: pd.DataFrame, groups: Any = None) -> Self:
        """Fit and test every effect.

        Args:
            X: Samples in rows. Tests skip gaps (NaN); sums of squares and scores fill them from the nearest rows.
            y: The sample sheet, matched to the rows of a DataFrame by ID.
            groups: The subject of each row. Its repeats in one cell are averaged, and each effect is tested
                between or within subjects, as it varies.
        """
        check_choice("scaling", self.scaling, CENTRED_SCALINGS)
        for name, least in (("n_components", 1), ("max_order", 1), ("n_permutations", 0)):
            check_count(name, getattr(self, name), least)
        table = read_table(X, min_rows=2)
        order, units = canonical_units(X, table, groups)
        design = find_factorial(read_sheet(y, X, table.rows).iloc[order], self.categorical, self.ordinal)
        if "residual" in design.names:
            raise InputError('A factor cannot be called "residual", which is a row of the ANOVA table. Rename it.')
        self.notes_: list[str] = []
        observed, complete = self._scaled(table.values[order])
        visits, visit_of = np.unique(np.column_stack([units, design.cell_of]), axis=0, return_inverse=True)
        visit_of = visit_of.ravel()
        if len(visits) < len(units):
            self.notes_.append(f"ASCA averaged repeat injections: {len(units)} rows became {len(visits)}.")
        means = effects.group_means(complete, visit_of)
        observed = means if observed is complete else effects.group_means(observed, visit_of)
        terms = self._terms(design, visits[:, 1])
        tests = {name: self._test(name, term, observed, design, visits) for name, term in terms.items()}
        self.features_ = {name: _feature_table(test, table.columns) for name, test in tests.items()}
        self.null_ = pd.DataFrame({name: test.null for name, test in tests.items()}).rename_axis("permutation")
        self._decompose(terms, means, complete, visit_of, order, table)
        self.table_["f"] = pd.Series({name: test.statistic for name, test in tests.items()})
        both = pd.DataFrame(
            [(test.p_pseudo_f, test.p_unequal_spreads) for test in tests.values()],
            list(tests),
            ["p_pseudo_f", "p_unequal_spreads"],
        )
        self.table_[["p", *both]] = pd.concat([both.max(axis=1), both], axis=1).reindex(self.table_.index).to_numpy()
        return self

    def _test(self, name: str, term: effects.Term, X: Array, design: Factorial, visits: Array) -> effects.EffectTest:
        test = effects.freedman_lane(X, term, visits[:, 0], self.n_permutations, self.random_state)
        if test.df.any() or self.ss_type is not None:
            return test
        # Copies of one row under several labels leave their cells empty for this test, and type 3 undefined.
        terms = effects.terms_of(effects.model_columns(design, visits[:, 1], self.max_order), 2)
        term = next(each for each in terms if each.factors == term.factors)
        test = effects.freedman_lane(X, term, visits[:, 0], self.n_permutations, self.random_state)
        if test.df.any():
            self.notes_.append(f'ASCA tested "{name}" by type 2 sums of squares, since some cells cannot inform on it.')
        return test

    def _scaled(self, values: Array) -> tuple[Array, Array]:
        observed = Scaling.of(values, self.scaling).apply(values)
        if not np.isnan(observed).any():
            return observed, observed
        self.notes_.append("ASCA's tests use observed values only; its shares and scores include imputed ones.")
        filled = KNNImputer().fit_transform(values)
        return observed, Scaling.of(filled, self.scaling).apply(filled)

    def _terms(self, design: Factorial, cell_of: Array) -> dict[str, effects.Term]:
        for order in range(min(self.max_order, len(design.factors)), 0, -1):
            columns = effects.model_columns(design, cell_of, order)
            full = np.hstack(list(columns.values()))
            rank = effects.basis(full).shape[1]
            if rank < len(full) or order == 1:
                break
            self.notes_.append(f"Without replicates, interactions of {order} factors cannot be told from noise.")
        if self.ss_type not in (None, 2, 3):
            raise InputError(f"ss_type={self.ss_type!r} is not known. Use 2, 3 or None.")
        if self.ss_type == 3 and rank < full.shape[1]:
            raise InputError("Type 3 sums of squares are not defined for a design with empty cells. Use ss_type=2.")
        self.ss_type_ = self.ss_type or (3 if rank == full.shape[1] else 2)
        terms = effects.terms_of(columns, self.ss_type_)
        return {" × ".join(design.names[i] for i in term.factors): term for term in terms}

    def _decompose(
        self, terms: dict[str, effects.Term], means: Array, rows: Array, visit_of: Array, order: Array, table: Table
    ) -> None:
        full = effects.basis(next(iter(terms.values())).full)
        fitted = full.T @ means
        total, back = np.vdot(means, means) - len(means) * (means.mean(axis=0) ** 2).sum(), np.argsort(order)
        self.scores_, self.effect_scores_, self.loadings_, self.explained_, found = {}, {}, {}, {}, []
        for name, term in terms.items():
            own = effects.basis(term.own, effects.basis(term.reduced))
            along = own.T @ means
            found.append((name, own.shape[1], (along**2).sum()))
            if not own.shape[1]:
                self.notes_.append(f'The cells that exist do not separate "{name}" from the other effects.')
                continue
            scores, loadings, shares = _components(term, own, along, self.n_components)
            names = [f"pc{number + 1}" for number in range(len(shares))]
            residuals = rows @ loadings - (full @ (fitted @ loadings))[visit_of]
            self.effect_scores_[name] = pd.DataFrame(scores[visit_of][back], table.rows, names)
            self.scores_[name] = pd.DataFrame((scores[visit_of] + residuals)[back], table.rows, names)
            self.loadings_[name] = pd.DataFrame(loadings, table.columns, names)
            self.explained_[name] = pd.Series(shares, names, name="explained")
        found.append(("residual", len(means) - full.shape[1], max(np.vdot(means, means) - (fitted**2).sum(), 0)))
        self.table_ = pd.DataFrame(found, columns=["effect", "df", "sum_of_squares"]).set_index("effect")
        self.table_["share"] = self.table_["sum_of_squares"] / total


def _components(term: effects.Term, own: Array, along: Array, count: int) -> tuple[Array, Array, Array]:
    """Scores, loadings and shares of the effect matrix, which is kept as `left @ along`."""
    left = own
    if own.shape[1] == term.own.shape[1]:
        # Every coefficient is estimable, so the effect is the same for all samples of a level.
        left = (term.own - term.own.mean(axis=0)) @ np.linalg.inv(own.T @ term.own)
    vectors, triangle = np.linalg.qr(left)
    turn, sizes, loadings = np.linalg.svd(triangle @ along, full_matrices=False)
    shares = sizes**2 / max((sizes**2).sum(), np.finfo(float).tiny)
    turn, sizes, loadings = turn[:, :count], sizes[:count], loadings[:count].T
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(len(sizes))])
    return vectors @ turn * sizes * signs, loadings * signs, shares[:count]


def _feature_table(test: effects.EffectTest, features: pd.Index) -> pd.DataFrame:
    with np.errstate(divide="ignore", invalid="ignore"):
        f, share = test.effect / test.residual, test.effect * test.df / (test.effect @ test.df)
    p, q = test.feature_p, np.full(len(f), np.nan)
    q[~np.isnan(p)] = stats.false_discovery_control(p[~np.isnan(p)])
    table = pd.DataFrame({"share": share, "f": f, "p": p, "q": q}, features)
    return table.sort_values(["p", "share"], ascending=[True, False], kind="stable")
