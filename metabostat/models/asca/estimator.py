"""ANOVA-simultaneous component analysis (ASCA; Smilde et al. 2005, Bioinformatics 21:3043).

It is fitted by least squares, so that it also suits unbalanced designs (ASCA+; Thiel et al. 2017, J. Chemometrics
31:e2895).
"""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from metabostat.core.arrays import Array
from metabostat.core.copies import copy_codes
from metabostat.core.errors import InputError, check_choice, check_count, check_fdr, listed
from metabostat.core.factors import Factorial, Names, Ordinals
from metabostat.core.sheet import as_names
from metabostat.design import splits
from metabostat.design.design import Design
from metabostat.design.fixed_effects import group_means
from metabostat.design.nuisance import find_nuisance
from metabostat.featurewise.fdr import benjamini_hochberg
from metabostat.featurewise.robust.model import RobustFit
from metabostat.featurewise.testing import ModelFit, test_features
from metabostat.kernels.scaling import Scaling
from metabostat.models.asca.feature_tests import FactorialFormula, imputed_under_null
from metabostat.models.asca.permutation import PermutationTest, WeightedResiduals, permutation_test
from metabostat.models.asca.strata import ErrorStratum
from metabostat.models.asca.terms import FactorialModel, orthonormal_basis
from metabostat.models.inputs import LabelledArray
from metabostat.models.structured.estimator import CENTRED_SCALINGS, read_experiment
from metabostat.preprocess import KNNImputer
from metabostat.preprocess.analysis import Analysis

_ESTIMATES = ["estimate", "se", "low", "high"]


