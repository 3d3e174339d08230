"""Look, before modelling, for what else could explain a difference between groups."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from metabostat.core.aligning import rows_of, values_of
from metabostat.core.arrays import Array, count_present, first_rows
from metabostat.core.errors import InputError, listed
from metabostat.core.groups import text_column
from metabostat.core.run_columns import run_positions
from metabostat.core.sheet import (
    as_names,
    batch_labels,
    cells_of,
    level_texts,
    name_words,
    plain,
    require_column,
    varies,
)
from metabostat.core.study import Study, require_study
from metabostat.design.design import Design
from metabostat.design.designing import Subject, find_design
from metabostat.design.fixed_effects import averaging_matrix, group_means, partial_f_test
from metabostat.design.nuisance import as_terms, holds_codes
from metabostat.design.null_scheme import NullScheme
from metabostat.design.repeats import SUBJECT_NAMES, is_nested, mostly_spans
from metabostat.design.splits import spans_levels
from metabostat.preprocess import findings as wording
from metabostat.preprocess.analysis import Analysis
from metabostat.preprocess.findings import OVERALL_LEVEL, STRONG_P, Audit, Column, Finding, association
from metabostat.preprocess.level import FEWEST_FEATURES, is_amount, levels_of_amounts, some_amounts, some_features
from metabostat.preprocess.normalise import natural_log

_MOST_NUMBERED_LEVELS = 12
_MOST_LEVELS_FOR_A_FLOOR = 20
"""More levels than this can be shuffled in so many ways that the smallest p is of no concern."""
_SWITCHED = 0.5
"""A feature is switched off if its share of gaps differs this much between levels."""
_MOST_SWITCHED = 1 / 3
"""If more of the features are, the samples of one level are poor."""
_IDENTIFIER_WORDS = {"barcode", "code", "id", "identification", "identifier", "accession", "vial", "tube"}
_BACKGROUND = re.compile(
    r"(baseline|study|collection|patient|subject|host)?"
    r"(age|sex|gender|bmi|bodymassindex|ethnicity|race|smok(er|ing)|fasting|season|storage(time)?|freezer|operator"
    r"|instrument|site|cent(re|er)|clinic|hospital|cohort|country)"
    r"(status|group|id|(in)?(years|months|weeks|days)|yrs?|at(baseline|sampling|collection|enroll?ment))?"
)
"""The usual confounders: what a subject is before the outcome, and how the sample was handled."""
_OUTCOME_WORDS = {"stage", "grade", "severity", "subtype", "diagnosis", "onset", "survival", "follow", "followup"}
_VAGUE_WORDS = {"group", "type", "status", "class", "sample", "study", "factor", "value", "characteristics", "of", "at"}
_MANY_FEATURES = 0.2
_LEVEL_P = 0.05
"""From here a headline may say that the overall level differs, so an audit must not deny it."""


def audit(
    study: Study,
    group: str | Sequence[str] = (),
    *,
    subject: Subject = None,
    covariates: str | Sequence[str] = (),
    design: Design | None = None,
) -> Audit:
    """Check the biological samples of a study, and each column in `group` against everything else known.

    Args:
        study: The study.
        group: The factors or quantities that will be analysed.
        subject: The column that names subjects; None to look for evident repeats; False for none; or exactly these
            columns, as in ["cage", "animal"].
        covariates: Columns that will be adjusted for.
        design: The design of an analysis, if it has been worked out. Only its samples are then checked.

    Returns:
        An `Audit`: `.table` has a row for each check, and `.warnings` and `.notes` have the findings in words.

    Examples:
        >>> import metabostat as ms
        >>> found = ms.audit(ms.datasets.simulate_study(n_features=40), "group")
        >>> found.warnings, found.table.set_index("check").loc["batch effect", "verdict"]
        ((), 'note')
    """
    require_study(study)
    covariates = as_names(covariates)
    ids = study.sample_ids if design is None else design.ids
    outcome = _outcomes(study, as_names(group), ids)
    design = design or _design(study, outcome, subject, covariates)
    design = design.take(np.flatnonzero(outcome.index.get_indexer(design.ids) >= 0))
    study, outcome = study.subset(design.ids), outcome.loc[design.ids]
    table = study.observed
    levels = partial(levels_of_amounts, table, _amounts(study), study.intensity_scale)
    asked = dict(outcome.items())
    findings = _findings(study, table, count_present(table.to_numpy()), asked, covariates, design, levels)
    return Audit([*findings, *_smallest_ps(asked, design)])


def _amounts(study: Study) -> pd.Series:
    return pd.Series(is_amount(study.features), study.features.index)


def audit_analysis(
    analysis: Analysis, covariates: Sequence[str] = (), *, ignored: Iterable[str] = (), shuffles: bool = True
) -> Audit:
    """The audit of what an analysis asks about, from the values and levels that it holds already.

    Args:
        analysis: The analysis.
        covariates: The columns that the user named as such.
        ignored: Columns that are no confounders. An outcome's own other columns, such as its time, never are.
        shuffles: Whether the smallest p of a permutation test is of concern.
    """
    study, design = analysis.prepared.study, analysis.design
    ignored = {*ignored, *(() if analysis.outcome is None else analysis.outcome.other_columns)} - set(covariates)
    asked = {name: own for name, own in analysis.variables.items() if name in study.samples and varies(own)}
    quantities = [name for name, own in asked.items() if own.dtype.kind == "f"]  # a few doses are audited as groups
    outcome = asked | {name: _outcome(study, name, design.ids) for name in quantities}
    table, n_present = analysis.measured, analysis.n_present
    findings = _findings(
        study, table, n_present, outcome, covariates, design, lambda: analysis.measured_levels, ignored
    )
    return Audit([*findings, *(_smallest_ps(outcome, design) if shuffles else ())])


def _findings(
    study: Study,
    table: pd.DataFrame,
    n_present: Array,
    outcome: Mapping[str, pd.Series],
    covariates: Sequence[str],
    design: Design,
    find_levels: Callable[[], pd.Series],
    ignored: Collection[str] = (),
) -> list[Finding]:
    """The rows of `table` and of `outcome` are those of the design."""
    gaps = np.isnan(table.to_numpy()) if (n_present < len(table)).any() else None
    findings = [*_identical_rows(design.ids, values_of(study.copies, design.ids)), *_repeats(design)]
    findings += () if gaps is None else _gaps_and_abundance(table)
    for batch in design.nuisance.batches or [name for name in study.batches if name not in outcome]:
        findings += _batch_effect(study, table, pd.DataFrame(outcome, design.ids), batch)
    levels = find_levels() if outcome and table.shape[1] >= FEWEST_FEATURES else None
    for labels in outcome.values():
        column = Column.of(labels)
        findings += _against_sheet(study, column, [*outcome, *ignored], covariates, design)
        findings += () if gaps is None else _missingness(column, gaps, design)
        findings += () if levels is None else _overall_level(study, table, levels, labels, design)
    return findings


def audit_sheet(
    study: Study, labels: pd.Series, subject: Subject, covariates: Sequence[str], design: Design | None = None
) -> Audit:
    """Only the checks of these group labels against the other columns of the sheet."""
    labels = labels.astype(object)
    design = design or _design(study, labels.sort_index().to_frame(), subject, covariates)
    return Audit(_against_sheet(study, Column.of(labels[design.ids]), [str(labels.name)], covariates, design))


def _outcomes(study: Study, names: Sequence[str], ids: pd.Index) -> pd.DataFrame:
    """Those of these columns that vary, in the samples that have them all."""
    columns = {name: column for name in names if varies(column := _outcome(study, name, ids))}
    outcome = pd.DataFrame(columns, ids).dropna()
    if outcome.empty and columns:
        raise InputError(f"No sample has a value in all of {listed(outcome.columns)}. Audit them one at a time.")
    return outcome


def _outcome(study: Study, name: str, ids: pd.Index) -> pd.Series:
    """A column as floats if it is a quantity, and otherwise as text."""
    labels = text_column(study, name, "group")
    labels = labels if labels.index.equals(ids) else labels.reindex(ids).dropna()
    if not pd.api.types.is_numeric_dtype(study.samples[name]) or labels.nunique() <= 2:
        return labels
    if labels.nunique() > _MOST_NUMBERED_LEVELS or labels.value_counts().median() == 1:
        return study.samples.loc[labels.index, name].astype(float).replace([np.inf, -np.inf], np.nan).dropna()
    return labels


def _design(study: Study, outcome: pd.DataFrame, subject: Subject, covariates: Sequence[str]) -> Design:
    """The design that an analysis would have. The audit reports a nuisance that an analysis would refuse."""
    for name in covariates:
        require_column(study.samples, name, "covariate")
    for name in () if isinstance(subject, bool) else as_names(subject):
        outcome = outcome[outcome.index.isin(text_column(study, name, "subject").index)]
    adjust_batch = study.prepared is None or study.prepared.recipe.adjust_batch
    try:
        return find_design(study, outcome, subject, covariates, adjust_batch=adjust_batch)
    except InputError:
        return find_design(study, outcome, subject, adjust_batch=False)


def _against_sheet(
    study: Study, outcome: Column, skipped: list[str], covariates: Sequence[str], design: Design
) -> list[Finding]:
    units = [labels.name for labels in (design.subject_labels, design.cluster_labels) if labels is not None]
    orders = [study.run_order, *design.nuisance.drift.values()]
    checks = dict.fromkeys(covariates, "covariate") | dict.fromkeys(orders, "run order")
    checks |= {} if outcome.name in study.batches else dict.fromkeys(study.batches, "batch")
    findings, sheet = [], rows_of(study.samples, design.ids)
    for name in sheet.columns.tolist():
        if name in skipped or name in units:
            continue
        check, cells = checks.get(name, "column"), sheet[name]
        if check == "run order" and (positions := run_positions(cells)).count():
            cells = positions
        rows = np.flatnonzero(pd.notna(cells_of(cells)))
        column = _sheet_column(cells if len(rows) == len(cells) else cells.iloc[rows], check, design)
        if column.n_values > 1 and (own := outcome.take(rows)).n_values > 1:
            findings += _against_column(study, check, own, column, design, rows)
    return findings


def _sheet_column(cells: pd.Series, check: str, design: Design) -> Column:
    if check != "batch" and cells.name not in design.nuisance.factors and pd.api.types.is_numeric_dtype(cells.dtype):
        column = Column.of_numbers(str(cells.name), cells.to_numpy(dtype=float))
        return column if column.n_values > 2 else Column(column.name, column.codes)
    return Column(str(cells.name), pd.factorize(level_texts(cells))[0])


def _against_column(
    study: Study, check: str, outcome: Column, column: Column, design: Design, rows: Array
) -> list[Finding]:
    """`rows` are the positions in the design of the samples that have a value of the column."""
    factor, name, repeated = outcome.name, column.name, len(rows) / column.n_values
    nested = not spans_levels(outcome.codes, column.codes).any()
    if nested and check in ("batch", "covariate") and (not column.is_quantity or outcome.n_values == column.n_values):
        finding = (
            f'"{factor}" is fully confounded with the {check} "{name}": each value of "{name}" holds one group only, '
            "so no analysis can tell their effects apart."
        )
        return [Finding(check, factor, name, "Cramér's V", 1.0, np.nan, "refused", finding)]
    if check == "column" and name not in design.nuisance.names and _may_name_subjects(column, outcome, nested=nested):
        if design.subject_labels is not None or design.cluster_labels is not None:
            return []
        finding = (
            f'"{name}" may name subjects: its {column.n_values} values cover {len(rows)} samples. These were '
            f'taken as independent, which overstates the evidence if they are not; then pass subject="{name}".'
        )
        return [Finding("subjects", factor, name, "samples per value", repeated, np.nan, "warning", finding)]
    names_subjects = re.fullmatch(SUBJECT_NAMES, plain(name))
    names_things = names_subjects or _IDENTIFIER_WORDS.intersection(name_words(name))
    is_label = not column.is_quantity or (check == "column" and names_things)
    if is_label and (repeated < 2 or names_subjects):
        return []
    advice = _advice(study, check, outcome, column, design, rows)
    return association(check, *_per_subject(outcome, column, design.subjects[rows]), advice)


def _advice(study: Study, check: str, outcome: Column, column: Column, design: Design, rows: Array) -> str:
    """Adjusting is advised only for what cannot be a consequence of the outcome, and only where groups overlap."""
    name, adjusted = column.name, design.nuisance
    finer_batches = (adjusted.by_name[each].iloc[rows] for each in adjusted.batches if check == "batch")
    if name in adjusted.names or any(is_nested(finer, column.codes) for finer in finer_batches):
        return wording.ADJUSTED
    if check == "run order" and study.prepared is not None and study.prepared.correction == "drift":
        return wording.DRIFT_CORRECTED
    if check != "column" or _BACKGROUND.fullmatch(plain(name)):
        return wording.NAME_AS_COVARIATE if _groups_overlap(outcome, column) else wording.INSEPARABLE
    words = set(name_words(name))
    shares_a_word = words.intersection(name_words(outcome.name)) - _VAGUE_WORDS
    return wording.DESCRIBES if shares_a_word or words & _OUTCOME_WORDS else wording.CAUSE_OR_EFFECT


def _groups_overlap(outcome: Column, column: Column) -> bool:
    """Whether every group has values of the column that some other group has too, or that lie among theirs."""
    if outcome.is_quantity:
        return True
    if not column.is_quantity:
        is_shared = spans_levels(outcome.codes, column.codes)[column.codes]
        return bool(np.bincount(outcome.codes, is_shared).all())
    ranges = pd.Series(column.numbers).groupby(outcome.codes).agg(["min", "max"]).sort_values("min")
    return bool((ranges["min"].iloc[1:].to_numpy() <= ranges["max"].cummax().iloc[:-1].to_numpy()).all())


def _may_name_subjects(column: Column, outcome: Column, *, nested: bool) -> bool:
    sizes = np.bincount(column.codes)
    if re.fullmatch(SUBJECT_NAMES, plain(column.name)):
        return bool(sizes.max() > 1)
    if column.numbers is not None and not holds_codes(column.numbers, column.name):
        return False
    lopsided = sizes.max() > sizes.sum() / 3  # as diagnoses are, where most cases have the commonest
    return bool(nested and sizes.mean() >= 1.5 and column.n_values >= 2 * outcome.n_values and not lopsided)


def _per_subject(outcome: Column, column: Column, subjects: Array) -> tuple[Column, Column]:
    """One row for each subject and value of the outcome, so that repeats do not count as evidence."""
    if np.bincount(subjects).max() == 1:
        return outcome, column
    visits = pd.factorize(subjects * outcome.n_values + outcome.codes)[0]
    if column.numbers is None:
        first = first_rows(visits * column.n_values + column.codes)
        return outcome.take(first), column.take(first)
    means = pd.Series(column.numbers).groupby(visits).mean().to_numpy()
    return outcome.take(first_rows(visits)), Column.of_numbers(column.name, means)


def _missingness(outcome: Column, gaps: Array, design: Design) -> list[Finding]:
    """Whether whole samples lack more by the outcome. A feature that one level all but lacks is a finding instead."""
    if not outcome.is_quantity:
        by_level = averaging_matrix(outcome.codes).astype(np.float32) @ gaps.astype(np.float32)
        switched = np.ptp(by_level, axis=0) > _SWITCHED
        gaps = gaps if switched.mean() > _MOST_SWITCHED else gaps[:, ~switched]
    shares = Column.of_numbers("the share of gaps per sample", gaps.mean(axis=1))
    return association(wording.MISSINGNESS, *_per_subject(outcome, shares, design.subjects), wording.POORER_SAMPLES)


def _identical_rows(ids: pd.Index, codes: Array) -> list[Finding]:
    has_twin = np.bincount(codes)[codes] > 1
    verdict, finding = "ok", "No two samples are identical."
    if count := int(has_twin.sum()):
        verdict = "note"
        finding = f"{count} samples have an identical twin, and are kept in one fold with it: {listed(ids[has_twin])}."
    return [Finding("identical rows", "", "", "samples", count, np.nan, verdict, finding)]


def _repeats(design: Design) -> list[Finding]:
    labels = design.subject_labels if design.cluster_labels is None else design.cluster_labels
    if labels is None or labels.is_unique:
        return []
    count = labels.nunique()
    units = "subjects" if design.cluster_labels is None else f'values of "{labels.name}"'
    finding = f"The {len(labels)} samples come from {count} {units}, which are the units of every test and split."
    return [Finding("subjects", "", str(labels.name), "subjects", count, np.nan, "note", finding)]


def _smallest_ps(outcome: Mapping[str, pd.Series], design: Design) -> list[Finding]:
    factors = [Column.of(labels) for labels in outcome.values() if labels.dtype.kind != "f"]
    return [_smallest_p(factor, design) for factor in factors if factor.n_values <= _MOST_LEVELS_FOR_A_FLOOR]


def _smallest_p(labels: Column, design: Design) -> Finding:
    codes = labels.codes
    smallest = NullScheme(codes, design.replicates(codes), np.zeros_like(codes)).smallest_p
    verdict = "note" if smallest > 0.001 else "ok"
    finding = f'For "{labels.name}", the smallest attainable p of a permutation or rank test is {smallest:.2g}.'
    if smallest > 0.05:
        verdict, finding = "warning", f'{finding} No such test of "{labels.name}" can reach 0.05.'
    return Finding("smallest p", labels.name, "", "p", smallest, np.nan, verdict, finding)


def _gaps_and_abundance(table: pd.DataFrame) -> list[Finding]:
    gaps, level = table.isna().mean(), table.mean()
    gaps, level = gaps[level.notna()], level.dropna()
    if len(gaps) < 3 or gaps.nunique() < 2 or level.nunique() < 2:
        return []
    rho, p = stats.spearmanr(level, gaps)
    if rho < 0 and p < STRONG_P:
        verdict = "note"
        finding = (
            f"Gaps are commoner in weak features (ρ = {rho:.2f}), as below a detection limit. The default model "
            "takes that into account."
        )
    else:
        verdict, finding = "ok", f"Gaps do not clearly track abundance (ρ = {rho:.2f})."
    return [Finding("gaps and abundance", "", "", "Spearman's ρ", rho, p, verdict, finding)]


def _overall_level(
    study: Study, table: pd.DataFrame, levels: pd.Series, outcome: pd.Series, design: Design
) -> list[Finding]:
    """Whether whole samples are stronger or weaker by the outcome, given the design. Rows are those of `design`."""
    if len(rows := np.flatnonzero(~np.isnan(levels.values))) < len(levels):
        levels, outcome, design = levels.iloc[rows], outcome.iloc[rows], design.take(rows)
    codes = pd.factorize(outcome.values)[0]
    if not codes.any():
        return []
    replicates = design.replicates(codes)
    _, first, visits = np.unique(replicates * (codes.max() + 1) + codes, return_index=True, return_inverse=True)
    nuisance, pairs = design.nuisance, [replicates[first]] if mostly_spans(codes, replicates) else []
    reduced = nuisance.fixed_effects_of_means(visits, *pairs)
    if outcome.dtype.kind == "f":
        full = nuisance.joined(as_terms(outcome.to_frame())).fixed_effects_of_means(visits, *pairs)
    else:
        full = nuisance.fixed_effects_of_means(visits, codes[first], *pairs)
    (share,), (p,) = partial_f_test(group_means(levels.to_numpy()[:, None], visits), reduced, full)
    if np.isnan(p):
        return []
    verdict, finding = (
        "ok",
        f'In this table, the overall level does not clearly differ by "{outcome.name}" (p = {p:.2g}).',
    )
    if p < _LEVEL_P:
        verdict, difference = "note", level_difference(study, table, levels, outcome)
        finding = (
            f'The overall level differs by "{outcome.name}": {difference} (p = {p:.2g}). '
            "Dilution, or the amount of material, can do that to every feature at once."
        )
        if study.prepared is not None and study.prepared.diluted:
            finding += " The analyses normalise it away."
    return [Finding(OVERALL_LEVEL, str(outcome.name), "", "share of variance", share, p, verdict, finding)]


def level_difference(study: Study, table: pd.DataFrame, levels: pd.Series, outcome: pd.Series) -> str:
    """How the overall levels follow an outcome, in words. Its size is the median of the features' own changes."""
    if outcome.dtype.kind == "f":
        return f"it {'rises' if levels.corr(outcome) > 0 else 'falls'} with it"
    means = levels.groupby(outcome, observed=True).mean()
    low, high, size = means.idxmin(), means.idxmax(), ""
    if study.intensity_scale != "unknown":
        logs = natural_log(some_amounts(table, _amounts(study)), study.intensity_scale)
        by_group = pd.DataFrame(logs, table.index).groupby(outcome, observed=True).mean()
        drop = 1 - np.exp((by_group.loc[low] - by_group.loc[high]).median())
        size = f"{drop:.0%} " if drop >= 0.005 else ""
    return f'it is {size}lower in "{low}" than in "{high}"'


