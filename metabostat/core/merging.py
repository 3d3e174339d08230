"""One study from several modes or platforms that were measured on the same samples."""

import copy
import re
import warnings
from collections.abc import Mapping
from functools import reduce

import pandas as pd

from metabostat.core import blocks
from metabostat.core.errors import InputError, MetabostatWarning, check_choice, listed
from metabostat.core.scale import DECLARE_SCALE, LOG_BASES
from metabostat.core.sheet import level_texts, require_column
from metabostat.core.study import Study, require_study

_NOT_KEPT = ("min_blank_ratio", "max_d_ratio", "batch_correction")


def merge(
    studies: Mapping[str, Study],
    *,
    on: str | Mapping[str, str] | None = None,
    normalisation: Mapping[str, str | None] | None = None,
    scale_blocks: bool = False,
) -> Study:
    """Join tables of the same samples, by sample ID, into one study.

    Each table becomes a block, and is corrected, filtered and normalised on its own QCs, blanks, batches and run order.

    Args:
        studies: The tables by name. One that is `prepare(...).study` is not corrected again, and keeps the
            normalisation of its recipe.
        on: The sheet column that tells which injections are of one sample, or such a column for each table that
            needs one. Left out, the IDs do; if none is shared, without their file endings and words such as "pos".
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
    inherited = [f"{name}: {note}" for name, study in studies.items() for note in _history(study)]
    studies, renamed = _with_shared_ids(studies, on)
    studies, methods = _as_single_blocks(studies, normalisation or {})
    roles, notes = _roles(studies)
    scale = _common_scale(studies)
    features = _feature_sheet(studies, methods).assign(**{blocks.SCALED: bool(scale_blocks)})
    zeros = "absent" if all(study.zeros == "absent" for study in studies.values()) else "measured"
    tables = [_values(study, scale, zeros).reindex(roles.index) for study in studies.values()]
    sheet, conflicts = _sample_sheet(studies, roles)
    batch, run_order = _add_run_columns(sheet, studies, "batch"), _add_run_columns(sheet, studies, "run_order")
    for note in (*notes, *conflicts):
        warnings.warn(note, MetabostatWarning, stacklevel=2)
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
        notes=[*inherited, *renamed, *notes, *conflicts],
    )


def _check(studies: Mapping[str, Study], normalisation: Mapping[str, str | None]) -> None:
    if not isinstance(studies, Mapping) or len(studies) < 2 or not all(isinstance(name, str) for name in studies):
        raise InputError('merge takes two or more studies by name, as in merge({"pos": positive, "neg": negative}).')
    for name, study in studies.items():
        require_study(study)
        if blocks.block_names(study.features) is not None and study.prepared is not None:
            raise InputError(f'"{name}" is merged and prepared already. Merge the tables as measured.')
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


def _with_shared_ids(
    studies: Mapping[str, Study], on: str | Mapping[str, str] | None
) -> tuple[Mapping[str, Study], list[str]]:
    """The studies under IDs that are the same for the same sample, and a note if they are new."""
    if on is not None:
        columns = dict.fromkeys(studies, on) if isinstance(on, str) else on
        if not isinstance(columns, Mapping) or not set(columns) <= set(studies):
            raise InputError(f"on takes a column, or one for some of {listed(studies)}; got {on!r}.")
        ids = {name: _ids_from_column(studies[name], name, column) for name, column in columns.items()}
        note = f"Samples were matched by {listed(dict.fromkeys(columns.values()))}."
    elif not _shared([study.roles.index[study.roles == "sample"] for study in studies.values()]):
        ids = {name: _without_mode(study.roles.index, name) for name, study in studies.items()}
        if not _shared(list(ids.values())) or not all(index.is_unique for index in ids.values()):
            return studies, []
        note = "Samples were matched by their IDs, less file endings and the names of modes. To change that, give on=."
    else:
        return studies, []
    return {name: _renamed(study, ids[name], name) if name in ids else study for name, study in studies.items()}, [note]


def _shared(ids: list[pd.Index]) -> set[str]:
    return set.intersection(*map(set, ids))


def _without_mode(ids: pd.Index, block: str) -> pd.Index:
    """P1_pos.mzML and neg_P1.raw are both P1."""
    mode = rf"(?i)(?:^|[ _.-])(?:{re.escape(block)}|pos(?:itive)?|neg(?:ative)?)(?=$|[ _.-])"
    stems = [re.sub(r"(?i)\.(mzx?ml|raw|cdf|wiff2?|d)$", "", name) for name in ids]
    return pd.Index([re.sub(mode, "", stem).strip(" _.-") for stem in stems])


def _ids_from_column(study: Study, block: str, column: str) -> pd.Index:
    """The column's value for each biological sample that has one. QCs and blanks keep their IDs."""
    values = require_column(study.samples, column, f'"{block}" table\'s on=')
    ids = level_texts(values).where(study.roles == "sample")
    ids = pd.Index(ids.astype(object).fillna(study.roles.index.to_series()), dtype=str)
    if not ids.is_unique:
        raise InputError(
            f'Column "{column}" of "{block}" gives {listed(ids[ids.duplicated()].unique())} to several samples. '
            "Match on a column that has a value for each sample, not for each subject."
        )
    return ids.rename(None)


def _renamed(study: Study, ids: pd.Index, block: str) -> Study:
    renamed = copy.copy(study)
    renamed.intensities, renamed.roles = study.intensities.set_axis(ids), study.roles.set_axis(ids)
    renamed.samples = study.samples.assign(**{f"ID ({block})": study.samples.index}).set_axis(ids)
    renamed.copies = study.copies.set_axis(ids)
    return renamed


def _as_single_blocks(
    studies: Mapping[str, Study], normalisation: Mapping[str, str | None]
) -> tuple[dict[str, Study], dict[str, str]]:
    """The studies, with one that has blocks of its own split into them, and the normalisation of each."""
    single: dict[str, Study] = {}
    methods: dict[str, str] = {}
    for name, study in studies.items():
        parts = {f"{name} {part}": block for part, block in blocks.split_blocks(study).items()}
        run_columns = {study.batch, *(column for block in parts.values() for column in (block.batch, block.run_order))}
        for part, block in parts.items():
            own = {"batch": block.batch, "run order": block.run_order}
            columns = {label: block.samples[column] for label, column in own.items() if column}
            block.samples = block.samples.drop(columns=list(run_columns - {None})).assign(**columns)
            block.batch, block.run_order = (label if label in columns else None for label in own)
            methods[part] = block.features[blocks.NORMALISATION].iloc[0]
        single |= parts or {name: study}
        if name in normalisation or not parts:
            method = normalisation.get(name, "auto" if study.prepared is None else study.prepared.recipe.normalisation)
            words = blocks.AS_RECIPE if method == "auto" else method or blocks.NOT_NORMALISED
            methods |= dict.fromkeys(parts or [name], words)
    return single, methods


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
        raise InputError(
            f"No sample ID is in every table ({examples}). Name a sheet column that matches them with on=."
        )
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


def _feature_sheet(studies: Mapping[str, Study], methods: Mapping[str, str]) -> pd.DataFrame:
    sheet = pd.concat([blocks.as_blocks(study.features, name, methods[name]) for name, study in studies.items()])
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
    return pd.DataFrame({name: level_texts(each) for name, each in columns.items()})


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
    if attribute == "batch":
        blocks.write_batches(sheet, columns, shared)
        return shared
    for block, column in columns.items():
        sheet[blocks.RUN_COLUMNS[attribute].format(block)] = column
    return None