@dataclass(eq=False, repr=False)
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
        fdr: The false discovery rate that makes a feature a hit.
        random_state: The seed of the shuffles, and of the values that their test draws for censored gaps.

    Attributes:
        table_: One row per effect, and "residual": `df`, `sum_of_squares` (summed over features), its `share` of
            the total, the pseudo-`f` in the effect's own error stratum, and the `p` of the test's `statistic`.
            `p_floor` is the least that the subjects and the shuffles allow. Shares add up to 1 only in a balanced
            design without covariates.
        scores_: For each effect, samples × components: the effect with the residuals added, on its loadings.
        effect_scores_: The same without the residuals.
        loadings_: For each effect, features × components.
        explained_: For each effect, the share of it that each component holds.
        features_: For each effect, a table by feature, strongest first: its `share` of the effect's sum of squares,
            and the `f`, `p`, `q` and `hit` of its type III test in the default model of `fit_features`. From
            `analyse_design` it also has `follows_overall_level` and, for an effect with one degree of freedom, the
            `estimate` (the second level less the first), `se`, `low` and `high`.
        null_: The statistic of each shuffle and effect. It ends in NaN where fewer shuffles exist.
        ss_type_: The type used.
        formula_: The model matrix and the hypotheses of the features' tests.
        notes_: Sentences on what was averaged, imputed or could not be estimated.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design({"diet": ["a", "b"], "day": [0, 1, 7]}, {"day": 2}, n_features=30)
        >>> asca = ms.ASCA("diet", "day", n_permutations=99).fit(np.log2(study.intensities), study.samples)
        >>> (asca.table_["p"] <= 0.05).to_dict()
        {'diet': False, 'day': True, 'diet × day': False, 'residual': False}
    """

    categorical: Names = ()
    ordinal: Ordinals = ()
    n_components: int = 2
    _: KW_ONLY
    covariates: Names = ()
    max_order: int = 2
    ss_type: int | None = None
    scaling: str = "center"
    n_permutations: int = 999
    fdr: float = 0.05
    random_state: int | None = 0
    table_: pd.DataFrame = field(init=False)
    formula_: FactorialFormula = field(init=False)
    _levels: pd.DataFrame = field(init=False)

    def fit(self, X: ArrayLike, y: pd.DataFrame, groups: ArrayLike | None = None) -> Self:
        """Fit and test every effect, and return the estimator.

        Args:
            X: Samples in rows. Tests take gaps (NaN) to be censored or random; sums of squares and scores fill them
                from the nearest rows.
            y: The sample sheet, matched to the rows of a DataFrame by ID.
            groups: The subject of each row. Its repeats in one cell are averaged, and each effect is tested in its
                own error stratum.
        """
        table, order, sheet, factorial, design = read_experiment(X, y, groups, self.categorical, self.ordinal)
        if both := [name for name in as_names(self.covariates) if name in factorial.names]:
            raise InputError(f"{listed(both)} is a factor, so it cannot be a covariate too.")
        design = replace(design, nuisance=find_nuisance(sheet, as_names(self.covariates)))
        values = table.values[order]
        filled = LabelledArray(KNNImputer().fit_transform(values), table.rows[order], table.columns)
        self._fit_effects(filled, factorial, design)

        fit = self.formula_.model(design).fit(values)
        found = fit.test(self.formula_.terms)
        for place, name in enumerate(self._terms):
            tests = pd.DataFrame({column: found[column][:, place] for column in ("f", "p")}, table.columns)
            q = benjamini_hochberg(tests["p"].to_numpy())
            self._add_feature_tests(name, tests.assign(q=q, hit=q < self.fdr))
        self._test_effects([(np.arange(values.shape[1]), fit)], factorial, design, copy_codes(values))

        self._levels = self._levels.iloc[np.argsort(order)]
        for tables in (self.scores_, self.effect_scores_):
            tables.update({name: scores.iloc[np.argsort(order)] for name, scores in tables.items()})
        return self

    def fit_analysis(self, analysis: Analysis, factorial: Factorial, filled: Array) -> tuple[ModelFit, list[str]]:
        """`fit` for a workflow. `filled` is `analysis.values` after imputation.

        Returns:
            The model of each feature, and the effects that the overall level follows.
        """
        design = analysis.design
        self._fit_effects(LabelledArray(filled, *analysis.values.axes), factorial, design)

        fit, contrasts = ModelFit(analysis, self.formula_.model), self.formula_.contrasts
        tests = test_features(fit, self.formula_.terms, fdr=self.fdr)
        follows_level = [list(self._terms)[place] for place in tests.attrs["level_differs"]]
        tests, tests.attrs = tests[["f", "p", "q", "hit", "follows_overall_level"]], {}
        if contrasts is not None:
            found = fit.gather([each.test(contrasts) for each in fit.fits])
            rows = pd.MultiIndex.from_product([contrasts.labels["term"], self._features], names=tests.index.names)
            estimates = pd.DataFrame({column: found[column].T.ravel() for column in _ESTIMATES}, rows)
            tests = estimates.reindex(tests.index).join(tests)
        for name in self._terms:
            self._add_feature_tests(name, tests.loc[name])

        blocks = [(block.columns, own) for block, own in zip(analysis.blocks, fit.fits, strict=True)]
        copies = analysis.prepared.study.copies[design.ids].to_numpy()
        self._test_effects(cast("list[tuple[Array, RobustFit]]", blocks), factorial, design, copies)
        return fit, follows_level

    def shuffled_scores(self, effect: str, n_permutations: int = 999, random_state: int | None = 0) -> pd.DataFrame:
        """Each feature's evidence for an effect, under the real labels and under shuffles that respect the design.

        Returns:
            Labellings × features of log likelihood ratios, which are 0 for a feature without a test. Row 0 is the
            real labelling. There are fewer shuffles than asked for where fewer exist.
        """
        check_choice("effect", effect, self.features_)
        check_count("n_permutations", n_permutations)
        if (residuals := self._residuals(effect)) is None:
            return pd.DataFrame(0.0, [0], self._features).rename_axis("labelling")
        labellings = residuals.stratum.shuffles(n_permutations, splits.generator(random_state, effect))
        scores = np.vstack([each for _, each in residuals.scores(labellings)])
        table = pd.DataFrame(scores, columns=self._features[residuals.varies])
        return table.reindex(columns=self._features, fill_value=0.0).rename_axis("labelling")

    def levels_of(self, effect: str) -> pd.Series:
        """Return each sample's level of a factor, or its combination of levels for an interaction, as categories."""
        check_choice("effect", effect, self._terms)
        levels = self._levels.iloc[:, list(self._terms[effect])]
        if levels.shape[1] == 1:
            return levels.iloc[:, 0]
        in_order = levels.drop_duplicates().sort_values(list(levels)).agg(" / ".join, axis=1)
        return levels.agg(" / ".join, axis=1).astype(pd.CategoricalDtype(in_order.unique()))

    def _fit_effects(self, filled: LabelledArray, factorial: Factorial, design: Design) -> None:
        check_choice("scaling", self.scaling, CENTRED_SCALINGS)
        check_count("n_components", self.n_components, 1)
        check_count("max_order", self.max_order, 1)
        check_count("n_permutations", self.n_permutations)
        check_fdr(self.fdr)
        if self.ss_type not in (None, 2, 3):
            raise InputError(f"ss_type={self.ss_type!r} is not known. Use 2, 3 or None.")
        if "residual" in factorial.names:
            raise InputError('A factor cannot be called "residual", which is a row of the ANOVA table. Rename it.')
        self._model, self._visit_of = FactorialModel.of_samples(factorial, design, self.max_order)
        self._terms, self._features = self._model.terms, filled.columns
        self._levels = factorial.labels(factorial.codes, filled.rows)
        self.formula_ = FactorialFormula(factorial, self._model)
        self.features_: dict[str, pd.DataFrame] = {}
        self._note_model(self._model, len(filled.rows))
        self._scaled = Scaling.of(filled.values, self.scaling).apply(filled.values)
        self._decompose(self._model, filled._replace(values=self._scaled), self._visit_of)

    def _add_feature_tests(self, effect: str, tests: pd.DataFrame) -> None:
        squares = self._sums_of_squares[effect]
        tests.insert(0, "share", squares / (squares.sum() or np.nan))
        self.features_[effect] = tests.iloc[np.lexsort([-squares, tests["p"]])].rename_axis(self._features.name)

    def _test_effects(
        self, blocks: list[tuple[Array, RobustFit]], factorial: Factorial, design: Design, copies: Array
    ) -> None:
        """The permutation test of each effect, from each block's columns and the model of its features."""
        # A sample that stands under several labels is one observation, and says nothing on how those differ.
        is_copy = pd.Series(copies).duplicated().to_numpy()
        self._blocks, self._tested = blocks, np.flatnonzero(~is_copy)
        if is_copy.any():
            self.notes_.append(f"ASCA's tests count identical samples once: {listed(self._levels.index[is_copy])}.")
            once = replace(factorial, cell_of=factorial.cell_of[self._tested])
            self._model, self._visit_of = FactorialModel.of_samples(
                once, design.take(self._tested), self._model.max_order
            )
        ss_type = self._ss_type(self._model)
        self._strata = {name: ErrorStratum(self._model, term, ss_type) for name, term in self._model.terms.items()}

        scaled = group_means(self._scaled[self._tested], self._visit_of)
        del self._scaled
        figures, null = {}, {}
        for name, stratum in self._strata.items():
            test = PermutationTest()
            if self.n_permutations and (residuals := self._residuals(name)) is not None:
                rng = splits.generator(self.random_state, name)
                test = permutation_test(residuals, stratum.shuffles(self.n_permutations, rng))
            figures[name] = (stratum.pseudo_f(scaled), test.statistic, test.p, test.p_floor)
            null[name] = pd.Series(test.null)
        self.null_ = pd.DataFrame(null, pd.RangeIndex(self.n_permutations, name="permutation"))
        self.table_ = self.table_.join(pd.DataFrame(figures, ["f", "statistic", "p", "p_floor"]).T)

    def _residuals(self, effect: str) -> WeightedResiduals | None:
        """What the effect is tested on; None if it has no test."""
        stratum = self._strata.get(effect)
        if stratum is None or not stratum.is_testable:
            return None
        values, rng = np.empty((len(self._levels), len(self._features))), splits.generator(self.random_state, "gaps")
        for columns, fit in self._blocks:
            values[:, columns] = imputed_under_null(fit, self.formula_.rows[effect], rng)
        residuals = WeightedResiduals(stratum, group_means(values[self._tested], self._visit_of))
        return residuals if residuals.varies.any() else None

    def _note_model(self, model: FactorialModel, n_samples: int) -> None:
        self.notes_: list[str] = []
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

    def _ss_type(self, model: FactorialModel) -> int:
        return 2 if model.has_empty_cells else self.ss_type or 3

    def _decompose(self, model: FactorialModel, table: LabelledArray, visit_of: Array) -> None:
        means = group_means(table.values, visit_of)
        fitted = model.basis.T @ means
        total = np.vdot(means, means) - len(means) * (means.mean(axis=0) ** 2).sum()
        self.scores_, self.effect_scores_, self.loadings_, self.explained_ = {}, {}, {}, {}
        self._sums_of_squares, found = {}, []
        for name, term in model.terms.items():
            others = np.hstack([model.matrix(model.adjusted_for(term, self.ss_type_)), model.nuisance])
            own = orthonormal_basis(model.columns[term], orthonormal_basis(others))
            along = own.T @ means
            self._sums_of_squares[name] = (along**2).sum(axis=0)
            found.append((name, own.shape[1], self._sums_of_squares[name].sum()))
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
