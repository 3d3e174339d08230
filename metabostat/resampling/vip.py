"""VIP with q-values and intervals."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from metabostat.arms.estimator import EstimatorLearner, Rows, count_components
from metabostat.arms.vip_q import N_PERMUTATIONS, Draw, Importance, PooledNull, with_fixed_count
from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_count, check_fdr
from metabostat.design import splits
from metabostat.design.dataset import Dataset
from metabostat.design.factor_splits import FactorShuffle
from metabostat.featurewise import benjamini_hochberg
from metabostat.featurewise.screening import screen_for
from metabostat.kernels.scaling import Scaling
from metabostat.models.asca.estimator import ASCA
from metabostat.models.latent.opls import OPLS, OPLSDA
from metabostat.models.latent.pls import PLS, PLSDA
from metabostat.models.structured.estimator import Experiment, StructuredPLS, read_experiment, vip_columns
from metabostat.models.structured.fitting import CodedPLS, Gram, column_vip, x_weights
from metabostat.preprocess import KNNImputer
from metabostat.resampling.arguments import read_dataset
from metabostat.resampling.bootstrap import Bootstrap
from metabostat.resampling.parallel import run_tasks

_RESAMPLES_PER_TASK = 20


def vip_test(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    subject: ArrayLike | None = None,
    *,
    n_permutations: int = N_PERMUTATIONS,
    n_bootstraps: int = 200,
    fdr: float = 0.05,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Give each feature's VIP a q-value and an interval.

    VIP has a mean square of 1 whatever the data, so the test is on its unnormalised form. That is studentised
    per feature by its mean and SD under shuffled labels, and compared with the shuffles of all features, pooled.
    A feature can be important only as the correlate of a marker, and shuffles assume equal spreads, so the final
    p is the larger of that p and the feature's own test against y.

    Args:
        model: A `PLSDA`, `OPLSDA`, `PLS` or `OPLS` of one response, or a `StructuredPLS`. A count left out is
            chosen once, then fixed.
        X: Samples in rows.
        y: Classes or one quantity; for a `StructuredPLS`, the sample sheet.
        subject: The subject of each row.
        n_permutations: Shuffles of y. The smallest p is about 1 / (shuffles × features).
        n_bootstraps: Bootstrap resamples of subjects for the 95% percentile interval; 0 leaves it out.
        fdr: The false discovery rate of `selected`.
        n_jobs: Workers for a long job; left out, every core. It changes no result.
        random_state: The seed.

    Returns:
        One row per feature: `vip`, `vip_low`, `vip_high`, `selectivity_ratio`, `z`, `p_permutation`,
        `p_association`, `p`, `q` and `selected`. A `StructuredPLS` gives one row per (factor, feature), with
        q-values within each factor and no selectivity ratio.

    Examples:
        >>> import numpy as np
        >>> import metabostat as ms
        >>> study = ms.datasets.simulate_design({"diet": ["a", "b"]}, n_replicates=10, n_features=30, n_markers=3)
        >>> X, diet = np.log2(study.intensities), study.samples["diet"]
        >>> table = ms.vip_test(ms.PLSDA(2), X, diet, n_permutations=200, n_bootstraps=0)
        >>> table.index[table["selected"]].tolist()
        ['m0001', 'm0002', 'm0003']
    """
    check_count("n_permutations", n_permutations, 1)
    check_count("n_bootstraps", n_bootstraps)
    check_fdr(fdr)
    test = _Test(n_permutations, n_bootstraps, fdr, splits.fixed_seed(random_state, "vip"), n_jobs)
    if isinstance(model, StructuredPLS):
        return _by_factor(test, model, X, y, subject)
    if type(model) not in (PLS, PLSDA, OPLS, OPLSDA):
        raise InputError(f"vip_test takes a PLS, PLSDA, OPLS, OPLSDA or StructuredPLS; got {type(model).__name__}.")
    data = read_dataset(model, X, y, subject)[0]
    if data.outcome.classes is None and data.outcome.n_responses > 1:
        raise InputError("vip_test takes one response. Test each in turn.")
    rows = Rows(data, data.X, np.arange(len(data.X)), data.names)
    fitted = EstimatorLearner(model, random_state).fit_rows(rows, data.y)
    fixed = with_fixed_count(model, count_components(fitted))
    vip = fitted.vip_.set_axis(data.names)
    resamples = Bootstrap(partial(_resampled, fixed, data), data.units, data.strata, test.seed)
    table = test.table(vip, Importance(fixed, data), resamples, association_p(data))
    table.insert(3, "selectivity_ratio", np.asarray(fitted.selectivity_ratio_).reshape(len(vip), -1).max(axis=1))
    return table


