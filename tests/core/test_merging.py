"""Masks, and studies merged from blocks."""

import json

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from metabostat.preprocess import Pipeline
from tests.studies import gaussian_study, real_study


def test_a_mask_selects_by_position_or_as_a_series_by_id():
    study = gaussian_study(3, 3, 4)
    mask = study.samples["group"] == "b"
    for given in (mask, mask[::-1], mask.to_numpy(), mask.tolist(), mask.astype("boolean").where(mask)):
        assert study.subset(given).samples.index.tolist() == ["s003", "s004", "s005"]
    assert study.subset(features=[True, False, False, True]).features.index.tolist() == ["m0000", "m0003"]
    for bad, message in ((mask[1:], '"s000"'), (mask.tolist()[1:], "5 values"), (mask & False, "none")):
        with pytest.raises(ms.InputError, match=message):
            study.subset(bad)


@pytest.fixture(scope="module")
def modes():
    """The same samples in two runs with their own QCs, order and batches, and with some feature names in common."""
    pos = ms.datasets.simulate_study(n_features=30)
    other = ms.datasets.simulate_study(n_features=20, n_batches=3, random_state=1)
    ids = {name: f"neg {name}" for name in other.roles.index[other.roles == "qc"]}
    for group in ("case", "control"):
        own, theirs = (each.samples.index[each.samples["group"] == group] for each in (other, pos))
        ids |= dict(zip(own, theirs[::-1], strict=True))
    table = other.intensities.rename(index=ids).rename(columns={other.features.index[0]: pos.features.index[0]})
    return {"pos": pos, "neg": ms.Study(table, other.samples.rename(index=ids))}


def block_of(merged, table, name):
    own = table.loc[:, merged.features.loc[table.columns, "block"] == name]
    return own.rename(columns=lambda feature: feature.removeprefix(f"{name}: ")).rename_axis(index=None)


@pytest.mark.parametrize("batch_correction", [None, "combat"])
def test_each_block_is_processed_as_it_would_be_alone(modes, batch_correction):
    merged = ms.merge(modes, normalisation={"neg": "total"})
    processed = ms.prepare(merged, ms.Recipe(normalisation="pqn", batch_correction=batch_correction)).processed
    for name, method in (("pos", "pqn"), ("neg", "total")):
        alone = ms.prepare(modes[name], ms.Recipe(normalisation=method, batch_correction=batch_correction)).processed
        found = block_of(merged, processed.intensities, name)
        pd.testing.assert_frame_equal(found, alone.intensities.rename_axis(index=None), check_like=True)


def test_the_batch_of_a_merged_study_holds_the_batches_of_every_block(modes):
    merged = ms.merge(modes)
    sheet = merged.samples[merged.roles == "sample"]
    assert (sheet.groupby(merged.batch)[["batch (pos)", "batch (neg)"]].nunique() == 1).all(axis=None)


def test_scaled_blocks_have_equal_variance_and_a_pipeline_needs_only_its_own_block(modes):
    merged = ms.merge(modes, scale_blocks=True)
    prepared = ms.prepare(merged, ms.Recipe(normalisation="pqn"))
    table = prepared.processed.intensities
    np.testing.assert_allclose(table.var().groupby(merged.features["block"]).sum(), 1)
    pipeline = Pipeline.fit(prepared, table.index, table.columns[-2:])
    pipeline = Pipeline.from_dict(json.loads(json.dumps(pipeline.to_dict())))
    assert set(merged.features.loc[pipeline.needs, "block"]) == {"neg"}
    np.testing.assert_allclose(pipeline.transform(merged), table.iloc[:, -2:])
    assert ms.inspect(merged, "group").description["Blocks"] == "pos (30), neg (20)"


def test_a_prepared_block_keeps_its_normalisation_and_a_logged_one_its_values(modes):
    prepared = ms.prepare(modes["pos"], ms.Recipe(normalisation="median"))
    logged = ms.Study(np.log10(modes["neg"].intensities), modes["neg"].samples, intensity_scale="log10")
    merged = ms.merge({"pos": prepared.study, "neg": logged})
    table = ms.prepare(merged).processed.intensities
    np.testing.assert_allclose(block_of(merged, table, "pos"), prepared.processed.intensities)
    np.testing.assert_allclose(
        block_of(merged, table, "neg"), ms.prepare(modes["neg"]).processed.intensities.loc[table.index]
    )


def test_a_step_that_a_prepared_block_would_lose_is_refused(modes):
    with pytest.raises(ms.InputError, match="max_d_ratio"):
        ms.merge(modes | {"pos": ms.prepare(modes["pos"], ms.Recipe(max_d_ratio=0.5)).study})


def test_samples_and_labels_that_do_not_match_are_named():
    study = gaussian_study(3, 3, 4)
    with pytest.warns(ms.MetabostatWarning, match='lacks them: "s000"'):
        assert len(ms.merge({"a": study, "b": study.subset(study.samples.index[1:])}).samples) == 5
    swapped = ms.Study(study.intensities, study.samples.replace({"a": "b", "b": "a"}), intensity_scale="log2")
    with pytest.warns(ms.MetabostatWarning, match='disagree on the columns "group"'):
        assert ms.merge({"x": study, "y": swapped}).samples.columns.tolist() == ["group (x)", "group (y)"]
    with pytest.raises(ms.InputError, match="No sample ID is in every table"):
        ms.merge({"a": study.subset(["s000"]), "b": study.subset(["s001"])})


@pytest.mark.realdata
def test_freelive_rye_split_by_mode_and_merged_is_inspected():
    study = real_study("freelive-rye")
    prefixes = study.features.index.str[:2]
    merged = ms.merge({prefix: study.subset(features=prefixes == prefix) for prefix in prefixes.unique()})
    pd.testing.assert_frame_equal(merged.intensities, study.intensities, check_like=True)
    assert merged.features["block"].nunique() == 4
    assert any("58 subjects" in note for note in ms.inspect(merged, "rye").notes)
