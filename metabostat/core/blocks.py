"""The blocks of a merged study. They are written in its sheets, so that they survive storage and subsetting."""

from collections.abc import Mapping

import pandas as pd

from metabostat.core.sheet import NO_BATCH, level_texts
from metabostat.core.study import Study

BLOCK, NORMALISATION, SCALED = "block", "block_normalisation", "block_scaled"
"""The columns of the feature sheet that `merge` writes."""
AS_RECIPE, NOT_NORMALISED = "as the recipe", "not normalised"
RUN_COLUMNS = {"batch": "batch ({})", "run_order": "run order ({})"}
"""The column of the sample sheet that holds each of these attributes for one block."""


def block_names(features: pd.DataFrame) -> pd.Series | None:
    """Each feature's block, or None unless the feature sheet is that of a merged study."""
    return features[BLOCK].astype(str) if {BLOCK, NORMALISATION} <= set(features) else None


def as_blocks(features: pd.DataFrame, names: pd.Series | str, normalisation: str = AS_RECIPE) -> pd.DataFrame:
    """A feature sheet with each feature's block."""
    return features.assign(**{BLOCK: names, NORMALISATION: normalisation, SCALED: False})


def write_batches(samples: pd.DataFrame, batches: Mapping[str, pd.Series], combined: str) -> None:
    """Add each block's batches to a sample sheet, and their combinations, which serve the study as a whole."""
    for block, column in batches.items():
        samples[RUN_COLUMNS["batch"].format(block)] = column
    labels = [level_texts(column) for column in batches.values()]
    samples[combined] = pd.concat(labels, axis=1).astype(object).fillna(NO_BATCH).agg(" / ".join, axis=1)


def run_column(study: Study, attribute: str, block: str | None) -> str | None:
    """The column that holds the "batch" or the "run_order" of one block, or of a study that has no blocks."""
    template = RUN_COLUMNS[attribute]
    if block is None or not study.samples.columns.str.startswith(template.partition("{")[0]).any():
        return getattr(study, attribute)
    return template.format(block) if template.format(block) in study.samples else None


def split_blocks(study: Study) -> dict[str, Study]:
    """Each block as a study with its own QCs, blanks, batches and run order; empty unless the study is merged."""
    names, blocks = block_names(study.features), {}
    for name in () if names is None else sorted(names.unique()):
        block = study.subset(features=names == name)
        block = block.subset((block.roles == "sample") | block.intensities.notna().any(axis=1))
        block.batch, block.run_order = run_column(study, "batch", name), run_column(study, "run_order", name)
        blocks[name] = block
    return blocks
