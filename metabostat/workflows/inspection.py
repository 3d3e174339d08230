"""What was read, what structures it, what the design allows, and how good the QCs are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from textwrap import shorten
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from metabostat.core import blocks
from metabostat.core.result import Result, counted
from metabostat.core.sheet import as_names, level_text
from metabostat.core.study import Study, count_roles, require_study
from metabostat.design.designing import Subject, find_design
from metabostat.models.overview import Overview, PCAInput, overview
from metabostat.models.structure import Structure, structure_of
from metabostat.preprocess import Audit, Prepared, Recipe, audit, prepare

_FEWEST_FOR_PCA, _MOST_GROUPS = 4, 12
_WIDEST_CELL = 90
_COLUMNS_SHOWN = 6
_EVIDENT_Q = 0.05


@dataclass(frozen=True, repr=False)
class Inspection(Result):
    """A study before any modelling.

    Attributes:
        description: The format, shape, roles, scale, gaps and sample columns.
        audit: The checks of the design.
        qc: The median QC CV and the features under the recipe's limit, before and after correction.
        prepared: The study after correction, with no feature filtered out; `prepared.quality` has each one's CVs.
        pca_before: The samples and QCs before correction; None with under four samples.
        pca_after: The same after it; None if nothing was corrected.
        structure: Up to ten components after any correction, and the variance that each sheet column explains.
        headline: The size of the study, what structures it most, and the audit's warnings.
        decisions: What the defaults do to this study, each with the argument that undoes it.
        notes: What the reader, the preparation and the audit had to say besides.
        study: The study as it was given.
        settings: The arguments of the call, as plain data.
    """

    call: ClassVar[str] = "inspect"
    description: pd.Series
    audit: Audit
    qc: pd.DataFrame
    prepared: Prepared
    pca_before: Overview | None
    pca_after: Overview | None
    structure: Structure | None
    headline: tuple[str, ...]
    decisions: tuple[str, ...]
    notes: tuple[str, ...]
    study: Study
    settings: dict[str, Any]

    def leading_tables(self) -> dict[str, pd.DataFrame]:
        lines = self.description.map(partial(shorten, width=_WIDEST_CELL))
        width = lines.str.len().max()  # pandas aligns text on the right
        tables = {"What was read": lines.str.ljust(width).to_frame("As read".ljust(width))}
        if len(self.qc):
            tables["QCs"] = self.qc.assign(**{"median QC CV": self.qc["median QC CV"].map("{:.1%}".format)})
        if self.structure is not None and len(self.structure.variance):
            shares = self.structure.variance["share"].head(_COLUMNS_SHOWN)
            tables["Variance explained by each column alone"] = shares.map("{:.1%}".format).to_frame()
        return tables


def inspect(
    study: Study, group: str | Sequence[str] = (), *, subject: Subject = None, recipe: Recipe | None = None
) -> Inspection:
    """Describe a study and what structures it, audit the columns in `group`, and judge the QCs.

    It refuses nothing: a confounded design or a failing QC is reported.

    Args:
        study: The study.
        group: The factors or quantities to audit.
        subject: The column that names subjects; None to look for evident repeats; False for none.
        recipe: The preparation. Its QC filters are counted, and not applied.

    Returns:
        An `Inspection`, which prints a summary and can be saved as a report.

    Examples:
        >>> import metabostat as ms
        >>> ms.inspect(ms.datasets.simulate_study(n_features=40), "group").structure.variance.index[0]
        'group'
    """
    require_study(study)
    recipe = Recipe.for_workflow(recipe, "auto", "half_minimum", study=study)
    as_measured = study.prepared is None
    unfiltered = replace(recipe, min_qc_presence=None, max_qc_cv=None) if as_measured else recipe
    prepared = prepare(study, unfiltered)
    corrected = as_measured and prepared.correction is not None
    after = _pca_input(prepared)
    before = _pca_input(prepare(study, replace(unfiltered, drift=False))) if corrected else after
    factors = as_names(group)
    checks = audit(prepared.study, factors, subject=subject)
    structure, about_repeats = None, tuple[str, ...]()
    if after is not None:
        no_outcome = pd.DataFrame(index=after.samples.index)
        design = find_design(prepared.study, no_outcome, subject, adjust_batch=False)
        structure = structure_of(after, prepared.study, design)
        about_repeats = design.about_repeats
    return Inspection(
        description=_describe(study, factors),
        audit=checks,
        qc=_qc_table(prepared, recipe),
        prepared=prepared,
        pca_before=None if before is None else overview(before),
        pca_after=overview(after) if corrected and after is not None else None,
        structure=structure,
        headline=_headline(study, checks, factors, structure),
        decisions=(*prepared.decisions, *about_repeats),
        notes=(*study.notes, *prepared.notes, *checks.notes),
        study=study,
        settings={"group": factors, "subject": subject, "recipe": recipe.to_dict()},
    )


def _headline(study: Study, checks: Audit, factors: list[str], structure: Structure | None) -> tuple[str, ...]:
    warnings = counted(len(checks.warnings), "warning") if checks.warnings else "no warning"
    return (
        f"The study has {count_roles(study.roles)} and {counted(study.intensities.shape[1], 'feature')}.",
        *([] if structure is None else [_what_structures(structure)]),
        f"The audit gave {warnings}.",
        *checks.warnings,
        *([] if factors else ["No group was named, so confounding was not checked."]),
    )


def _what_structures(structure: Structure) -> str:
    first = f"The first principal component holds {structure.explained.iloc[0]:.0%} of the variance"
    if structure.variance.empty:
        return f"{first}; the sample sheet has no column to compare it with."
    evident = structure.variance[(structure.variance["q"] < _EVIDENT_Q) & (structure.variance["share"] > 0)]
    if evident.empty:
        return f"{first}, and no column of the sample sheet evidently goes with the leading components."
    named = [f'"{name}" ({share:.1%}' for name, share in evident["share"].head(3).items()]
    then = f", then by {') and '.join(named[1:])})" if len(named) > 1 else ""
    return f"Of the sheet's columns, the table is structured most by {named[0]} of its variance){then}."


def _describe(study: Study, factors: list[str]) -> pd.Series:
    names, counted_rows = blocks.block_names(study.features), study
    if names is not None:  # the QCs of one block are not gaps in another
        counted_rows = study.subset(study.roles == "sample")
    values, sheet = counted_rows.intensities.to_numpy(), counted_rows.samples
    lines = {
        "Format": study.source.get("format", "tables in memory"),
        "Injections": f"{len(study.roles)}: {count_roles(study.roles)}",
        "Features": str(values.shape[1]),
        "Intensity scale": study.intensity_scale,
        "Gaps": f"{np.isnan(values).mean():.1%} empty; {(values == 0).mean():.1%} zero, read as {study.zeros}",
        "Batch": "not known" if study.batch is None else f"{study.batch} ({sheet[study.batch].nunique()})",
        "Run order": study.run_order or "not known",
        "Sample columns": ", ".join(study.samples.columns) or "none",
        "Feature columns": ", ".join(map(str, study.features.columns)) or "none",
    }
    if names is not None:
        sizes = names.value_counts(sort=False)
        lines["Blocks"] = ", ".join(f"{name} ({size})" for name, size in sizes.items())
        orders = dict.fromkeys(blocks.run_column(study, "run_order", name) for name in sizes.index)
        lines["Run order"] = ", ".join(filter(None, orders)) or "not known"
    for factor in factors:
        sizes = study.samples.loc[study.roles == "sample", factor].value_counts(sort=False)
        if 0 < len(sizes := sizes[sizes > 0]) <= _MOST_GROUPS:
            lines[f'Groups in "{factor}"'] = ", ".join(f"{level_text(level)} ({n})" for level, n in sizes.items())
    return pd.Series(lines)


def _qc_table(prepared: Prepared, recipe: Recipe) -> pd.DataFrame:
    stages = {"before correction": "qc_cv_before"} | ({"after, held out": "qc_cv"} if prepared.correction else {})
    limit = recipe.max_qc_cv or Recipe.max_qc_cv
    cvs = prepared.quality[list(stages.values())].set_axis(list(stages), axis=1)
    table = pd.DataFrame({"median QC CV": cvs.median(), f"features under {limit:.0%}": (cvs < limit).sum()})
    return table.dropna()


def _pca_input(prepared: Prepared) -> PCAInput | None:
    table = prepared.study.intensities
    usable = table.columns[(table.notna().mean() >= 0.5) & (table.max() > table.min())]
    if len(table) < _FEWEST_FOR_PCA or not len(usable):
        return None
    return PCAInput.of(prepared, table.index.sort_values(), usable.sort_values())
