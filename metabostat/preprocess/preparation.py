"""`prepare`: the steps that run once, for a plain study, a merged one, or one that has been through them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from metabostat.core.aligning import columns_of
from metabostat.core.blocks import split_blocks
from metabostat.core.decisions import preparation as decide
from metabostat.core.decisions.decision import Decision
from metabostat.core.decisions.tests import dilution_normalised
from metabostat.core.errors import InputError, listed
from metabostat.core.sheet import batch_labels
from metabostat.core.study import Study, require_study
from metabostat.preprocess.batches import constant_in_a_batch
from metabostat.preprocess.fold import find_blocks
from metabostat.preprocess.ledger import join_ledgers
from metabostat.preprocess.level import evident_dilution
from metabostat.preprocess.once import check_names, run_once
from metabostat.preprocess.prepared import Prepared
from metabostat.preprocess.recipe import QC_SETTINGS, Recipe


def prepare(study: Study | Prepared, recipe: Recipe | None = None) -> Prepared:
    """Apply exclusions, internal standards, drift and batch correction on QCs, the QC filters and the sample factor.

    The recipe's other steps learn from biological samples, and the workflows refit those in each training fold.

    Args:
        study: A study as measured. One that was prepared before goes through no step twice, and keeps its recipe
            wherever `recipe` names no setting.
        recipe: The settings.

    Returns:
        A `Prepared`: `.study` for analyses, `.processed` for the finished table, and `.ledger` for what was dropped.

    Examples:
        >>> import metabostat as ms
        >>> prepared = ms.prepare(ms.datasets.simulate_study(n_features=40), ms.Recipe(normalisation="pqn"))
        >>> prepared.correction, prepared.processed.intensity_scale
        ('drift', 'log2')
    """
    study = study.study if isinstance(study, Prepared) else study
    require_study(study)
    recipe = Recipe.for_workflow(recipe, study=study)
    if recipe.batch_correction is not None and study.batch is None:
        raise InputError("batch_correction needs the batches. Name their column with batch= when you read the study.")
    if study.prepared is not None:
        return _prepare_again(study, study.prepared, recipe)
    blocks = split_blocks(study)
    prepared = _prepare_blocks(study, blocks, recipe) if blocks else run_once(study, recipe)
    return _judging_dilution(_naming_what_combat_skips(prepared)).linked()


def _judging_dilution(prepared: Prepared) -> Prepared:
    """With the blocks that `normalisation="auto"` will normalise."""
    study, diluted = prepared.study, {}
    if prepared.finished is not None:
        return prepared
    prepared = replace(prepared, diluted=())
    for block in find_blocks(prepared, study.intensities.columns):
        if block.level_is_open:
            table = columns_of(study.intensities, np.bincount(block.amounts, minlength=study.intensities.shape[1]) > 0)
            batches = None if block.batch is None else study.samples[block.batch]
            if (sd := evident_dilution(table, study.intensity_scale, batches)) is not None:
                n_spared = len(block.of(study.intensities.columns.to_numpy())) - len(block.amounts)
                known_sd = None if study.intensity_scale == "unknown" else round(sd, 2)
                diluted[block.name] = dilution_normalised(block.name, known_sd, n_spared)
    earlier = [each for each in prepared.decisions if getattr(each, "code", "") != dilution_normalised.__name__]
    return replace(prepared, diluted=tuple(diluted), decisions=(*earlier, *diluted.values()))


def _naming_what_combat_skips(prepared: Prepared) -> Prepared:
    """ComBat leaves a feature alone that is constant within a batch, as it no longer is once samples are normalised."""
    if prepared.recipe.batch_correction != "combat" or prepared.recipe.normaliser is not None:
        return prepared
    skipped = []
    for block in split_blocks(prepared.study).values() or [prepared.study]:
        if block.batch is not None:
            batches = pd.factorize(batch_labels(block.samples[block.batch]))[0]
            skipped += block.features.index[constant_in_a_batch(block.intensities.to_numpy(), batches)].tolist()
    decisions = [decide.combat_skipped(sorted(skipped))] if skipped else []
    return replace(prepared, decisions=tuple(dict.fromkeys((*prepared.decisions, *decisions))))


def _prepare_again(study: Study, earlier: Prepared, recipe: Recipe) -> Prepared:
    """Run only what the earlier preparation did not."""
    done = earlier.recipe
    if recipe == done and study.intensities is earlier.study.intensities and study.samples is earlier.study.samples:
        return replace(earlier, study=study)
    settled = [*QC_SETTINGS, *(name for name in ("internal_standard", "sample_factor") if getattr(done, name))]
    too_late = [name for name in settled if getattr(recipe, name) != getattr(done, name)]
    recipe = replace(recipe, **{name: getattr(done, name) for name in too_late})
    remaining = replace(
        recipe,
        exclude_samples=study.samples.index.intersection(recipe.exclude_samples),
        exclude_features=study.features.index.intersection(recipe.exclude_features),
        internal_standard=() if done.internal_standard else recipe.internal_standard,
        sample_factor=None if done.sample_factor else recipe.sample_factor,
        keep_failed_injections=True,
        drift=False,
        min_blank_ratio=None,
        max_d_ratio=None,
    )
    ids = earlier.study.samples.index.union(earlier.qc.index).union(earlier.ledger["name"])
    check_names(recipe, ids, earlier.quality.index)
    _require_references(recipe, earlier.quality)
    later = run_once(study, remaining)
    note = f"The study was prepared already, so {listed(too_late)} had no effect; give them with the table as measured."
    again = replace(
        earlier,
        study=later.study,
        amounts=later.amounts,
        qc=earlier.qc[later.study.intensities.columns],
        ledger=join_ledgers(earlier.ledger, later.ledger),
        notes=(*earlier.notes, note) if too_late else earlier.notes,
        recipe=recipe,
        transform=earlier.transform if recipe.transform == done.transform else later.transform,
        typical_standard=earlier.typical_standard * later.typical_standard,
        typical_factor=earlier.typical_factor * later.typical_factor,
    )
    return _judging_dilution(_naming_what_combat_skips(again)).linked()


def _require_references(recipe: Recipe, quality: pd.DataFrame) -> None:
    for setting, column, what in (("min_blank_ratio", "blank_mean", "blanks"), ("max_d_ratio", "qc_sd", "QCs")):
        if getattr(recipe, setting) is not None and quality[column].isna().all():
            raise InputError(f"{setting} needs {what}, and the study had too few when it was prepared.")


def _prepare_blocks(study: Study, blocks: dict[str, Study], recipe: Recipe) -> Prepared:
    """Prepare each block on its own. A sample that one block drops is dropped from all."""
    if recipe.internal_standard:
        raise InputError(
            "An internal standard belongs to one table. Prepare that table first, and merge the result: "
            'ms.merge({"pos": ms.prepare(positive, ms.Recipe(internal_standard=...)).study, ...}).'
        )
    check_names(recipe, study.samples.index, study.features.index)
    parts = {name: _prepare_block(name, block, recipe) for name, block in blocks.items()}
    each, first = list(parts.values()), next(iter(parts.values()))
    samples = pd.concat([part.study.intensities for part in each], axis=1, join="inner")
    samples = samples[study.features.index.intersection(samples.columns, sort=False)]
    qc = pd.concat([part.qc for part in each], axis=1).sort_index()[samples.columns]
    corrections, transforms = {part.correction for part in each}, {part.transform for part in each}
    return replace(
        first,
        study=study.with_intensities(samples),
        amounts=pd.concat([part.amounts for part in each]),
        qc=qc,
        quality=pd.concat([part.quality for part in each]).loc[study.features.index],
        ledger=join_ledgers(*(part.ledger for part in each)).drop_duplicates(["kind", "name"], ignore_index=True),
        notes=by_block({name: part.notes for name, part in parts.items()}),
        decisions=by_block({name: part.decisions for name, part in parts.items()}),
        recipe=recipe,
        correction=next((kind for kind in ("drift", "batch") if kind in corrections), None),
        transform="glog" if "glog" in transforms else first.transform,
        wild_qcs=pd.concat([part.wild_qcs for part in each]).groupby(level=0).max(),
        qc_sheet=study.samples.loc[qc.index],
        qc_materials=pd.concat([part.qc_materials for part in each]).groupby(level=0).first(),
    )


def _prepare_block(name: str, block: Study, recipe: Recipe) -> Prepared:
    own = replace(
        recipe,
        exclude_samples=block.samples.index.intersection(recipe.exclude_samples),
        exclude_features=block.features.index.intersection(recipe.exclude_features),
    )
    try:
        return run_once(block, own)
    except InputError as error:
        raise InputError(f'In the block "{name}": {error}') from error


def by_block(sentences: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """Each sentence once, with the names of its blocks unless it holds for all of them."""
    holders: dict[str, list[str]] = {}
    for block, own in sentences.items():
        for sentence in own:
            holders.setdefault(sentence, []).append(block)
    return tuple(each if len(names) == len(sentences) else _in_blocks(each, names) for each, names in holders.items())


def _in_blocks(sentence: str, blocks: list[str]) -> str:
    return sentence.in_blocks(blocks) if isinstance(sentence, Decision) else f"{', '.join(blocks)}: {sentence}"
