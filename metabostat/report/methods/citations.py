"""The literature behind each method, numbered in the order in which a text cites it.

A text cites one of `REFERENCES` as "[@key]", and any other work in full, as "[@Author (year). Title. Journal.]".
"""

import re
from collections.abc import Sequence

REFERENCES = {
    "asca": "Smilde AK et al. (2005). ANOVA-simultaneous component analysis (ASCA): a new tool for analyzing designed "
    "metabolomics data. Bioinformatics 21:3043–3048.",
    "fdr": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach "
    "to multiple testing. J R Stat Soc B 57:289–300.",
    "lasso": "Tibshirani R (1996). Regression shrinkage and selection via the lasso. J R Stat Soc B 58:267–288.",
    "moderated": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Stat Appl Genet Mol Biol 3:3.",
    "multilevel": "Westerhuis JA et al. (2010). Multivariate paired data analysis: multilevel PLSDA versus OPLSDA. "
    "Metabolomics 6:119–128.",
    "opls": "Trygg J, Wold S (2002). Orthogonal projections to latent structures (O-PLS). J Chemom 16:119–128.",
    "partially_bayes": "Ignatiadis N, Sen B (2025). Empirical partially Bayes multiple testing and compound χ² "
    "decisions. Ann Stat 53:1–36.",
    "penalized": "Goeman JJ (2010). L1 penalized estimation in the Cox proportional hazards model. Biom J 52:70–84.",
    "permutation": "Phipson B, Smyth GK (2010). Permutation p-values should never be zero. Stat Appl Genet Mol Biol "
    "9:39.",
    "pqn": "Dieterle F et al. (2006). Probabilistic quotient normalization as robust method to account for dilution "
    "of complex biological mixtures. Anal Chem 78:4281–4290.",
    "qc": "Dunn WB et al. (2011). Procedures for large-scale metabolic profiling of serum and plasma using gas "
    "chromatography and liquid chromatography coupled to mass spectrometry. Nat Protoc 6:1060–1083.",
    "ropls": "Thévenot EA et al. (2015). Analysis of the human adult urinary metabolome variations with age, body "
    "mass index, and gender by implementing a comprehensive workflow for univariate and OPLS statistical analyses. "
    "J Proteome Res 14:3322–3335.",
    "selection": "Bujak R et al. (2016). PLS-based and regularization-based methods for the selection of relevant "
    "variables in non-targeted metabolomics data. Front Mol Biosci 3:35.",
    "sparse_plsda": "Lê Cao KA, Boitard S, Besse P (2011). Sparse PLS discriminant analysis: biologically relevant "
    "feature selection and graphical displays for multiclass problems. BMC Bioinformatics 12:253.",
    "stability": "Meinshausen N, Bühlmann P (2010). Stability selection. J R Stat Soc B 72:417–473.",
    "structured": "Xu Y et al. (2016). Partial least squares with structured output for modelling the metabolomics "
    "data obtained from complex experimental designs: a study into the Y-block coding. Metabolites 6(4):38.",
    "westfall_young": "Westfall PH, Young SS (1993). Resampling-Based Multiple Testing. Wiley.",
}
_CITATION = re.compile(rf"\[@({'|'.join(REFERENCES)}|[^\[\]]+\(\d{{4}}\)[^\[\]]+)\]")


def cite(reference: str) -> str:
    """What stands in a text to cite this work. The reference has its year in round brackets, and no square ones."""
    return f"[@{reference}]"


def numbered(paragraphs: Sequence[str]) -> tuple[list[str], list[str]]:
    """The paragraphs with "[1]" for their first citation and so on, and the references that they cite."""
    numbers: dict[str, int] = {}

    def number(citation: re.Match[str]) -> str:
        reference = REFERENCES.get(citation[1], citation[1])
        return f"[{numbers.setdefault(reference, len(numbers) + 1)}]"

    return [_CITATION.sub(number, paragraph) for paragraph in paragraphs], list(numbers)
