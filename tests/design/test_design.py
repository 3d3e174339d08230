"""Who is independent of whom, and what is a nuisance."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat.design.designing import find_design
from tests.studies import real_study


def repeated(n_subjects=12, n_repeats=3, likeness=1.0, name="S{subject:02d}_{repeat}", seed=0, **columns):
    """Subjects in two groups, each measured several times. A column is a function of the subject's number."""
    rng = np.random.default_rng(seed)
    subject, repeat = np.divmod(np.arange(n_subjects * n_repeats), n_repeats)
    values = 12 + likeness * rng.normal(size=(n_subjects, 40))[subject] + rng.normal(size=(len(subject), 40))
    ids = [name.format(subject=s, repeat=r + 1, row=s * n_repeats + r) for s, r in zip(subject, repeat, strict=True)]
    sheet = {"group": np.where(subject < n_subjects / 2, "a", "b")}
    sheet |= {title: rule(subject) for title, rule in columns.items()}
    return ms.Study(pd.DataFrame(values, ids), pd.DataFrame(sheet, ids), intensity_scale="log2")


def design_of(study, *names, **options):
    sheet = study.samples[study.roles == "sample"].sort_index()
    return find_design(study, sheet[list(names or ["group"])].dropna(), **options)


def count(codes):
    return len(np.unique(codes))


@pytest.mark.parametrize(
    "name",
    [
        *("S{subject:02d}_{repeat}", "m{subject}-rep{repeat}", "P{subject}R{repeat}", "{row}_x{subject}"),
        *(
            "P{subject}V{repeat}",
            "S{subject}/{repeat}",
            "S{subject}inj{repeat}.raw",
            "0101_{row}_m{subject}_{repeat}_pos",
        ),
        *("R{repeat}S{subject}", "P{subject:03d}{repeat}", "{subject:02d}{repeat:02d}"),
    ],
)
def test_repeats_are_read_from_the_ids(name):
    design = design_of(repeated(name=name))
    assert count(design.subjects) == count(design.units) == 12
    assert "subject=False" in design.decisions[0]


@pytest.mark.parametrize("title", ["Animal", "Mouse ID", "who"])
def test_repeats_are_read_from_a_column(title):
    design = design_of(repeated(name="x{row}", **{title: lambda subject: subject + 100}))
    assert count(design.subjects) == 12
    assert design.subject_labels.name == title


@pytest.mark.parametrize("title", ["Sample Name", "File", "Subject"])
def test_repeats_are_read_from_the_names_in_a_column(title):
    names = {title: lambda subject: [f"S{each}_{row % 3 + 1}.raw" for row, each in enumerate(subject)]}
    assert count(design_of(repeated(name="x{row}", **names)).subjects) == 12


@pytest.mark.parametrize("n_subjects", [6, 12])
def test_the_number_of_a_repeat_may_stand_inside_an_id(n_subjects):
    study, half = repeated(n_subjects), n_subjects // 2
    ids = [f"{'ab'[row // 3 // half]}_rep{row % 3 + 1}_m{row // 3 % half + 1}" for row in range(3 * n_subjects)]
    study = ms.Study(study.intensities.set_axis(ids), study.samples.set_axis(ids), intensity_scale="log2")
    assert count(design_of(study).subjects) == n_subjects


def test_an_unnamed_number_that_starts_afresh_in_each_group_makes_no_pairs():
    assert count(design_of(repeated(name="x{row}", Tier=lambda subject: subject % 6)).subjects) == 12


def test_ids_that_count_the_samples_are_not_repeats_though_neighbours_are_alike():
    assert count(design_of(repeated(6, 10, name="S{row:03d}")).subjects) == 60


@pytest.mark.parametrize(("title", "n_subjects"), [("patient", 12), ("host_subject_id", 12), ("pair", 12), ("who", 24)])
def test_only_a_column_named_for_subjects_pairs_samples_across_groups(title, n_subjects):
    study = repeated(12, 2, likeness=3, **{title: lambda subject: subject})
    study.samples["group"] = np.arange(24) % 2
    assert count(design_of(study).subjects) == n_subjects


