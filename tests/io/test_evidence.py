"""A known study is written with columns that no list of names covers. It comes back, or the doubt is named."""

import string
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metabostat as ms
from tests.io.tables import measurements

COMPOUNDS = [
    f"{a}{b}" for a in ("hippur", "glut", "citr", "mal", "xyl", "orn") for b in ("ate", "ine", "ose", "itol", "ic acid")
]
PEOPLE = [
    "Ann",
    "Bob",
    "Cleo",
    "Dev",
    "Eve",
    "Finn",
    "Gus",
    "Hana",
    "Ivo",
    "Jo",
    "Kai",
    "Lea",
    "Mo",
    "Nia",
    "Omar",
    "Pia",
    "Raj",
    "Sam",
    "Tess",
    "Uma",
]


def made_up_name(rng):
    word = "".join(rng.choice(list("bcdfghjkqvwxz"), rng.integers(3, 7)))
    return rng.choice(
        [word, word.upper(), f"{word} {rng.choice(list(string.ascii_uppercase))}x", f"{word}{rng.integers(9)}"]
    )


def covariate(rng, n):
    kinds = [
        rng.normal(rng.uniform(5, 150), 3, n).round(1),
        rng.integers(18, 90, n),
        rng.integers(0, 3, n),
        rng.lognormal(rng.uniform(0, 3), 0.8, n).round(2),
        rng.normal(0, 1, n).round(3),
    ]
    return kinds[rng.integers(len(kinds))]


def annotation(rng, values):
    p = values.shape[1]
    kinds = [
        rng.uniform(50, 1200, p).round(4),
        rng.uniform(0, 1, p).round(3),
        rng.integers(1, 30, p),
        rng.normal(0, 3, p).round(2),
        np.nanmean(values, axis=0),
        np.nanmax(values, axis=0),
        np.nansum(values, axis=0),
    ]
    return kinds[rng.integers(len(kinds))]


def known_study(rng):
    n, p = rng.integers(6, 21), rng.integers(8, 31)
    values = np.exp(
        rng.normal(rng.uniform(7, 13), rng.uniform(1, 2), p) + rng.uniform(0.2, 0.6) * rng.normal(size=(n, p))
    )
    values[2:][rng.random((n - 2, p)) < rng.choice([0, 0.1])] = np.nan
    ids = [[f"S{i}" for i in range(n)], [f"{'ab'[i % 2]}_{i:02d}" for i in range(n)], PEOPLE[:n]][rng.integers(3)]
    names = [[f"M{100 + 7 * j}T{j}" for j in range(p)], list(rng.permutation(COMPOUNDS)[:p])][rng.integers(2)]
    return pd.DataFrame(values.round(rng.choice([0, 2, 8])), ids, names)


def with_extras(rng, study):
    """The table with annotations and covariates at its ends or anywhere within, and the names of those."""
    table, extras = study.copy(), []
    anywhere = rng.random() < 0.3
    for _ in range(rng.integers(4)):
        extras.append(made_up_name(rng))
        place = rng.integers(table.shape[1]) if anywhere else rng.choice([0, table.shape[1]])
        table.insert(int(place), extras[-1], covariate(rng, len(study)))
    table = table.T
    for _ in range(rng.integers(6)):
        extras.append(made_up_name(rng))
        place = rng.integers(table.shape[1]) if anywhere else rng.choice([0, table.shape[1]])
        table.insert(int(place), extras[-1], pd.Series(annotation(rng, study.to_numpy()), study.columns))
    return table.rename_axis(index="feature", columns="sample"), extras


