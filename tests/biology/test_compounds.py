"""Ions grouped into compounds. The truth is the simulation's, or the arithmetic of known formulas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metabostat as ms
from metabostat.biology.compounds import NO_PLACE, TOO_FEW_SAMPLES, in_compounds
from tests.studies import SHARED

C, H, N, O, NA, ELECTRON = 12.0, 1.00782503, 14.00307401, 15.99491462, 22.98976928, 0.00054858  # noqa: E741
TRYPTOPHAN, PROTON = 11 * C + 12 * H + 2 * N + 2 * O, H - ELECTRON
STUDY = ms.datasets.simulate_ions(n_compounds=40)


def groups(labels):
    return {frozenset(members) for members in labels.groupby(labels).groups.values()}


def rebuilt(study, intensities=None, features=None, **options):
    intensities = study.intensities if intensities is None else intensities
    return ms.Study(intensities, study.samples, study.features if features is None else features, **options)


def by_hand(rows, **columns):
    """Rows of (m/z, retention time, which compound's amounts it follows, relative height)."""
    rng, (mz, rt, source, height) = np.random.default_rng(0), np.array(rows).T
    logs = rng.normal(13, 0.7, (30, 9))[:, source.astype(int)] + np.log(height) + rng.normal(0, 0.05, (30, len(mz)))
    ids = [f"f{i}" for i in range(len(mz))]
    return ms.Study(pd.DataFrame(np.exp(logs), columns=ids), None, pd.DataFrame({"mz": mz, "rt": rt} | columns, ids))


@pytest.mark.parametrize("polarity", ["positive", "negative"])
def test_simulated_groups_are_right(polarity):
    study = ms.datasets.simulate_ions(n_compounds=300, polarity=polarity, random_state=11)
    found, truth = ms.group_features(study), study.features
    assert len(groups(found["compound"]) & groups(truth["true_group"])) >= 0.95 * 300
    assert (found["ion"] == truth["true_ion"])[found["mass"].notna()].mean() > 0.95
    assert found.index[found["representative"]].tolist() == found.index[found["compound"] == found.index].tolist()
    assert not truth.loc[found["representative"] & found["mass"].notna(), "true_ion"].str.contains("isotope").any()


def test_each_kind_of_ion_is_named_and_decoys_stay_out():
    plain = TRYPTOPHAN + PROTON
    ions = {
        "M+H": (plain, 3.50, 0, 1),
        "13C isotope of M+H": (plain + 1.003355, 3.50, 0, 0.12),
        "13C2 isotope of M+H": (plain + 2.00671, 3.50, 0, 0.01),
        "M+Na": (TRYPTOPHAN + NA - ELECTRON, 3.51, 0, 0.3),
        "M+H-NH3": (plain - N - 3 * H, 3.50, 0, 0.8),
        "2M+H": (2 * TRYPTOPHAN + PROTON, 3.49, 0, 0.1),
        "M+2H": (TRYPTOPHAN / 2 + PROTON, 3.50, 0, 0.1),
        "fragment": (146.06, 3.50, 0, 0.2),
    }
    decoys = [(plain - 2 * H - O, 3.50, 1, 0.5), (plain + 17.026549, 7.0, 0, 0.5), (333.3, 3.50, 2, 1)]
    found = ms.group_features(by_hand([*ions.values(), *decoys]))
    assert found["ion"].tolist() == [*ions, *["only ion"] * 3]
    assert found["compound"].tolist() == ["f0"] * 8 + ["f8", "f9", "f10"]
    assert found.loc["f3", "mass"] == pytest.approx(TRYPTOPHAN, abs=1e-4)
    assert in_compounds(found, ["f0", "f1", "f8"]) == " (2 compounds)"
    assert in_compounds(found, ["f0", "f8"]) == ""


@pytest.mark.parametrize("error_ppm", [-14, -6, 4, 9, 14])
def test_errors_do_not_add_up_along_a_series_of_isotopes(error_ppm):
    mz = 800.5 + np.arange(6) * (1.003355 + 800.5e-6 * error_ppm)
    found = ms.group_features(by_hand([(each, 3.5, 0, 0.6**place) for place, each in enumerate(mz)]), ppm=15)
    carbons = found["ion"].str.extract(r"^13C(\d?) ", expand=False).replace("", "1").dropna().astype(int)
    assert carbons["f1"] == 1
    assert carbons.max() == 15 // abs(error_ppm)


def test_polarities_are_joined_only_where_both_are_stated():
    rows = [(TRYPTOPHAN + PROTON, 3.5, 0, 1), (TRYPTOPHAN - PROTON, 3.5, 0, 0.5)]
    assert ms.group_features(by_hand(rows, polarity=["positive", "negative"]))["ion"].tolist() == ["M+H", "M-H"]
    assert ms.group_features(by_hand(rows))["mass"].isna().all()


def test_differently_named_compounds_stay_apart():
    rows = [(760.5851, 5.0, 0, 1), (782.5694, 5.0, 0, 0.5)]  # the second is also the first's sodium adduct
    assert ms.group_features(by_hand(rows, name=["PC 34:1", "PC 36:4"]))["representative"].all()
    assert ms.group_features(by_hand(rows, name=["PC 34:1", "Unknown 2"]))["compound"].nunique() == 1


@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 99), unit=st.sampled_from([1e-3, 1e3]), minute=st.sampled_from([1, 60]))
def test_order_and_units_do_not_matter(seed, unit, minute):
    table = STUDY.intensities.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed) * unit
    study = rebuilt(STUDY, table, STUDY.features.assign(rt=STUDY.features["rt"] * minute), intensity_scale="raw")
    pd.testing.assert_frame_equal(ms.group_features(study).sort_index(), ms.group_features(STUDY).sort_index())


