"""ANOVA-simultaneous component analysis, by least squares, so that it also suits unbalanced designs."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from metabostat.core.arrays import Array
from metabostat.core.copies import copy_codes
from metabostat.core.errors import InputError, check_choice, check_count, listed
from metabostat.core.factors import Factorial, Names, Ordinals
from metabostat.core.sheet import as_names
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.nuisance import find_nuisance
from metabostat.models.asca.effects import Effects
from metabostat.models.asca.terms import Model, basis, group_means
from metabostat.models.inputs import LabelledArray, Scaling
from metabostat.models.structured.estimator import CENTRED_SCALINGS, read_experiment
from metabostat.preprocess import KNNImputer


class ASCA(BaseEstimator):
    """Split the variation of a table into the effects of a design, test each, and summarise it by components.

    Args:
        categorical: Sheet columns that are factors.
        ordinal: Further factors, as in `StructuredPLS`. ASCA keeps their order, and fits a mean for each level.
        n_components: The most components per effect.
        covariates: Sheet columns to adjust for, such as the batch.
        max_order: The most factors in one interaction; 1 fits main effects only.
        ss_type: 3 adjusts each effect for all others, and 2 for those that do not contain it. Left out, it is 3,
            or 2 where empty cells leave type 3 undefined. In a balanced design they are equal.
        scaling: "center", "uv", "pareto", "vast", "range" or "level". No p-value depends on it.
        n_permutations: Shuffles per effect.
        random_state: Their seed.

    Attributes:
        table_: One row per effect, and "residual": `df`, `sum_of_squares` (summed over features), its `share` of
            the total, the pseudo-`f` in the effect's own error stratum, and the `p` of the test's `statistic`.
            `p_floor` is the least that the subjects and the shuffles allow. Shares add up to 1 only in a balanced
            design without covariates. `analyse_design` also fills `p_level`: that the overall level differs.
        scores_: For each effect, samples × components: the effect with the residuals added, on its loadings.
        effect_scores_: The same without the residuals.
        loadings_: For each effect, features × components.
        explained_: For each effect, the share of it that each component holds.
        features_: For each effect, a table by feature, strongest first: `share` of the effect's sum of squares,
            the `f` and `p` of that feature's own ANOVA, `p_presence` for whether its gaps follow a factor, and
            one `q` (Benjamini-Hochberg) for both. p is raised where visits are correlated and, from 20 features on,
            where spreads differ. `analyse_design` also marks what only `follows_overall_level`.
        null_: The statistic of each shuffle and effect. It ends in NaN where fewer shuffles exist.
        ss_type_: The type used.
        notes_: Sentences on what was averaged, imputed or could not be estimated.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design({"diet": ["a", "b"], "day": [0, 1, 7]}, {"day": 2}, n_features=30)
        >>> asca = ms.ASCA("diet", "day", n_permutations=99).fit(np.log2(study.intensities), study.samples)
        >>> (asca.table_["p"] <= 0.05).to_dict()
        {'diet': False, 'day': True, 'diet × day': False, 'residual': False}
    """

    _levels: pd.DataFrame

    def __init__(
        self,
        categorical: Names = (),
        ordinal: Ordinals = (),
        n_components: int = 2,
        *,
        covariates: Names = (),
        max_order: int = 2,
        ss_type: int | None = None,
        scaling: str = "center",
        n_permutations: int = 999,
        random_state: int | None = 0,
    ) -> None:
        self.categorical = categorical
        self.ordinal = ordinal
        self.n_components = n_components
        self.covariates = covariates
        self.max_order = max_order
        self.ss_type = ss_type
        self.scaling = scaling
        self.n_permutations = n_permutations
        self.random_state = random_state

    def fit(self, X: Any, y: pd.DataFrame, groups: Any = None) -> Self:
        """Fit and test every effect, and return the estimator.

        Args:
            X: Samples in rows. Tests skip gaps (NaN); sums of squares and scores fill them from the nearest rows.
            y: The sample sheet, matched to the rows of a DataFrame by ID.
            groups: The subject of each row. Its repeats in one cell are averaged, and each effect is tested in its
                own error stratum.
        """
        table, order, sheet, factorial, design = read_experiment(X, y, groups, self.categorical, self.ordinal)
        if both := [name for name in as_names(self.covariates) if name in factorial.names]:
            raise InputError(f"{listed(both)} is a factor, so it cannot be a covariate too.")
        design = replace(design, nuisance=find_nuisance(sheet, as_names(self.covariates)))
        values = pd.DataFrame(table.values[order], table.rows[order], table.columns, copy=False)
        self.fit_design(values, factorial, design, copy_codes(values.to_numpy()))
        self._levels = self._levels.iloc[np.argsort(order)]
        for tables in (self.scores_, self.effect_scores_):
            tables.update({name: scores.iloc[np.argsort(order)] for name, scores in tables.items()})
        return self

    def fit_design(
        self,
        values: pd.DataFrame,
        factorial: Factorial,
        design: Design,
        copies: Array,
        *,
        filled: Array | None = None,
        guarded_scale: str | None = None,
    ) -> Self:
        """`fit` for a workflow that has worked out the design.

        Args:
            values: Samples × features in canonical order, with gaps.
            factorial: Their factors.
            design: Their subjects and nuisance.
            copies: A code per row, shared by identical samples.
            filled: The values after imputation.
            guarded_scale: Their intensity scale, if effects must be told from the overall level.
        """
        check_choice("scaling", self.scaling, CENTRED_SCALINGS)
        for name, least in (("n_components", 1), ("max_order", 1), ("n_permutations", 0)):
            check_count(name, getattr(self, name), least)
        if self.ss_type not in (None, 2, 3):
            raise InputError(f"ss_type={self.ss_type!r} is not known. Use 2, 3 or None.")
        if "residual" in factorial.names:
            raise InputError('A factor cannot be called "residual", which is a row of the ANOVA table. Rename it.')
        observed, self.notes_ = values.to_numpy(), []
        if np.isnan(observed).any():
            self.notes_.append("ASCA's tests use observed values only; its shares and scores include imputed ones.")
        filled = KNNImputer().fit_transform(observed) if filled is None else filled
        scaling, everyone = Scaling.of(filled, self.scaling), np.ones(len(observed), dtype=bool)
        model, visit_of = Model.of_samples(factorial, design, everyone, self.max_order)
        self._levels, self._terms = factorial.labels(factorial.codes, values.index), model.terms
        self._note_model(model, len(visit_of))
        self._decompose(model, LabelledArray(scaling.apply(filled), *values.axes), visit_of)

        # A sample that stands under several labels is one observation, and says nothing on how those differ.
        once = ~pd.Series(copies).duplicated().to_numpy()
        if not once.all():
            self.notes_.append(f"The tests count identical samples once, and leave out {listed(values.index[~once])}.")
            model, visit_of = Model.of_samples(factorial, design, once, model.max_order)
            observed = observed[once]
        self._effects = Effects(observed, model, visit_of, self._ss_type(model), guarded_scale)
        self._test(values.columns, scaling.divisor)
        return self

    def shuffled_scores(self, effect: str, n_permutations: int = 999, random_state: int | None = 0) -> pd.DataFrame:
        """Each feature's evidence for an effect, under the real labels and under shuffles that respect the design.

        Returns:
            Labellings × features of log likelihood ratios, which are 0 for a feature without a test. Row 0 is the
            real labelling. There are fewer shuffles than asked for where fewer exist.
        """
        check_choice("effect", effect, self.features_)
        check_count("n_permutations", n_permutations)
        scores = self._effects.shuffled_scores(effect, n_permutations, splits.generator(random_state, effect))
        return pd.DataFrame(scores, columns=self._features).rename_axis("labelling")

    def levels_of(self, effect: str) -> pd.Series:
        """Return each sample's level of a factor, or its combination of levels for an interaction, as categories."""
        check_choice("effect", effect, self._terms)
        levels = self._levels.iloc[:, list(self._terms[effect])]
        return levels.iloc[:, 0] if levels.shape[1] == 1 else levels.agg(" / ".join, axis=1).astype("category")

    def _note_model(self, model: Model, n_samples: int) -> None:
        if len(model.units) < n_samples:
            self.notes_.append(f"ASCA averaged repeats within a cell: {n_samples} rows became {len(model.units)}.")
        if model.max_order < min(self.max_order, len(model.factorial.factors)):
            order = model.max_order + 1
            self.notes_.append(f"Without replicates, interactions of {order} factors cannot be told from noise.")
        for factor in model.factorial.factors:
            if degree := model.curve_degree(factor):
                self.notes_.append(f'"{factor.name}" lacks replicates, so ASCA fitted it a curve of degree {degree}.')
        if self.ss_type == 3 and model.has_empty_cells:
            raise InputError("Type 3 sums of squares are not defined for a design with empty cells. Use ss_type=2.")
        self.ss_type_ = self._ss_type(model)

    def _ss_type(self, model: Model) -> int:
        return 2 if model.has_empty_cells else self.ss_type or 3

    def _test(self, features: pd.Index, divisor: Array) -> None:
        tests = {
            name: self._effects.test(name, self.n_permutations, splits.generator(self.random_state, name))
            for name in self._effects.model.terms
        }
        self._features = features
        self.features_ = {name: test.feature_table(features, divisor) for name, test in tests.items()}
        null = {name: pd.Series(test.shuffled.null) for name, test in tests.items()}
        self.null_ = pd.DataFrame(null, pd.RangeIndex(self.n_permutations, name="permutation"))
        figures = pd.DataFrame([test.figures(divisor) for test in tests.values()], list(tests))
        self.table_: pd.DataFrame = self.table_.join(figures)

    def _decompose(self, model: Model, table: LabelledArray, visit_of: Array) -> None:
        means = group_means(table.values, visit_of)
        fitted = model.basis.T @ means
        total = np.vdot(means, means) - len(means) * (means.mean(axis=0) ** 2).sum()
        self.scores_, self.effect_scores_, self.loadings_, self.explained_, found = {}, {}, {}, {}, []
        for name, term in model.terms.items():
            others = np.hstack([model.matrix(model.adjusted_for(term, self.ss_type_)), model.nuisance])
            own = basis(model.columns[term], basis(others))
            along = own.T @ means
            found.append((name, own.shape[1], (along**2).sum()))
            if not own.shape[1]:
                self.notes_.append(f'The cells that exist do not separate "{name}" from the other effects.')
                continue
            scores, loadings, shares = _components(model.columns[term], own, along, self.n_components)
            names = [f"pc{number + 1}" for number in range(len(shares))]
            residuals = table.values @ loadings - (model.basis @ (fitted @ loadings))[visit_of]
            self.effect_scores_[name] = pd.DataFrame(scores[visit_of], table.rows, names)
            self.scores_[name] = pd.DataFrame(scores[visit_of] + residuals, table.rows, names)
            self.loadings_[name] = pd.DataFrame(loadings, table.columns, names)
            self.explained_[name] = pd.Series(shares, names, name="explained")
        found.append(("residual", len(means) - len(fitted), max(np.vdot(means, means) - (fitted**2).sum(), 0)))
        self.table_ = pd.DataFrame(found, columns=["effect", "df", "sum_of_squares"]).set_index("effect")
        self.table_["share"] = self.table_["sum_of_squares"] / total


def _components(columns: Array, own: Array, along: Array, count: int) -> tuple[Array, Array, Array]:
    """Scores, loadings and shares of the effect matrix, which is kept as `left @ along`."""
    left = own
    if own.shape[1] == columns.shape[1]:
        # Every coefficient is estimable, so the effect is the same for all samples of a level.
        left = (columns - columns.mean(axis=0)) @ np.linalg.inv(own.T @ columns)
    vectors, triangle = np.linalg.qr(left)
    turn, sizes, loadings = np.linalg.svd(triangle @ along, full_matrices=False)
    shares = sizes**2 / max((sizes**2).sum(), np.finfo(float).tiny)
    turn, sizes, loadings = turn[:, :count], sizes[:count], loadings[:count].T
    signs = np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(len(sizes))])
    return vectors @ turn * sizes * signs, loadings * signs, shares[:count]