def outcome(seed, path):
    """Either "right", "named" or what went wrong. Where a doubt is named, its remedy must give the study."""
    rng = np.random.default_rng(seed)
    study = known_study(rng)
    table, extras = with_extras(rng, study)
    delimiter, decimal = [(",", "."), ("\t", "."), (";", ","), ("|", ".")][rng.integers(4)]
    (table if rng.random() < 0.5 else table.T).to_csv(path, sep=delimiter, decimal=decimal)
    sheet = pd.DataFrame({"id": study.index, "group": "a"}) if rng.random() < 0.3 else None

    def read(**options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            got = ms.read(path, sheet, **options).intensities
        return got, " ".join(str(warning.message) for warning in caught)

    got, said = read()
    if got.to_csv(index_label="") == study.to_csv(index_label=""):
        return "right"
    wrong = {*got.index, *got.columns} ^ {*study.index, *study.columns}
    if not wrong or not all(f'"{name}"' in said for name in wrong):
        return f"misread: {wrong}"
    mended, _ = read(metadata=sorted(wrong.intersection(extras)), measured=sorted(wrong.difference(extras)))
    return "named" if mended.to_csv(index_label="") == study.to_csv(index_label="") else f"the remedy failed: {wrong}"


@given(st.integers(0, 2**32))
@settings(max_examples=60)
def test_the_result_is_the_study_or_names_the_doubt(tmp_path_factory, seed):
    assert outcome(seed, tmp_path_factory.mktemp("study") / "table.csv") in ("right", "named")


def named_table():
    return measurements().set_axis(COMPOUNDS[:8], axis=1)


@pytest.mark.parametrize("name", ["NO", "AGE", "pH"])
def test_a_metabolite_with_the_name_of_a_fact_stays_aloud(tmp_path, name):
    table = named_table().rename(columns={COMPOUNDS[3]: name})
    table.to_csv(path := tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match=f'"{name}" were read as features'):
        assert list(ms.read(path).intensities) == list(table)
    assert list(ms.read(path, metadata=name).samples) == [name]


@pytest.mark.parametrize("name", ["LDL", "HbA1c", "Weights", "qzx", "Biological_Replicates", "Cholesterol score"])
@pytest.mark.parametrize("place", [0, 8])
def test_a_covariate_with_values_like_a_metabolite_s_is_still_named(tmp_path, name, place):
    table = named_table()
    table.insert(place, name, table.iloc[::-1, 2].to_numpy())
    table.to_csv(path := tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match=f'"{name}"'):
        ms.read(path)


@pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")
def test_blanks_and_failed_injections_are_samples(tmp_path):
    table = measurements().T.rename_axis("feature")
    table["S11"], table["Blank"] = table["S11"] / 1e4, np.linspace(9, 1, 8)
    table.to_csv(path := tmp_path / "table.csv")
    assert list(ms.read(path).intensities.index) == list(table)


def test_a_column_that_the_sheet_does_not_name_is_a_sample_only_if_it_is_like_one(tmp_path):
    table = measurements().T.rename_axis("feature").assign(S99=np.linspace(9, 1, 8))
    table.to_csv(path := tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning) as caught:
        study = ms.read(path, pd.DataFrame({"id": table.columns[:11], "group": "a"}))
    assert list(study.intensities.index) == list(table)[:12]
    assert any('"S99" look like feature annotations' in str(warning.message) for warning in caught)


def test_a_short_series_of_covariates_is_no_series_of_features(tmp_path):
    covariates = {f"cov_{n}": np.linspace(-1, n, 12).round(1) for n in (1, 2, 3)}
    named_table().assign(**covariates).to_csv(path := tmp_path / "table.csv")
    with pytest.warns(ms.MetabostatWarning, match='"cov_1", "cov_2", "cov_3"'):
        assert list(ms.read(path).samples) == list(covariates)


def concentrations():
    values = np.random.default_rng(0).lognormal(np.linspace(0, 6, 30), 0.3, (24, 30)).round(2)
    return pd.DataFrame(values, pd.Index([f"S{i}" for i in range(24)], name="sample"), COMPOUNDS)


def assert_named_with_a_remedy(path, table, covariates):
    table.to_csv(path)
    with pytest.warns(ms.MetabostatWarning) as caught:
        ms.read(path)
    assert all(any(f'"{name}"' in str(each.message) for each in caught) for name in covariates)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ms.MetabostatWarning)
        assert list(ms.read(path, metadata=covariates).intensities) == list(table.drop(columns=covariates))