def test_a_logged_table_gives_the_same_groups():
    logged = rebuilt(STUDY, np.log10(STUDY.intensities), intensity_scale="log10")
    pd.testing.assert_frame_equal(ms.group_features(logged), ms.group_features(STUDY))


def test_blocks_are_grouped_apart():
    merged = ms.merge({"a": STUDY, "b": STUDY})
    found = ms.group_features(merged)["compound"]
    assert (merged.features["block"].groupby(found).nunique() == 1).all()
    assert found.nunique() == 2 * ms.group_features(STUDY)["compound"].nunique()


@pytest.mark.parametrize(
    ("study", "reason"),
    [
        (rebuilt(STUDY, features=STUDY.features[["mz"]]), NO_PLACE),
        (rebuilt(STUDY, features=STUDY.features.assign(rt=0.0)), NO_PLACE),
        (ms.Study(STUDY.intensities), NO_PLACE),
        (STUDY.subset(STUDY.samples.index[:3]), TOO_FEW_SAMPLES),
    ],
)
def test_what_cannot_be_grouped_says_so(study, reason):
    found = ms.group_features(study)
    assert (found["compound"] == found.index).all()
    assert set(found["ion"]) == {reason}
    assert "its own compound" in found.attrs["notes"][0]


def test_one_feature_and_bad_arguments():
    assert ms.group_features(STUDY.subset(features=["F00001"]))["ion"].tolist() == ["only ion"]
    with pytest.raises(ms.InputError, match="ppm"):
        ms.group_features(STUDY, ppm=0)
    with pytest.raises(ms.InputError, match="Expected a Study"):
        ms.group_features(STUDY.intensities)


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
def test_real_groups_have_the_masses_of_their_formulas():
    found = ms.group_features(ms.read(SHARED / "formats/mzmine/FeatureMatrix.csv"))
    c, h, o = np.mgrid[3:60, 2:124:2, :32]
    formulas = (c * C + h * H + o * O)[(h <= 2 * c + 2) & (2 * h >= c) & (o <= c)]
    masses = found.loc[found["representative"], "mass"].dropna().to_numpy()
    errors = np.array([0, N + 3 * H, -N - 3 * H, NA - H, H - NA])  # the right adduct, and wrong ones
    fit = (np.abs((masses + errors[:, None])[..., None] / formulas - 1).min(axis=2) < 5e-6).mean(axis=1)
    assert fit[0] > 0.75 > 0.25 > fit[1:].max()  # dissolved organic matter is mostly made of C, H and O

    found = found.loc[["5854", "5856", "5860"]]
    assert found["ion"].tolist() == ["M+H", "M+H-CH4O", "M+NH4"]
    np.testing.assert_allclose(found["mass"], 10 * C + 16 * H + 5 * O, atol=0.001)

    found = ms.group_features(ms.read(SHARED / "formats/progenesis/200826_PTY087I2codingdataset.csv"))
    found = found.loc[["4.62_401.0873m/z", "4.62_383.0768m/z", "4.62_357.0975m/z"]]
    assert found["ion"].tolist() == ["M+H", "M+H-H2O", "M+H-CO2"]
    np.testing.assert_allclose(found["mass"], 20 * C + 16 * H + 9 * O, atol=0.001)


