"""Look, before modelling, for what else could explain a difference between groups."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core import splits
from metabostat.core.errors import InputError, listed
from metabostat.core.groups import text_column
from metabostat.core.sheet import as_names, level_text, plain, require_column
from metabostat.core.study import Study, require_study

STRONG, STRONG_P = 0.5, 0.01
_SUBJECT_NAME = r"(subject|patient|participant|donor|individual|animal|mouse|rat|volunteer)(id|no|number|code)?"
_COLUMNS = ["check", "factor", "against", "measure", "value", "p", "verdict", "finding"]
_Row = tuple[str, str, str, str, float, float, str, str]


@dataclass(frozen=True, repr=False)
class Audit:
    """The checks of a design.

    Attributes:
        table: One row per check, with its measure, p-value, a `finding` in words and a `verdict`: "ok",
            "note", "warning" (it belongs beside any result) or "refused" (no analysis can be trusted).
    """

    table: pd.DataFrame

    def _findings(self, *verdicts: str) -> tuple[str, ...]:
        return tuple(self.table.loc[self.table["verdict"].isin(verdicts), "finding"])

    @property
    def warnings(self) -> tuple[str, ...]:
        """The findings that belong in a result's headline."""
        return self._findings("refused", "warning")

    @property
    def notes(self) -> tuple[str, ...]:
        """The lesser findings."""
        return self._findings("note")

    def refuse_confounding(self) -> None:
        """Raise if a factor cannot be told apart from the batch or from a named covariate."""
        if refused := self._findings("refused"):
            raise InputError(" ".join(refused))

    def __repr__(self) -> str:
        found = (*self.warnings, *self.notes) or ("Nothing was found.",)
        return "\n".join([f"Audit: {len(self.table)} checks", *(f"- {finding}" for finding in found)])


def audit(
    study: Study, group: str | Sequence[str] = (), *, subject: str | None = None, covariates: Sequence[str] = ()
) -> Audit:
    """Check the biological samples of a study, and each factor in `group` against everything else known.

    Associations are Cramér's V for two categorical columns, and otherwise the correlation ratio of ranks.
    One is strong from 0.5 with p < 0.01.
    """
    require_study(study)
    factors, covariates = as_names(group), as_names(covariates)
    table = study.observed[study.roles == "sample"].sort_index()
    subjects = None if subject is None else text_column(study, subject, "subject").reindex(table.index)
    rows = [*_identical_rows(study.copies[table.index]), *_repeats(subjects), *_gaps_and_abundance(table)]
    for name in covariates:
        require_column(study.samples, name, "covariate")
    for factor in factors:
        labels = text_column(study, factor, "group")
        if labels.nunique() < 2:
            continue
        rows += _against_sheet(study, labels, factors, subject, covariates)
        gaps = table.isna().mean(axis=1)[labels.index]
        rows += _associated("missingness", labels, gaps, "the share of gaps per sample", numeric=True)
        rows += _smallest_p(labels, study.copies, subjects)
    return Audit(pd.DataFrame(rows, columns=_COLUMNS))


def audit_sheet(study: Study, labels: pd.Series, subject: str | None, covariates: Sequence[str]) -> Audit:
    """Only the checks of these group labels against the other columns of the sheet."""
    return Audit(pd.DataFrame(_against_sheet(study, labels, [str(labels.name)], subject, covariates), columns=_COLUMNS))


def _against_sheet(
    study: Study, labels: pd.Series, factors: list[str], subject: str | None, covariates: Sequence[str]
) -> list[_Row]:
    others = [name for name in study.samples.columns if name not in (*factors, subject)]
    return [row for name in others for row in _against_column(study, labels, name, name in covariates, bool(subject))]


