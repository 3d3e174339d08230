"""One study from several modes or platforms that were measured on the same samples."""

import warnings
from collections.abc import Mapping
from functools import reduce

import pandas as pd

from metabostat.core import blocks
from metabostat.core.errors import InputError, MetabostatWarning, check_choice, listed
from metabostat.core.scale import DECLARE_SCALE, LOG_BASES
from metabostat.core.sheet import NO_BATCH, level_text
from metabostat.core.study import Study, require_study

_NOT_KEPT = ("min_blank_ratio", "max_d_ratio", "batch_correction")


def merge(
    studies: Mapping[str, Study], *, normalisation: Mapping[str, str | None] | None = None, scale_blocks: bool = False
) -> Study:
    """Join tables of the same samples, by sample ID, into one study.

    Each table becomes a block, and is corrected, filtered and normalised on its own QCs, blanks, batches and run order.

    Args:
        studies: The tables by name. One that is `prepare(...).study` is not corrected again, and keeps the
            normalisation of its recipe.
        normalisation: For the blocks named, "pqn", "total", "median" or None, in place of the recipe's.
        scale_blocks: Give every block the same total variance in the models' input, so that none dominates.
            Tests and fold changes are not affected, nor is a model that scales each feature to unit variance.

    Returns:
        A Study of the biological samples that every block has, and all the QCs and blanks. `features["block"]` names
        each feature's block. A feature name that several blocks use gets its block as a prefix.

    Examples:
        >>> import metabostat as ms
        >>> positive = ms.datasets.simulate_study(n_features=30)
        >>> negative = positive.subset(features=positive.features["mz"] < 400)
        >>> merged = ms.merge({"pos": positive, "neg": negative}, normalisation={"pos": "pqn"})
        >>> merged.features["block"].unique().tolist()
        ['pos', 'neg']
    """
    _check(studies, normalisation or {})
    roles, notes = _roles(studies)
    scale = _common_scale(studies)
    features = _feature_sheet(studies, normalisation or {}).assign(**{blocks.SCALED: bool(scale_blocks)})
    zeros = "absent" if all(study.zeros == "absent" for study in studies.values()) else "measured"
    tables = [_values(study, scale, zeros).reindex(roles.index) for study in studies.values()]
    sheet, conflicts = _sample_sheet(studies, roles)
    batch, run_order = _add_run_columns(sheet, studies, "batch"), _add_run_columns(sheet, studies, "run_order")
    for note in (*notes, *conflicts):
        warnings.warn(note, MetabostatWarning, stacklevel=2)
    inherited = [f"{name}: {note}" for name, study in studies.items() for note in _history(study)]
    return Study(
        pd.concat(tables, axis=1).set_axis(features.index, axis=1),
        sheet,
        features,
        intensity_scale=scale,
        zeros=zeros,
        qc=list(roles.index[roles == "qc"]),
        blanks=list(roles.index[roles == "blank"]),
        batch=batch or False,
        run_order=run_order or False,
        notes=[*inherited, *notes, *conflicts],
    )


def _check(studies: Mapping[str, Study], normalisation: Mapping[str, str | None]) -> None:
    if not isinstance(studies, Mapping) or len(studies) < 2 or not all(isinstance(name, str) for name in studies):
        raise InputError('merge takes two or more studies by name, as in merge({"pos": positive, "neg": negative}).')
    for name, study in studies.items():
        require_study(study)
        if blocks.block_names(study.features) is not None:
            raise InputError(f'"{name}" is merged already. Give all the tables to one call of merge.')
        if study.prepared is not None and (
            lost := [step for step in _NOT_KEPT if getattr(study.prepared.recipe, step)]
        ):
            raise InputError(
                f'"{name}" was prepared with {listed(lost)}, which a block cannot keep as its own. Merge the tables as '
                "measured and give that to the analysis, or merge this one's `.processed`."
            )
    if not isinstance(normalisation, Mapping) or not set(normalisation) <= set(studies):
        raise InputError(f"normalisation takes a method for some of {listed(studies)}; got {normalisation!r}.")
    for method in normalisation.values():
        check_choice("normalisation", method, (None, "pqn", "total", "median"))


def _history(study: Study) -> tuple[str, ...]:
    return study.notes if study.prepared is None else (*study.notes, *study.prepared.decisions)


