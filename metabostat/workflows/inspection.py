"""What was read, what the design allows, and how good the QCs are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from metabostat.core.sheet import as_names
from metabostat.core.study import Study, require_study
from metabostat.models.overview import Overview, overview
from metabostat.preprocess import Audit, Prepared, Recipe, audit, prepare

_FEWEST_FOR_PCA = 4


@dataclass(frozen=True, repr=False)
class Inspection:
    """A study before any modelling.

    Attributes:
        description: The format, shape, roles, scale, gaps and sample columns.
        audit: The checks of the design.
        qc: The median QC CV and the features under the recipe's limit, before and after correction.
        prepared: The study after correction, with no feature filtered out; `prepared.quality` has each one's CVs.
        pca_before: The samples and QCs before correction; None with under four samples.
        pca_after: The same after it; None if nothing was corrected.
        notes: What the reader and the correction had to say.
        study: The study as it was given.
        settings: The arguments of the call, as plain data.
    """

    description: pd.Series
    audit: Audit
    qc: pd.DataFrame
    prepared: Prepared
    pca_before: Overview | None
    pca_after: Overview | None
    notes: tuple[str, ...]
    study: Study
    settings: dict[str, Any]

    def __repr__(self) -> str:
        width = self.description.index.str.len().max() + 2
        lines = (
            fill(f"{name:{width}}{value}", 110, subsequent_indent=" " * width)
            for name, value in self.description.items()
        )
        parts = ["\n".join(lines), *([self.qc.to_string(float_format="{:.1%}".format)] if len(self.qc) else [])]
        notes = [fill(note, 110, initial_indent="- ", subsequent_indent="  ") for note in self.notes]
        return "\n\n".join([*parts, repr(self.audit), *(["\n".join(["Notes", *notes])] if notes else [])])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def inspect(
    study: Study, group: str | Sequence[str] = (), *, subject: str | None = None, recipe: Recipe | None = None
) -> Inspection:
    """Describe a study, audit the columns in `group`, and judge the QCs before and after correction.

    It refuses nothing: a confounded design or a failing QC is reported.
    """
    require_study(study)
    recipe = Recipe.for_workflow(recipe, "auto", "half_minimum")
    unfiltered = replace(recipe, min_qc_presence=None, max_qc_cv=None)
    prepared = prepare(study, unfiltered)
    corrected = prepared.correction is not None
    before = prepare(study, replace(unfiltered, drift=False)) if corrected else prepared
    factors = as_names(group)
    return Inspection(
        description=_describe(study),
        audit=audit(study.subset(prepared.study.intensities.index), factors, subject=subject),
        qc=_qc_table(prepared, recipe),
        prepared=prepared,
        pca_before=_pca(before),
        pca_after=_pca(prepared) if corrected else None,
        notes=(*study.notes, *prepared.notes),
        study=study,
        settings={"group": factors, "subject": subject, "recipe": recipe.to_dict()},
    )


def _describe(study: Study) -> pd.Series:
    values = study.intensities.to_numpy()
    n_samples, n_qcs, n_blanks = ((study.roles == role).sum() for role in ("sample", "qc", "blank"))
    return pd.Series(
        {
            "Format": study.source.get("format", "tables in memory"),
            "Injections": f"{len(values)}: {n_samples} samples, {n_qcs} QCs, {n_blanks} blanks",
            "Features": str(values.shape[1]),
            "Intensity scale": study.intensity_scale,
            "Gaps": f"{np.isnan(values).mean():.1%} empty; {(values == 0).mean():.1%} zero, read as {study.zeros}",
            "Batch": "not known" if study.batch is None else f"{study.batch} ({study.samples[study.batch].nunique()})",
            "Run order": study.run_order or "not known",
            "Sample columns": ", ".join(study.samples.columns) or "none",
            "Feature columns": ", ".join(map(str, study.features.columns)) or "none",
        }
    )


def _qc_table(prepared: Prepared, recipe: Recipe) -> pd.DataFrame:
    stages = {"before correction": "qc_cv_before"} | ({"after, held out": "qc_cv"} if prepared.correction else {})
    limit = recipe.max_qc_cv or Recipe.max_qc_cv
    cvs = prepared.quality[list(stages.values())].set_axis(list(stages), axis=1)
    table = pd.DataFrame({"median QC CV": cvs.median(), f"features under {limit:.0%}": (cvs < limit).sum()})
    return table.dropna()


def _pca(prepared: Prepared) -> Overview | None:
    table = prepared.study.intensities
    usable = table.columns[(table.notna().mean() >= 0.5) & (table.max() > table.min())]
    if len(table) < _FEWEST_FOR_PCA or not len(usable):
        return None
    return overview(prepared, table.index.sort_values(), usable.sort_values())