def _against_column(study: Study, labels: pd.Series, name: str, is_covariate: bool, has_subject: bool) -> list[_Row]:
    column = study.samples.loc[labels.index, name].dropna()
    labels, factor = labels[column.index], str(labels.name)
    if column.nunique() < 2 or labels.nunique() < 2:
        return []
    numeric = name != study.batch and pd.api.types.is_numeric_dtype(column) and column.nunique() > 2
    column = column if numeric else column.astype(object).map(level_text)
    nested = bool((labels.groupby(column).nunique() == 1).all())
    repeated = len(column) / column.nunique()
    check = {study.batch: "batch", study.run_order: "run order"}.get(name, "covariate" if is_covariate else "column")
    same = nested and (not numeric or column.nunique() == labels.nunique())
    if same and check in ("batch", "covariate"):
        finding = (
            f'"{factor}" is fully confounded with the {check} "{name}": each value of "{name}" holds one group only, '
            "so no analysis can tell their effects apart."
        )
        return [(check, factor, name, "Cramér's V", 1.0, np.nan, "refused", finding)]
    named_subject = re.fullmatch(_SUBJECT_NAME, plain(name)) is not None and repeated > 1
    if named_subject or (nested and repeated >= 1.5 and column.nunique() >= 2 * labels.nunique() and check == "column"):
        if has_subject:
            return []
        finding = (
            f'"{name}" may name subjects: its {column.nunique()} values cover {len(column)} samples. If so, these are '
            f'not independent and the evidence is overstated; pass subject="{name}".'
        )
        return [("subjects", factor, name, "samples per value", repeated, np.nan, "warning", finding)]
    if not numeric and repeated < 2:  # identifiers and file names
        return []
    return _associated(check, labels, column, f'"{name}"', numeric, adjusted=is_covariate)


def _associated(
    check: str, labels: pd.Series, column: pd.Series, what: str, numeric: bool, adjusted: bool = False
) -> list[_Row]:
    if column.nunique() < 2:
        return []
    if numeric:
        test = stats.kruskal(*(values for _, values in column.astype(float).groupby(labels)))
        measure, value = "rank correlation ratio", np.sqrt(max(test.statistic, 0) / (len(column) - 1))
    else:
        counts = pd.crosstab(labels, column).to_numpy()
        test = stats.chi2_contingency(counts, correction=False)
        measure, value = "Cramér's V", stats.contingency.association(counts)
    figures = f"({measure} {value:.2f}, p = {test.pvalue:.2g})"
    if value >= STRONG and test.pvalue < STRONG_P:
        remedy = "It was adjusted for, which costs power." if adjusted else "Differences may be due to either."
        verdict, finding = "warning", f'"{labels.name}" is strongly confounded with {what} {figures}. {remedy}'
    elif test.pvalue < STRONG_P:
        verdict, finding = "note", f'"{labels.name}" is associated with {what} {figures}.'
    else:
        verdict, finding = "ok", f'No clear association of "{labels.name}" with {what} {figures}.'
    return [(check, str(labels.name), str(column.name or ""), measure, value, test.pvalue, verdict, finding)]


def _identical_rows(codes: pd.Series) -> list[_Row]:
    copies = codes.index[codes.duplicated(keep=False)]
    finding = f"{len(copies)} samples have an identical twin, and are kept in one fold with it: {listed(copies)}."
    verdict, finding = ("note", finding) if len(copies) else ("ok", "No two samples are identical.")
    return [("identical rows", "", "", "samples", len(copies), np.nan, verdict, finding)]


def _repeats(subjects: pd.Series | None) -> list[_Row]:
    if subjects is None or subjects.dropna().is_unique:
        return []
    count = subjects.nunique()
    finding = f"The {subjects.count()} samples come from {count} subjects, which are the units of every test and split."
    return [("subjects", "", str(subjects.name), "subjects", count, np.nan, "note", finding)]


def _gaps_and_abundance(table: pd.DataFrame) -> list[_Row]:
    gaps, level = table.isna().mean(), table.mean()
    gaps, level = gaps[level.notna()], level.dropna()
    if len(gaps) < 3 or gaps.nunique() < 2 or level.nunique() < 2:
        return []
    rho, p = stats.spearmanr(level, gaps)
    tracks = rho < 0 and p < STRONG_P
    finding = (
        f"Gaps are commoner in weak features (ρ = {rho:.2f}), as below a detection limit; half-minimum imputation "
        "suits that."
        if tracks
        else f"Gaps do not clearly track abundance (ρ = {rho:.2f}); kNN imputation may suit them."
    )
    return [("gaps and abundance", "", "", "Spearman's ρ", rho, p, "note" if tracks else "ok", finding)]


def _smallest_p(labels: pd.Series, copies: pd.Series, subjects: pd.Series | None) -> list[_Row]:
    if subjects is not None:
        labels = labels[subjects[labels.index].notna()]
    codes = pd.factorize(labels)[0]
    units = splits.unit_codes(labels.to_frame(), None if subjects is None else subjects[labels.index], copies)
    smallest = splits.smallest_p(codes, units)
    verdict = "warning" if smallest > 0.05 else "note" if smallest > 0.001 else "ok"
    finding = f"With these group sizes, the smallest attainable p of a permutation or rank test is {smallest:.2g}."
    finding += " No such test can reach 0.05, whatever the data." * (verdict == "warning")
    return [("smallest p", str(labels.name), "", "p", smallest, np.nan, verdict, finding)]