def _roles(studies: Mapping[str, Study]) -> tuple[pd.Series, list[str]]:
    """The role of each injection that is kept, and a note on the samples that are not."""
    by_block = pd.concat({name: study.roles for name, study in studies.items()}, axis=1)
    if (mixed := by_block.nunique(axis=1) > 1).any():
        raise InputError(
            f"{listed(by_block.index[mixed])} are samples, QCs or blanks in one table and something else in another. "
            "Read the tables with the same qc= and blanks=."
        )
    roles = by_block.bfill(axis=1).iloc[:, 0]
    incomplete = (roles == "sample") & by_block.isna().any(axis=1)
    if not (roles[~incomplete] == "sample").any():
        examples = "; ".join(f"{name}: {listed(study.samples.index, 3)}" for name, study in studies.items())
        raise InputError(f"No sample ID is in every table ({examples}). Give each sample the same ID in all of them.")
    note = f"Left out of the merged study, since some table lacks them: {listed(roles.index[incomplete], 50)}."
    return roles[~incomplete], [note] if incomplete.any() else []


def _common_scale(studies: Mapping[str, Study]) -> str:
    scales = {study.intensity_scale for study in studies.values()}
    if len(scales) == 1:
        return scales.pop()
    if unknown := [name for name, study in studies.items() if study.intensity_scale == "unknown"]:
        raise InputError(f"The scale of {listed(unknown)} is not known, and that of the rest is. {DECLARE_SCALE}")
    return "raw"


def _values(study: Study, scale: str, zeros: str) -> pd.DataFrame:
    if study.intensity_scale != scale:
        return LOG_BASES[study.intensity_scale] ** study.observed
    return study.intensities if zeros == "absent" else study.observed


def _feature_sheet(studies: Mapping[str, Study], normalisation: Mapping[str, str | None]) -> pd.DataFrame:
    sheets = []
    for name, study in studies.items():
        own = "auto" if study.prepared is None else study.prepared.recipe.normalisation
        method = normalisation.get(name, own)
        words = {"auto": blocks.AS_RECIPE, None: blocks.NOT_NORMALISED}.get(method, method)
        sheets.append(study.features.assign(**{blocks.BLOCK: name, blocks.NORMALISATION: words}))
    sheet = pd.concat(sheets)
    names = sheet.index.to_series()
    return sheet.set_axis(pd.Index(names.where(~names.duplicated(keep=False), sheet[blocks.BLOCK] + ": " + names)))


def _sample_sheet(studies: Mapping[str, Study], roles: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """The columns that are not about the run: one for all blocks where they agree, and otherwise one for each."""
    versions: dict[str, dict[str, pd.Series]] = {}
    for block, study in studies.items():
        sheet = study.samples.drop(columns=[study.batch, study.run_order], errors="ignore").reindex(roles.index)
        for name, column in sheet.items():
            versions.setdefault(str(name), {})[block] = column
    columns: dict[str, pd.Series] = {}
    differing = []
    for name, by_block in versions.items():
        if (_as_text(by_block)[roles == "sample"].nunique(axis=1) > 1).any():
            columns |= {f"{name} ({block})": column for block, column in by_block.items()}
            differing.append(name)
        else:
            columns[name] = reduce(_filled_in, by_block.values())
    note = f"The tables disagree on the columns {listed(differing)}, so each table's is kept, with its name added."
    return pd.DataFrame(columns, roles.index), [note] if differing else []


def _as_text(columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame(
        {name: each.astype(object).map(level_text, na_action="ignore") for name, each in columns.items()}
    )


def _filled_in(column: pd.Series, other: pd.Series) -> pd.Series:
    """`column` with its gaps taken from `other`. Categories keep their order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(pd.Index(other.dropna().unique()).difference(column.cat.categories))
        return column.fillna(other.astype(object))
    return column.astype(object).where(column.notna(), other.astype(object)).infer_objects()


def _add_run_columns(sheet: pd.DataFrame, studies: Mapping[str, Study], attribute: str) -> str | None:
    """Write the blocks' "batch" or "run_order" into the sheet, and return the column that serves the whole study."""
    names = {block: name for block, study in studies.items() if (name := getattr(study, attribute)) is not None}
    columns = {block: studies[block].samples[name].reindex(sheet.index) for block, name in names.items()}
    if not columns:
        return None
    text, shared = _as_text(columns), next(iter(names.values()))
    if len(columns) == len(studies) and (text.nunique(axis=1) <= 1).all():
        sheet[shared] = reduce(_filled_in, columns.values())
        return shared
    for block, column in columns.items():
        sheet[blocks.RUN_COLUMNS[attribute].format(block)] = column
    if attribute == "run_order":
        return None
    # Adjusting for each combination of the blocks' batches adjusts for the batches of every block.
    sheet[shared] = text.fillna(NO_BATCH).agg(" / ".join, axis=1)
    return shared