@pytest.mark.parametrize("name", ["LDL", "HbA1c", "BMI", "FEV1", "Gewicht", "HDL cholesterol"])
def test_a_covariate_amid_metabolites_is_named_though_its_values_could_be_one_s(tmp_path, name):
    table = concentrations()
    table.insert(15, name, table.iloc[::-1, 12].to_numpy())
    assert_named_with_a_remedy(tmp_path / "table.csv", table, [name])


@pytest.mark.parametrize("place", [0, 30])
def test_clinical_chemistry_among_covariates_is_named(tmp_path, place):
    table, clinical = concentrations(), ["LDL", "Glucose", "Creatinine", "HbA1c"]
    for at, name in enumerate(clinical):
        table.insert(place + at, name, concentrations().iloc[::-1, 10 + at].to_numpy())
    assert_named_with_a_remedy(tmp_path / "table.csv", table, clinical)


@pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")
@pytest.mark.parametrize(("in_rows", "start"), [(True, "B2:AE25"), (False, "B2:Y31")])
def test_a_long_run_of_clinical_chemistry_is_refused_with_the_range_that_settles_it(tmp_path, in_rows, start):
    names = "HR,Temperature,Glucose,Lactate,Hb,Urea,AST,Creatinine,ALT,Insulin,HDL,Triglycerides,LDL,TSH,BNP,CRP"
    clinical = [*names.split(","), "Corticosterone", "Aldosterone", "Testosterone"]
    values = np.random.default_rng(1).lognormal(3, 0.3, (24, len(clinical))).round(2)
    table = concentrations().join(pd.DataFrame(values, concentrations().index, clinical))
    (table if in_rows else table.T).to_csv(path := tmp_path / "table.csv")
    with pytest.raises(ms.InputError, match=f'clinical measurements among its features.*"AST".*start="{start}"'):
        ms.read(path)
    assert list(ms.read(path, start=start).intensities) == COMPOUNDS
    study = ms.read(path, metadata=clinical)
    assert (list(study.intensities), list(study.samples)) == (COMPOUNDS, clinical)


def test_a_compound_s_name_does_not_hide_a_covariate(tmp_path):
    logs = np.log10(concentrations())
    logs.insert(15, "Glucose", np.linspace(80, 140, 24).round(1))
    assert_named_with_a_remedy(tmp_path / "table.csv", logs, ["Glucose"])
    peaks = concentrations().set_axis([f"M{100 + j}T{j}" for j in range(30)], axis=1)
    assert_named_with_a_remedy(tmp_path / "table.csv", peaks.assign(Glucose=peaks.iloc[:, 9] + 1), ["Glucose"])


@pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")
def test_many_unfamiliar_names_are_listed_without_a_warning(tmp_path):
    unfamiliar = dict(zip(COMPOUNDS[5:25:4], ["KMV", "Neotame", "ANTU", "HArg", "Docetaxel"], strict=True))
    concentrations().rename(columns=unfamiliar).to_csv(path := tmp_path / "table.csv")
    study = ms.read(path)
    assert study.intensities.shape == (24, 30)
    assert any('"KMV", "Neotame", "ANTU", "HArg", "Docetaxel"' in note for note in study.notes)


@pytest.mark.filterwarnings("error::metabostat.core.errors.MetabostatWarning")
def test_time_beside_an_m_z_is_a_retention_time(tmp_path):
    table = measurements().T.set_axis(pd.RangeIndex(1, 9, name="id")).rename(columns=lambda name: f"raw{name[1:]}")
    table.insert(0, "Time", np.linspace(22.05, 3.5, 8))
    table.insert(0, "MZ", np.linspace(283.26, 529.46, 8))
    table.to_csv(path := tmp_path / "table.csv")
    study = ms.read(path)
    assert (study.intensities.shape, study.features["rt"].iloc[0]) == ((12, 8), 22.05)
