"""The audit of a design, and annotation by mass."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import metabostat as ms
from tests.studies import gaussian_study, real_study


def with_columns(study=None, **columns):
    study = study or gaussian_study()
    return ms.Study(study.intensities, study.samples.assign(**columns))


def test_a_clean_design_has_no_findings():
    found = ms.audit(with_columns(batch=[1, 2] * 20, run_order=np.random.default_rng(0).permutation(40)), "group")
    assert set(found.table["verdict"]) == {"ok"}
    assert {"batch", "run order", "identical rows", "smallest p"} <= set(found.table["check"])


@pytest.mark.parametrize("batch", [np.repeat([1, 2], 20), np.repeat([1, 2, 3, 4], 10)])
def test_full_confounding_with_batch_is_refused_naming_both(batch):
    with pytest.raises(ms.InputError, match='"group" is fully confounded with the batch "Batch"'):
        ms.compare_methods(with_columns(Batch=batch), "group")


def test_strong_confounding_is_measured_and_goes_in_the_headline():
    study = with_columns(batch=np.repeat([1, 2, 1, 2], [18, 2, 2, 18]), run_order=np.arange(40))
    table = ms.audit(study, "group").table.set_index("check")
    assert table.loc["batch", "value"] == pytest.approx(0.8)
    assert table.loc["run order", "value"] == pytest.approx(stats.pearsonr(np.arange(40), np.arange(40) >= 20)[0])
    result = ms.compare_methods(study, "group", n_permutations=0, n_bootstraps=0, n_repeats=1, engine="native")
    assert any('confounded with "batch"' in sentence for sentence in result.headline)


def test_repeated_subjects_and_identical_rows_are_found():
    study = gaussian_study()
    study.intensities.iloc[1] = study.intensities.iloc[0]
    study = with_columns(study, cage_tag=np.repeat(range(10), 4))
    found = ms.audit(study, "group", subject=False)
    assert 'subject="cage_tag"' in found.warnings[0]
    assert '"s000", "s001"' in found.notes[0]
    for subject in (None, "cage_tag", ["cage_tag"]):
        found = ms.audit(study, "group", subject=subject)
        assert not found.warnings
        assert any("come from 10" in note for note in found.notes)


def test_gaps_that_track_abundance_or_group_are_found():
    study = ms.datasets.simulate_study()
    assert any("commoner in weak features" in note for note in ms.audit(study).notes)
    study = gaussian_study()
    study.intensities.iloc[:20, :3] = np.nan  # a knockout's features are a finding, and no sign of poor samples
    assert not ms.audit(study, "group").warnings
    study.intensities.iloc[:20] = study.intensities.iloc[:20].mask(lambda part: part.rank(axis=1) % 7 < 2)
    assert "share of gaps" in ms.audit(study, "group").warnings[0]


def test_three_against_three_cannot_reach_significance():
    assert (
        "smallest attainable p of a permutation or rank test is 0.1."
        in ms.audit(gaussian_study(3, 3), "group").warnings[0]
    )


@pytest.mark.realdata
def test_diaplasma_is_confounded_with_age_and_bmi():
    table = ms.audit(real_study("diaplasma"), "type").table
    assert table.loc[table["verdict"] == "warning", "against"].tolist() == ["age", "bmi"]


def test_a_difference_in_overall_level_is_measured():
    study = gaussian_study(n_features=200)
    assert ms.audit(study, "group").table.set_index("check").loc["overall level", "verdict"] == "ok"
    study.intensities.iloc[20:] += np.log2(0.7)
    (note,) = ms.audit(study, "group").notes
    ratio = 2 ** (study.intensities[20:].mean() - study.intensities[:20].mean()).median()
    assert f'overall level differs by "group": it is {1 - ratio:.0%} lower in "b"' in note


def test_a_batch_that_is_adjusted_for_is_described_so():
    (warning,) = ms.audit(with_columns(batch=np.repeat([1, 2, 1, 2], [18, 2, 2, 18])), "group").warnings
    assert "adjusted for" in warning


def test_adjusting_is_advised_only_for_what_precedes_the_outcome():
    rng, case = np.random.default_rng(0), np.arange(80) // 40
    study = with_columns(
        gaussian_study(40, 40, 6),
        cancer=case,
        age=rng.normal(50 + 12 * case, 6),
        BMI=rng.normal(24 + 5 * case, 2),
        Stage=np.where(case, rng.choice(["I", "II", "III"], 80), "none"),
        age_at_cancer=rng.normal(80 - 15 * case, 5),
        marker=rng.normal(3 * case),
        site=np.where(case, "north", "south"),
        Subject=np.arange(80) + 1000,
    )
    found = ms.audit(study, "cancer")
    table = found.table.set_index("against")
    assert table.index[table["advice"].str.contains("covariates=")].tolist() == ["age", "BMI"]
    assert table.loc[["Stage", "age_at_cancer"], "verdict"].tolist() == ["note", "note"]
    assert table.loc[["marker", "site"], "verdict"].tolist() == ["warning", "warning"]
    assert "Subject" not in table.index
    assert sum('"age"' in sentence and '"BMI"' in sentence for sentence in found.warnings) == 1


def test_the_measures_of_association_are_those_of_scipy():
    rng = np.random.default_rng(0)
    study = with_columns(
        arm=rng.choice(list("xyz"), 40), diet=rng.choice(list("pqrs"), 40), kg=rng.integers(20, size=40)
    )
    table, sheet = ms.audit(study, "arm").table.set_index("against"), study.samples
    counts = pd.crosstab(sheet["arm"], sheet["diet"])
    assert table.loc["diet", "value"] == pytest.approx(stats.contingency.association(counts))
    assert table.loc["diet", "p"] == pytest.approx(stats.chi2_contingency(counts).pvalue)
    assert table.loc["kg", "p"] == pytest.approx(stats.kruskal(*sheet.groupby("arm")["kg"].agg(list)).pvalue)


def test_a_quantity_and_a_factor_of_many_levels_are_audited():
    age = np.random.default_rng(0).uniform(20, 70, 400)
    study = with_columns(gaussian_study(200, 200, 6), age=age, bmi=age % 40, pair=[f"p{i % 200}" for i in range(400)])
    table = ms.audit(study, "age").table.set_index("against")
    assert table.loc["bmi", "value"] == pytest.approx(stats.spearmanr(age, age % 40).statistic)
    assert not ms.audit(study, "pair").warnings


COMPOUNDS = pd.DataFrame(
    {"Name": ["tryptophan", "glucose", "fructose"], "Monoisotopic mass": [204.089878, 180.063388, 180.063388]}
)


def test_adducts_match_within_ten_ppm():
    # The [M+H]+ and [M-H]- of tryptophan and the [M+Na]+ of a hexose, as spectral libraries list them.
    mz = {"protonated": 205.0972, "sodiated": 203.0526, "negative": 203.0826, "near": 205.0991, "far": 205.0994}
    found = ms.annotate(pd.DataFrame({"mz": mz}), COMPOUNDS)
    assert found[["feature", "compound", "adduct"]].to_numpy().tolist() == [
        ["protonated", "tryptophan", "M+H"],
        ["sodiated", "glucose", "M+Na"],
        ["sodiated", "fructose", "M+Na"],
        ["negative", "tryptophan", "M-H"],
        ["near", "tryptophan", "M+H"],
    ]
    assert found["error_ppm"].iloc[-1] == pytest.approx(9.5, abs=0.1)
    assert ms.annotate(pd.DataFrame({"mz": mz}), COMPOUNDS, adducts="negative")["feature"].tolist() == ["negative"]


def test_a_compound_file_and_neutral_masses(tmp_path):
    COMPOUNDS.to_csv(tmp_path / "compounds.csv", sep=";", decimal=",", index=False)
    found = ms.annotate(pd.DataFrame({"mass": [204.0899, 205.0972]}, ["a", "b"]), tmp_path / "compounds.csv")
    assert found[["feature", "adduct"]].to_numpy().tolist() == [["a", "M"]]


def test_annotation_says_what_is_missing():
    with pytest.raises(ms.InputError, match="no m/z"):
        ms.annotate(gaussian_study(), COMPOUNDS)
    with pytest.raises(ms.InputError, match="monoisotopic mass"):
        ms.annotate(pd.DataFrame({"mz": [100.0]}), COMPOUNDS[["Name"]])


def test_hmdb_columns_are_read_and_a_charged_compound_loses_its_electron():
    # C5H14NO as HMDB lists it, and the choline cation as an instrument sees it.
    hmdb = pd.DataFrame(
        {"name": ["Choline"], "average_molecular_weight": [104.1708], "monisotopic_molecular_weight": [104.107539075]}
    )
    found = ms.annotate(pd.DataFrame({"mz": [104.10699]}), hmdb, ppm=20)
    assert (found["adduct"].tolist(), found["error_ppm"].tolist()) == (["M"], [pytest.approx(0, abs=0.05)])
    with pytest.raises(ms.InputError, match="average"):
        ms.annotate(pd.DataFrame({"mz": [104.10699]}), pd.DataFrame({"name": ["x"], "MolecularWeight": [104.17]}))


@pytest.mark.parametrize(
    "sheet",
    [
        pd.DataFrame({"polarity": ["positive", "negative"]}),
        pd.DataFrame({"Ion mode": ["ESI+", "ESI-"]}),
        pd.DataFrame({"polarity": [1, -1]}),
        pd.DataFrame({"block": ["pos", "neg"]}),
        pd.DataFrame(index=["HILIC_POS_205", "HILIC_NEG_205"]),
    ],
)
def test_a_feature_gets_only_adducts_of_its_polarity(sheet):
    assert ms.annotate(sheet.assign(mz=205.0972), COMPOUNDS)["feature"].tolist() == [sheet.index[0]]
    assert ms.annotate(sheet.assign(mz=203.0826), COMPOUNDS)["feature"].tolist() == [sheet.index[1]]
