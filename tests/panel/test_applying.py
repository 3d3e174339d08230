"""`predict`: matching, shifts and alignment."""

import numpy as np
import pandas as pd
import pytest

import metabostat as ms
from tests.panel.cohorts import FEATURES, build, cohort, remade, standard_panel

pytestmark = pytest.mark.filterwarnings("error::metabostat.MetabostatWarning")


def test_a_score_is_the_coefficients_times_the_logs():
    panel, new = build(cohort(), clinical=["age", "sex"]), cohort(1)
    terms = np.log2(new.intensities).assign(
        age=new.samples["age"], **{"sex: M": new.samples["sex"] == "M", "(intercept)": 1}
    )
    expected = terms[panel.coefficients.index].astype(float) @ panel.coefficients
    found = panel.predict(new)
    assert found["score"].to_numpy() == pytest.approx(expected.to_numpy())
    assert ((found["probability"] >= panel.cutoff) == (found["predicted"] == "case")).all()
    assert found["probability"].mean() == pytest.approx(0.5, abs=0.1)
    with pytest.raises(ms.InputError, match='"sex" must be one of "F", "M", but it is "X" for "S1"'):
        panel.predict(new.intensities.iloc[:1].assign(age=50, sex="X"))


def test_one_sample_a_targeted_table_and_declared_logs_score_as_the_cohort_does():
    panel, new = standard_panel(), cohort(1, gaps=0.01)
    whole, table = panel.predict(new), new.intensities
    pd.testing.assert_frame_equal(panel.predict(table[panel.features[::-1]].fillna(0)), whole)
    pd.testing.assert_frame_equal(panel.predict(remade(np.log10(table), intensity_scale="log10")), whole)
    pd.testing.assert_frame_equal(panel.predict(table.loc["S7"]), whole.loc[["S7"]], check_index_type=False)


def test_numbers_come_back_as_the_labels_that_they_were():
    study = cohort()
    study.samples["y"] = (study.samples["group"] == "case").astype(int)
    predicted = ms.build_panel(study, "y", n_repeats=1, n_folds=3, n_permutations=0).predict(cohort(1))["predicted"]
    assert (predicted == study.samples["y"]).mean() > 0.8


def test_a_normalised_panel_says_that_it_needs_the_whole_table():
    panel, new = build(cohort(), recipe=ms.Recipe(normalisation="pqn")), cohort(1).intensities
    assert "need all 30 features" in " ".join(panel.headline)
    pd.testing.assert_frame_equal(panel.predict(7 * new), panel.predict(new))
    with pytest.raises(ms.InputError, match="lack"):
        panel.predict(new[panel.features])


def renumbered(study, ppm=3):
    """The study as another run of the software would name it: the same names, for other features."""
    names = study.intensities.columns[::-1]
    features = FEATURES.assign(mz=FEATURES["mz"] * (1 + ppm * 1e-6), rt=FEATURES["rt"] + 0.05).set_axis(names)
    return study.intensities.set_axis(names, axis=1), study.samples, features


def test_features_match_by_mass_and_time_and_a_namesake_of_another_mass_does_not():
    panel, new = standard_panel(), cohort(1)
    pd.testing.assert_frame_equal(panel.predict(remade(*renumbered(new))), panel.predict(new))
    far = remade(*renumbered(new, ppm=30))
    with pytest.raises(ms.InputError, match=r'lack .*"m00".* another m/z'):
        panel.predict(far)
    assert panel.match(far, ppm=40).loc["m00"].tolist() == ["m29", "m/z and RT"]


def test_an_ambiguous_feature_is_named():
    table, sheet, features = renumbered(cohort(1))
    features.loc["isomer"] = features.loc["m29"]
    with pytest.raises(ms.InputError, match='"m00" is ambiguous: it fits "m29", "isomer"'):
        standard_panel().predict(remade(table.assign(isomer=1e4), sheet, features))


def test_compound_names_match():
    study, new = cohort(), cohort(1).intensities
    panel = build(remade(study.intensities, study.samples, FEATURES.assign(name="acid " + FEATURES.index)))
    pd.testing.assert_frame_equal(panel.predict(new.add_prefix("acid ")), panel.predict(new))


@pytest.mark.parametrize("factor", [1000, 1.6, np.random.default_rng(0).lognormal(0, 0.7, 30)])
def test_a_shifted_cohort_gets_no_calls_until_it_is_aligned(factor):
    panel, new = standard_panel(), cohort(1)
    with pytest.warns(ms.MetabostatWarning, match="shifted"):
        found = panel.predict(new.intensities * factor)
    assert found[["probability", "predicted"]].isna().all(axis=None)
    assert panel.predict(new.intensities * factor, align=False).notna().all(axis=None)
    assert (panel.predict(new.intensities * factor, align="cohort")["predicted"] == new.samples["group"]).mean() > 0.8


@pytest.mark.parametrize("rows", [slice(0, 200), slice(200, 400), slice(190, 400)])
def test_another_share_of_cases_is_no_shift(rows):
    assert standard_panel().predict(cohort(2, n=200).intensities[rows]).notna().all(axis=None)


def test_only_the_failed_and_the_empty_sample_lose_their_calls():
    table = cohort(1).intensities.copy()
    table.loc["S3"], table.loc["S4"] = table.loc["S3"] / 50, np.nan
    with pytest.warns(ms.MetabostatWarning, match='"S3", "S4"'):
        assert standard_panel().predict(table)["predicted"].isna().sum() == 2


def test_a_gap_in_one_sample_is_no_shift():
    sample = cohort(1).intensities.iloc[[40]].assign(m00=np.nan)
    assert standard_panel().predict(sample).notna().all(axis=None)


def with_pools(study, factor=1.0):
    pools = pd.DataFrame(2.0**14, [f"QC{i}" for i in range(5)], study.intensities.columns)
    sheet = pd.concat([study.samples, pd.DataFrame(index=pools.index)])
    return remade(pd.concat([study.intensities, pools]) * factor, sheet, qc="QC*")


@pytest.mark.parametrize("recipe", [ms.Recipe(), ms.Recipe(internal_standard="m29", sample_factor="osmolality")])
def test_shared_qcs_undo_a_shift_exactly_whatever_the_share_of_cases(recipe):
    panel, new = build(with_pools(cohort()), recipe=recipe), cohort(1, n=3, n_cases=20)
    shifted = with_pools(new, np.random.default_rng(0).lognormal(0, 1, 30))
    pd.testing.assert_frame_equal(panel.predict(shifted, align="qc"), panel.predict(new))
    with pytest.raises(ms.InputError, match="new study"):
        panel.predict(new, align="qc")


@pytest.mark.parametrize("per_minute", [1, 60])
def test_retention_times_may_be_as_far_off_in_seconds_as_in_minutes(per_minute):
    first, new = cohort(), cohort(1)
    features = FEATURES.assign(rt=FEATURES["rt"] * per_minute)
    panel = build(remade(first.intensities, first.samples, features), n_permutations=0)

    def later_by(minutes):
        moved = features.assign(rt=features["rt"] + minutes * per_minute).rename(index="new_{}".format)
        return remade(new.intensities.add_prefix("new_"), features=moved)

    assert panel.match(later_by(0.15))["column"].tolist() == [f"new_{feature}" for feature in panel.needs]
    with pytest.raises(ms.InputError, match="lack"):
        panel.match(later_by(0.25))