@dataclass(frozen=True)
class _Test:
    n_permutations: int
    n_bootstraps: int
    fdr: float
    seed: int
    n_jobs: int | None

    def table(self, vip: pd.Series, draw: Draw | None, resamples: Bootstrap, p_association: Array) -> pd.DataFrame:
        """`draw` is None where nothing can be shuffled."""
        z = p_permutation = low = high = np.full(len(vip), np.nan)
        if draw is not None:
            null = PooledNull(draw, self.n_permutations, self.seed)
            counts = run_tasks(PooledNull.count_as_large, null, null.runs, n_jobs=self.n_jobs, label="VIP shuffles")
            z, p_permutation = null.z, null.p(counts)
        if self.n_bootstraps:
            found = list(resamples.run(self.n_bootstraps, _RESAMPLES_PER_TASK, self.n_jobs))
            low, high = np.quantile(found, [0.025, 0.975], axis=0)
        p = np.maximum(p_permutation, p_association)
        table = {"vip": vip.to_numpy(), "vip_low": low, "vip_high": high, "z": z, "p_permutation": p_permutation}
        table |= {"p_association": p_association, "p": p, "q": benjamini_hochberg(p)}
        return pd.DataFrame(table | {"selected": table["q"] < self.fdr}, vip.index)


def _by_factor(
    test: _Test, model: StructuredPLS, X: ArrayLike, sheet: pd.DataFrame, subject: ArrayLike | None
) -> pd.DataFrame:
    """A factor is shuffled within the levels of the others, and a feature's own test is its ANOVA for that factor."""
    fitted = clone(model).fit(X, sheet, subject)
    anova = ASCA(model.categorical, model.ordinal, ss_type=2, n_permutations=0).fit(X, sheet, subject)
    experiment = read_experiment(X, sheet, subject, model.categorical, model.ordinal)
    values, tables = KNNImputer().fit_transform(experiment.table.values[experiment.order]), {}
    # Resampling within cells keeps the design as it is, but cells without replicates would then never vary.
    cell_of = experiment.factorial.cell_of
    strata = cell_of if 2 * (cell_of.max() + 1) <= len(cell_of) else None
    for factor, (name, vip) in enumerate(fitted.vip_.items()):
        block = BlockImportance(fitted, experiment, factor, values)
        p_association = anova.features_[name]["p"].reindex(vip.index).to_numpy()
        resamples = Bootstrap(block.resampled, experiment.design.units, strata, test.seed)
        tables[name] = test.table(vip, block if block.shuffle.can_move else None, resamples, p_association)
    return pd.concat(tables, names=["factor", "feature"])


def association_p(data: Dataset) -> Array:
    """Each feature's own test against y, by subject."""
    return screen_for(data.X, data.design, data.outcome).run(data.y[None], np.ones((1, len(data.names)), bool))[0][0]


def _resampled(model: BaseEstimator, data: Dataset, copies: Array) -> Array:
    return clone(model).fit(data.X.repeat(copies, axis=0), data.outcome.target(data.y).repeat(copies)).vip_.to_numpy()


class BlockImportance:
    """The largest VIP × ‖Zᵀy‖ over one factor's columns y, with the fitted model's number of components."""

    def __init__(self, fitted: StructuredPLS, experiment: Experiment, factor: int, values: Array) -> None:
        factorial, design = experiment.factorial, experiment.design
        coding, name = fitted.coded_pls(factorial).coding, factorial.names[factor]
        counts = fitted.n_components_
        count = counts[name] if isinstance(counts, dict) else counts
        self.pls = CodedPLS(coding, max_components=1, n_components=max(count, 1))
        self.shuffle = FactorShuffle(factorial, design, factor)
        self.response = next(response for response in coding.responses if factor in response.factors)
        self.columns = vip_columns(coding)[name].to_numpy()
        self.values, self.scaling = values, fitted.scaling
        self.cell_of = factorial.cell_of
        self.scaled = Scaling.of(values, self.scaling).apply(values)
        self.gram = Gram.of(self.scaled)

    def __call__(self, rng: np.random.Generator | None, count: int) -> Array:
        found = []
        for cell_of in [self.cell_of] if rng is None else self.shuffle.draw(count, rng):
            lengths = np.linalg.norm(self.scaled.T @ self.columns[cell_of], axis=0)
            found.append((self.vip(self.scaled, self.gram, cell_of) * lengths).max(axis=1))
        return np.array(found)

    def resampled(self, copies: Array) -> Array:
        """The VIP when each row is present so many times."""
        values = self.values.repeat(copies, axis=0)
        scaled = Scaling.of(values, self.scaling).apply(values)
        return self.vip(scaled, Gram.of(scaled), self.cell_of.repeat(copies)).max(axis=1)

    def vip(self, scaled: Array, gram: Gram, cell_of: Array) -> Array:
        """Features × the factor's columns."""
        fit = self.pls.components(gram, self.response, cell_of, np.zeros(len(cell_of), dtype=np.int64))
        weights = x_weights(fit, scaled, self.response.reduced[cell_of])
        return column_vip(weights, fit.scores, self.columns[cell_of], int(weights.any(axis=1).sum()))
