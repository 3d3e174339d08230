"""The battery on one table, for the real labels or for any shuffle of them."""

from dataclasses import replace

import numpy as np

from metabostat.core.arrays import Array
from metabostat.core.errors import InputError, check_choice, listed
from metabostat.univariate import independent, linear, paired
from metabostat.univariate.exact import presence_p
from metabostat.univariate.fdr import benjamini_hochberg
from metabostat.univariate.observations import Observations
from metabostat.univariate.summary import SortedTable, Summary


class FeatureTester:
    """Tests every feature of X (injections × features, gaps as NaN). What does not read labels is done once."""

    def __init__(
        self,
        X: Array,
        observations: Observations,
        covariates: Array | None = None,
        test: str = "auto",
        levene_center: str = "median",
    ) -> None:
        check_choice("levene_center", levene_center, ("median", "mean"))
        self.observations, self.test, self.levene_center = observations, test, levene_center
        self.n_classes = observations.n_classes
        self._check_test(covariates is not None)
        self.first = observations.index()[0]
        self.X = X if observations.paired else observations.average(X)
        self.covariates = None if covariates is None else observations.average(covariates)
        self.table = None if observations.paired else SortedTable(self.X)

    def _check_test(self, has_covariates: bool) -> None:
        two = self.n_classes == 2
        names: tuple[str, ...]
        if self.observations.paired:
            design, names = "paired groups", paired.TWO_CONDITIONS if two else paired.MANY_CONDITIONS
        elif has_covariates:
            design, names = "groups with covariates", linear.LINEAR_MODELS[: 2 if two else 1]
        else:
            design, names = "independent groups", independent.TWO_GROUPS if two else independent.MANY_GROUPS
        if self.test not in ("auto", "tree", *names):
            raise InputError(
                f"test={self.test!r} does not apply to {self.n_classes} {design}. "
                f"Use {listed(('auto', 'tree', *names))}."
            )

    def run(self, classes: Array, family: Array | None = None, *, full: bool = False) -> dict[str, Array]:
        """Columns of results for the features at the positions `family`, which share one FDR correction.

        `classes` has a code per injection. Without `full`, only `test`, `p` and `q` are sure to be there.
        """
        family = np.arange(self.X.shape[1]) if family is None else family
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.table is None:
                columns = self._paired(classes, family)
            else:
                columns = self._independent(self.table, classes[self.first], family, full)
        sparse, constant = columns.pop("sparse"), columns.pop("constant")
        constant = constant & ~sparse
        for name in [name for name in columns if name in ("p", "statistic") or name.startswith("p_")]:
            if name != "p_presence":
                columns[name] = np.where(sparse | constant, np.nan, columns[name])
        columns["test"][constant] = "constant"
        columns["test"][sparse] = (
            "fisher" if self.table is not None else "mcnemar" if self.n_classes == 2 else "cochran"
        )
        columns["p"][sparse] = columns["p_presence"][sparse]
        return columns | {"q": benjamini_hochberg(columns["p"])}

    def _paired(self, classes: Array, family: Array) -> dict[str, Array]:
        values = replace(self.observations, classes=classes).by_group(self.X[:, family])
        columns = paired.paired_tests(values, self.test) if len(values) == 2 else paired.friedman_tests(values)
        present = ~np.isnan(values)
        needed = ~present.all(axis=(0, 1)) | columns["sparse"]
        return columns | {"p_presence": np.where(needed, paired.paired_presence_p(present), np.nan)}

    def _independent(self, table: SortedTable, classes: Array, family: Array, full: bool) -> dict[str, Array]:
        summary = table.summarise(classes, self.n_classes, self.levene_center, family)
        if self.covariates is not None:
            columns = linear.linear_tests(self.X[:, family], classes, self.covariates, self.test)
        else:
            columns = independent.independent_tests(summary, self.test, full)
            if full:
                columns |= _details(summary)
        needed = summary.sparse | (full & (summary.n < summary.sizes[:, None]).any(axis=0))
        presence = np.full(len(family), np.nan)
        presence[needed] = presence_p(summary.n[:, needed], summary.sizes)
        if self.covariates is not None and needed.any():
            present = ~np.isnan(self.X[:, family[needed]])
            presence[needed] = np.maximum(
                presence[needed], linear.adjusted_presence_p(present, classes, self.covariates)
            )
        return columns | {"p_presence": presence, "sparse": summary.sparse, "constant": summary.constant}


def _details(summary: Summary) -> dict[str, Array]:
    """Effect sizes, and the p-values that routed each feature."""
    n, df = summary.n, summary.n.sum(axis=0) - 2
    if len(n) > 2:
        effect = independent.kruskal_h(summary) / (n.sum(axis=0) - 1)
        return {"effect_size": effect, "p_shapiro": summary.p_shapiro.min(axis=0), "p_levene": summary.p_levene}
    cohen = (summary.mean[1] - summary.mean[0]) / np.sqrt(summary.squares.sum(axis=0) / df)
    return {
        "effect_size": 2 * independent.mann_whitney_u(summary) / n.prod(axis=0) - 1,
        "hedges_g": np.where(summary.flat, np.nan, cohen * (1 - 3 / (4 * df - 1))),
        "p_shapiro_reference": summary.p_shapiro[0],
        "p_shapiro_case": summary.p_shapiro[1],
        "p_levene": summary.p_levene,
    }
