"""The Methods text of `correlate`."""

from metabostat.core.errors import listed
from metabostat.report.methods.citations import cite
from metabostat.report.methods.preparation import data_paragraph, imputation, values_sentence
from metabostat.resampling.shared_structure import MOST_COMPONENTS
from metabostat.workflows.correlation import CorrelatedStudy, Correlations

_DUTILLEUL = cite(
    "Dutilleul P (1993). Modifying the t test for assessing the correlation between two spatial processes. "
    "Biometrics 49:305–314."
)
_GEHAN = cite(
    "Gehan EA (1965). A generalized Wilcoxon test for comparing arbitrarily singly-censored samples. "
    "Biometrika 52:203–223."
)
_WILSON_HILFERTY = cite("Wilson EB, Hilferty MM (1931). The distribution of chi-square. PNAS 17:684–688.")
_RV = cite(
    "Robert P, Escoufier Y (1976). A unifying tool for linear multivariate statistical methods: the RV-coefficient. "
    "Appl Stat 25:257–265."
)


def correlation_methods(result: Correlations) -> list[str]:
    """A paragraph on each table, one on the pairs, and one on any permutation test."""
    leads = [""] if result.other is None else ["First block. ", "Second block. "]
    tables = [
        lead + _table(side, result.settings["method"]) for lead, side in zip(leads, result.sides.values(), strict=True)
    ]
    return [*tables, _pairs(result), *_permutation_test(result)]


def _table(side: CorrelatedStudy, method: str) -> str:
    sentences = [data_paragraph(side), values_sentence(side.prepared)]
    if gaps := side.values.isna().to_numpy().mean():
        censored = f"taken as censored at the feature's lowest measured value, and ranked by Gehan's scores {_GEHAN}"
        sentences.append(
            f"Missing values ({gaps:.1%}) were {censored if side.is_censored(method) else imputation(side.prepared)}."
        )
    return " ".join(sentences)


def _pairs(result: Correlations) -> str:
    design = result.design
    kind = "Spearman's rank correlation" if result.settings["method"] == "spearman" else "Pearson's correlation"
    given = f", as a partial correlation given {listed(design.nuisance.names, 30)}" if design.nuisance.names else ""
    test = "a t test"
    if (n_units := design.clusters.max() + 1) < len(design.ids):
        test = (
            f"a modified t test {_DUTILLEUL}, whose degrees of freedom allow for the covariance of each feature "
            f"within the {n_units} independent subjects or clusters"
        )
    sentences = [f"{kind} was computed for {result.table['p'].count()} pairs of features{given}, and tested by {test}."]
    if result.settings["method"] == "spearman" and set(design.nuisance.covariates) - set(design.nuisance.factors):
        sentences.append("Each quantitative covariate entered as a natural cubic spline of its ranks.")
    if all(side.values.isna().any(axis=None) for side in result.sides.values()):
        sentences.append(
            "Where both features had missing values, the test allowed for the skewness of the null distribution by a "
            f"cube-root transformation {_WILSON_HILFERTY}."
        )
    if result.table["follows_overall_level"].any():
        sentences.append(
            "The overall levels of the two blocks correlated, so the pairs were also tested given both levels, and "
            "those that did not then hold were marked."
        )
    fdr = result.settings["fdr"]
    return " ".join([*sentences, f"The false discovery rate was controlled at {fdr:g} over all pairs [@fdr]."])


def _permutation_test(result: Correlations) -> list[str]:
    if result.shared is None:
        return []
    return [
        f"Shared structure was tested by the sum of the squared correlations {_RV}, over at most {MOST_COMPONENTS} "
        "principal components of each block, divided by the part that each subject contributed alone. The second "
        f"block's residuals were shuffled {len(result.shared.shuffled)} times, by whole subjects and within any "
        "batches that hold them, and p was (b + 1)/(B + 1) [@permutation]."
    ]