def test_visits_in_the_ids_are_found_where_subjects_lie_inside_the_groups():
    study = repeated(visit=lambda subject: np.arange(36) % 3)
    assert count(design_of(study, "group", "visit").subjects) == 12


@pytest.mark.parametrize("endings", [["W", "H", "C"], ["W0", "W4", "W8"], ["young", "adult", "old"]])
def test_a_column_that_spells_the_cells_names_no_subjects(endings):
    labels = [f"{group}_{ending}" for group in ("case", "control") for ending in endings]
    study = repeated(6, 8, name="x{row:02d}", condition=lambda cell: np.array(labels)[cell])
    assert count(design_of(study).subjects) == 48


def organs(label, title="label", likeness=0.0, seed=0):
    """Six animals in each of four strains, with three organs that differ. Five features are higher in strain A."""
    rng, animal, organ = np.random.default_rng(seed), np.arange(72) // 3, np.arange(72) % 3
    values = 12 + likeness * rng.normal(size=(24, 40))[animal] + 2 * rng.normal(size=(3, 40))[organ]
    values += rng.normal(size=(72, 40)) + 1.8 * np.outer(animal < 6, np.arange(40) < 5)
    sheet = pd.DataFrame({"strain": np.array(["WT", "KO", "Het", "Tg"])[animal // 6]})
    sheet["organ"] = np.array(["heart", "kidney", "liver"])[organ]
    rows = zip(sheet["strain"], animal % 6 + 1, animal + 101, sheet["organ"], strict=True)
    labels = [label.format(strain=s, number=n, tag=t, organ=o) for s, n, t, o in rows]
    ids = labels if title is None else [f"x{row:02d}" for row in range(72)]
    sheet = sheet if title is None else sheet.assign(**{title: labels})
    return ms.Study(pd.DataFrame(values, ids), sheet.set_axis(ids), intensity_scale="log2")


@pytest.mark.parametrize("likeness", [0, 1])
@pytest.mark.parametrize("asked", [["strain"], ["strain", "organ"], []])
@pytest.mark.parametrize(
    ("label", "title"),
    [
        ("{strain}.{number} {organ}", "label"),
        ("{strain}{number}{organ}", "description"),
        ("{strain}_m{number}_{organ}.raw", None),
        ("M{tag}-{organ}", None),
        ("{strain}-{number}", "who"),
    ],
)
def test_labels_that_spell_an_animal_within_its_strain_make_it_the_subject(label, title, asked, likeness):
    study = organs(label, title, likeness)
    design = find_design(study, study.samples.sort_index()[asked])
    animal = pd.Series(np.arange(72) // 3, study.samples.index)[design.ids]
    assert (design.subjects == pd.factorize(animal)[0]).all()
    assert design.decisions[0].undo == "subject=False"


@pytest.mark.parametrize(
    ("label", "asked"),
    [
        ("{strain}.{number} {organ}", ["organ"]),
        *(("{strain}_{organ}_{number}", asked) for asked in (["strain"], ["strain", "organ"], [])),
        *(("{number}_{strain}_{organ}", asked) for asked in (["strain"], ["strain", "organ"], [])),
    ],
)
def test_replicate_numbers_pair_no_groups(label, asked):
    study = organs(label)
    assert count(find_design(study, study.samples.sort_index()[asked]).subjects) == 72


def test_animals_that_only_their_labels_spell_keep_the_power():
    studies = [organs("{strain}.{number} {organ}", seed=seed) for seed in range(5)]
    found = pd.concat([ms.fit_features(study, "strain * organ").terms.loc["strain", "hit"] for study in studies])
    is_planted = found.index.astype(int) < 5
    assert found[is_planted].mean() > 0.85
    assert found[~is_planted].sum() <= 3


def test_the_file_of_replicate_labels_has_24_animals():
    study = ms.read(Path(__file__).parents[1] / "io/layouts/second/replicate_labels.csv")
    for result in (ms.inspect(study), ms.fit_features(study, "strain * organ")):
        assert [each.values["n_subjects"] for each in result.decisions if each.code == "subjects_labelled"] == [24]


def test_false_declines():
    design = design_of(repeated(Animal=lambda subject: subject), subject=False)
    assert count(design.units) == 36
    assert design.decisions == ()


@given(st.integers(0, 10_000), st.integers(4, 30))
def test_numbering_within_groups_is_not_repeats(seed, size):
    ids = [f"{group}_{number}" for group in ("ctl", "case") for number in range(1, size + 1)]
    table = pd.DataFrame(np.random.default_rng(seed).normal(12, 1, (2 * size, 30)), ids)
    study = ms.Study(table, pd.DataFrame({"group": [name[:3] for name in ids]}, ids), intensity_scale="log2")
    assert count(design_of(study).units) == 2 * size


def test_cages_above_the_declared_subject_are_the_replicates():
    study = repeated(name="x{row:02d}", animal=lambda subject: subject, cage=lambda subject: subject // 2)
    design = design_of(study, subject="animal")
    assert (count(design.subjects), count(design.replicates(np.arange(36) // 18))) == (12, 6)
    assert count(design.replicates(np.arange(36) % 3)) == 12
    assert count(design_of(study, subject=["animal"]).units) == 12


def test_cages_that_hold_both_groups_are_blocks():
    design = design_of(repeated(n_repeats=1, name="x{row:02d}", cage=lambda subject: subject % 3))
    assert design.nuisance.names == ["cage"]
    assert count(design.units) == 12


@pytest.mark.parametrize("title", ["Animal", "BioRep", "Fish"])
def test_animals_numbered_within_their_group_are_told_apart(title):
    design = design_of(repeated(name="x{row:02d}", **{title: lambda subject: subject % 6 + 1}))
    assert (design.subjects == np.arange(36) // 3).all()


def test_an_animal_in_both_groups_is_a_pair():
    study = repeated(
        6, 2, name="x{row:02d}", Mouse=lambda subject: subject + 1, visit=lambda subject: np.arange(12) % 2
    )
    study.samples["group"] = study.samples.pop("visit")
    assert (design_of(study).subjects == np.arange(12) // 2).all()


@pytest.mark.parametrize("subject", [None, "Mouse"])
def test_animals_numbered_within_their_cage_are_told_apart(subject):
    study = repeated(24, 2, name="x{row:02d}", Cage=lambda subject: subject // 3, Mouse=lambda subject: subject % 3)
    design = design_of(study, subject=subject)
    assert (count(design.subjects), count(design.clusters)) == (24, 8)
    assert count(design_of(study, subject=["Mouse"]).subjects) == 3


def test_cages_numbered_within_their_group_are_not_blocks():
    design = design_of(repeated(8, 4, name="x{row:02d}", Cage=lambda cage: cage % 4 + 1))
    assert (design.clusters == np.arange(32) // 4).all()
    assert design.nuisance.names == []


def test_two_subjects_a_group_are_found():
    assert count(design_of(repeated(4, 4)).subjects) == 4


def test_two_plates_that_cross_the_groups_are_not_four_subjects():
    rng, row = np.random.default_rng(0), np.arange(48)
    ids = [f"P{each % 2 + 1}_{'ab'[each // 24]}_{each + 1:03d}" for each in row]
    values = 12 + rng.normal(size=(48, 40)) + rng.normal(size=(2, 40))[row % 2]
    study = ms.Study(pd.DataFrame(values, ids), pd.DataFrame({"group": row // 24}, ids), intensity_scale="log2")
    assert count(design_of(study).subjects) == 48


def test_ids_are_followed_up_to_the_subject():
    visits, subjects = repeated(24, 2), repeated(8, 6, seed=1)
    ids = [f"S{subject}_V{visit}_{run}" for subject in range(8) for visit in (1, 2, 3) for run in (1, 2)]
    table = pd.DataFrame(visits.intensities.to_numpy() + subjects.intensities.to_numpy(), ids)
    study = ms.Study(table, subjects.samples.set_axis(ids), intensity_scale="log2")
    assert count(design_of(study).subjects) == 8


def test_cells_of_an_experiment_are_not_subjects():
    study = repeated(6, 5)
    ids = [f"{group}_{time}_{number}" for group in "ab" for time in ("0h", "6h", "24h") for number in range(5)]
    sheet = study.samples.set_axis(ids).assign(dose=np.repeat([0, 0.5, 1, 2, 4, 8], 5))
    study = ms.Study(study.intensities.set_axis(ids), sheet, intensity_scale="log2")
    assert count(design_of(study).subjects) == count(design_of(study, "dose").subjects) == 30


def test_sites_and_subtypes_are_not_subjects():
    study = repeated(8, 6, name="x{row:02d}", site=lambda subject: subject)
    study.samples["group"] = np.arange(48) % 2
    assert count(design_of(study).subjects) == 48
    study = repeated(8, 6, name="x{row:02d}", stage=lambda subject: np.where(subject < 4, np.nan, subject))
    assert count(design_of(study).subjects) == 48


def test_one_copied_row_ties_two_subjects_in_folds_only():
    study = repeated(who=lambda subject: subject)
    values = study.intensities.copy()
    values.iloc[-1] = values.iloc[0]
    design = design_of(ms.Study(values, study.samples, intensity_scale="log2"), subject="who")
    assert (count(design.subjects), count(design.units)) == (12, 11)


@pytest.mark.parametrize(
    ("title", "rule", "n_columns"),
    [
        ("site", lambda subject: subject % 4 + 1, 3),
        ("where", lambda subject: subject % 4 + 1, 3),
        ("matched", lambda subject: subject % 20 + 1, 19),
        ("age", lambda subject: subject % 4 + 30, 1),
        ("edad", lambda subject: subject % 20 + 30, 1),
        ("family_income", lambda subject: subject % 20 + 1, 1),
        ("glucose", lambda subject: subject * 1.37 % 5, 1),
    ],
)
def test_codes_are_factors_and_quantities_are_lines(title, rule, n_columns):
    design = design_of(repeated(40, 1, name="x{row:02d}", **{title: rule}), covariates=title)
    assert design.nuisance.matrix.shape == (40, n_columns)


def test_an_infinite_covariate_is_named():
    study = repeated(age=lambda subject: np.where(subject == 3, np.inf, subject + 0.5))
    with pytest.raises(ms.InputError, match='"age" is infinite for "S03_1"'):
        design_of(study, covariates="age")


def test_labels_are_shuffled_inside_their_batch():
    study = repeated(40, 1, name="x{row:02d}", batch=lambda subject: (subject % 20 < 6) ^ (subject < 20))
    design, group = design_of(study), np.arange(40) // 20
    shuffled = group[design.null_scheme(group).draw(50, np.random.default_rng(0))]
    assert set(shuffled @ study.samples["batch"].to_numpy()) == {6}
    assert len(np.unique(shuffled, axis=0)) == 50
    assert design_of(study, adjust_batch=False).nuisance.matrix is None


def test_a_batch_that_is_the_group_is_refused():
    with pytest.raises(ms.InputError, match="fully confounded with the batch"):
        design_of(repeated(batch=lambda subject: subject // 3))


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("name", "columns", "n_subjects"),
    [
        ("sacurine", ["gender"], 183),
        ("sacurine-raw", ["gender"], 184),
        ("diaplasma", ["type"], 69),
        ("mtbls79", ["Class"], 20),
        ("pimqc-demo", ["Bio Group"], 398),
        ("mtbls1892-tomato", ["genotype"], 72),
        ("nutrimouse", ["genotype"], 40),
        ("st000017-rat", ["feeding"], 42),
        ("freelive-rye", ["rye"], 58),
        ("acute-inflammation", ["group"], 8),
    ],
)
def test_real_studies_get_their_known_subjects(name, columns, n_subjects):
    assert count(design_of(real_study(name), *columns).clusters) == n_subjects