def _batch_effect(study: Study, table: pd.DataFrame, outcome: pd.DataFrame, batch: str) -> list[Finding]:
    """How much of the features' variance a batch column explains, beyond what the outcome does."""
    values = some_features(table)
    if study.intensity_scale == "raw" and not (values <= 0).any():
        values = natural_log(values, "raw")
    values = values[:, np.isnan(values).mean(axis=0) <= 0.5]
    values -= np.nanmean(values, axis=0)
    values[np.isnan(values)] = 0
    terms, batches = as_terms(outcome), batch_labels(study.samples.loc[table.index, batch]).to_numpy()
    shares, p = partial_f_test(values, terms.fixed_effects(), terms.fixed_effects(batches))
    if np.isnan(shares).all():
        return []
    share, affected = float(np.nanmedian(shares)), float((p[~np.isnan(p)] < STRONG_P).mean())
    corrected = study.prepared is not None and study.prepared.correction is not None
    finding = (
        f'{"After correction on the QCs" if corrected else "In the table as given"}, the batches in "{batch}" '
        f"explain {share:.0%} of the variance of the median feature, and {affected:.0%} of the features differ between "
        f"them at p < {STRONG_P:g}."
    )
    verdict = "note" if affected > _MANY_FEATURES else "ok"
    return [Finding("batch effect", "", batch, "median share of variance", share, np.nan, verdict, finding)]