@pytest.mark.realdata
@pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")
def test_real_ions_are_read_from_their_names_and_in_one_polarity():
    found = ms.group_features(ms.read(SHARED / "data/diaplasma/intensities.csv"))
    formulas = {"m164.071t02.2": (9, 11, 1, 2), "m191.020t01.0": (6, 8, 0, 7), "m178.051t04.7": (9, 9, 1, 3)}
    assert set(found.loc[list(formulas), "ion"]) == {"M-H"}
    masses = np.array(list(formulas.values())) @ [C, H, 14.003074, O]
    np.testing.assert_allclose(found.loc[list(formulas), "mass"], masses, atol=0.001)
    glucose, salt = found.loc[["m215.033t00.8", "m150.886t00.8"], "compound"]  # both in the crowded void volume
    assert glucose != salt
    assert found["compound"].value_counts().max() < 60


def renamed(form):
    names = [form.format(mz=mz, rt=rt, s=60 * rt) for mz, rt in STUDY.features[["mz", "rt"]].to_numpy()]
    study = ms.Study(STUDY.intensities.set_axis(names, axis=1), STUDY.samples)
    return ms.group_features(study).set_axis(STUDY.features.index)


@pytest.mark.parametrize(
    "form",
    ["M{mz:.4f}T{s:.1f}", "pos_{mz:.4f}_{rt:.3f}", "{mz:.4f}/{s:.1f}", "{rt:.3f}_{mz:.4f}m/z", "RPX{mz:.4f}.{rt}"],
)
def test_places_are_read_from_names(form):
    found = renamed(form)
    assert groups(found["compound"]) == groups(ms.group_features(STUDY)["compound"])
    assert "read from the names" in found.attrs["notes"][0]
    assert found["mass"].isna().all() == form.startswith("RPX")


def test_nominal_masses_name_no_adduct_and_transitions_are_no_places():
    found = renamed("M{mz:.0f}T{s:.2f}")
    assert found["mass"].isna().all()
    assert len(groups(found["compound"]) & groups(STUDY.features["true_group"])) >= 30
    assert renamed("{mz:.4f}/184.0733")["representative"].all()


def test_neutral_masses_stand_in_for_mz():
    neutral = STUDY.features[["rt"]].assign(mass=STUDY.features["mz"] - 1.007276, polarity="positive")
    found, expected = ms.group_features(rebuilt(STUDY, features=neutral)), ms.group_features(STUDY)
    assert groups(found["compound"]) == groups(expected["compound"])
    np.testing.assert_allclose(found["mass"], expected["mass"], atol=1e-5)


def test_a_mass_from_merged_adducts_settles_the_reading():
    maltohexaose, hexose = 36 * C + 62 * H + 31 * O, 6 * C + 10 * H + 5 * O
    sodiated = maltohexaose + NA - ELECTRON
    study = by_hand([(sodiated, 0.8, 0, 1), (sodiated - hexose, 0.8, 0, 0.5)])
    assert ms.group_features(study)["ion"].tolist() == ["M+H", "M+H-hexose"]
    ids = [f"0.80_{maltohexaose:.4f}n", "0.80_851.2639m/z"]
    found = ms.group_features(ms.Study(study.intensities.set_axis(ids, axis=1), None, study.features.set_axis(ids)))
    assert found["ion"].tolist() == ["M+Na", "fragment"]
    np.testing.assert_allclose(found["mass"], maltohexaose, atol=1e-4)


@pytest.mark.parametrize("charge_carrier", [NA - ELECTRON, C + H + 2 * O + ELECTRON])
def test_clusters_of_salt_get_no_mass(charge_carrier):
    found = ms.group_features(by_hand([(charge_carrier + n * (NA + C + H + 2 * O), 0.7, 0, 1 / n) for n in (2, 3, 4)]))
    assert set(found["ion"]) == {"sodium formate cluster"}
    assert found["mass"].isna().all()


def test_a_weak_peak_does_not_bridge_two_compounds():
    study = by_hand([(200.1, 3, 0, 1), (222.0819, 3, 0, 0.1), (240.0925, 3, 1, 1), (241.0959, 3, 1, 0.1)])
    values = study.intensities.assign(f1=np.sqrt(study.intensities["f0"] * study.intensities["f2"]) / 10)
    found = ms.group_features(rebuilt(study, values))["compound"]
    assert found["f0"] != found["f2"] == found["f3"]
