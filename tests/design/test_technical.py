"""Batches and run order: which columns count, how they are modelled, and at what cost in memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metabostat as ms
from metabostat.design.designing import find_design
from metabostat.design.fixed_effects import FixedEffects
from metabostat.design.technical import natural_spline

pytestmark = pytest.mark.filterwarnings("ignore::metabostat.MetabostatWarning")

GROUP = np.arange(60) // 30
THREE_TO_ONE = (np.arange(60) % 4 == 0) ^ GROUP


def study_of(shift=0.0, group=GROUP, n_features=60, seed=0, **columns):
    """Null data, to which `shift` (a number per sample) is added with a loading of each feature's own."""
    rng = np.random.default_rng(seed)
    values = 12 + rng.normal(size=(len(group), n_features)) + np.outer(shift, rng.normal(size=n_features))
    ids = [f"x{row:05d}" for row in range(len(group))]
    sheet = pd.DataFrame({"group": np.array(["a", "b"])[group], **columns}, ids)
    return ms.Study(pd.DataFrame(values, ids), sheet, intensity_scale="log2")


def design_of(study, **options):
    return find_design(study, study.samples[["group"]].sort_index(), **options)


def n_hits(study, **options):
    return int((ms.univariate_tests(study, "group", **options)["q"] < 0.05).sum())


@pytest.mark.parametrize(
    "name",
    [
        *("plate", "MS_batch", "MSbatch", "run_day", "RUNDAY", "Plate_No", "PlateID", "96-well plate"),
        *("Injection date", "Column batch", "Plate 96well", "msplate", "Measurement date", "extraction_day", "Run_ID"),
    ],
)
def test_a_batch_is_known_by_a_word_of_its_name(name):
    design = design_of(study_of(2 * THREE_TO_ONE, **{name: THREE_TO_ONE + 1}))
    assert design.nuisance.batches == (name,)
    assert design.subject_labels is None
    assert [(each.code, each.values["column"]) for each in design.decisions] == [("batches_adjusted", name)]


@pytest.mark.parametrize(
    "name",
    ["platelets", "template", "day", "visit_date", "plate_well", "order_in_batch", "measurement_day", "plate column"],
)
def test_other_names_are_not_batches(name):
    assert study_of(**{name: THREE_TO_ONE}).batches == ()


@pytest.mark.parametrize("name", ["run_number", "Run"])
def test_a_count_that_starts_afresh_in_each_batch_is_the_run_order(name):
    study = study_of(batch=np.arange(60) % 6, **{name: np.arange(60) // 6})
    assert (study.batches, study.run_order) == (("batch",), name)


CASES_LATER = (np.random.default_rng(0).normal(size=60) + 1.5 * GROUP).argsort().argsort()
TIMES = pd.Timestamp("2024-03-01") + pd.to_timedelta(20 * CASES_LATER, "min")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, CASES_LATER + 1) for name in ("Injection #", "inj_seq", "Order of injection", "Run order (neg)")),
        ("run_order", [f"inj{each}" for each in CASES_LATER]),
        ("Acquisition Time", TIMES),
        ("Acquired", TIMES.astype(str)),
    ],
)
def test_a_run_order_is_known_however_it_is_written(name, cells):
    expected = ms.univariate_tests(study_of(CASES_LATER / 20, run_order=CASES_LATER), "group")
    found = ms.univariate_tests(study_of(CASES_LATER / 20, **{name: cells}), "group")
    np.testing.assert_allclose(found["p"], expected["p"])
    assert found["hit"].sum() == 0 < n_hits(study_of(CASES_LATER / 20))


def test_qcs_correct_the_drift_along_times_as_along_numbers():
    study = ms.datasets.simulate_study(n_features=20)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(study.samples["run_order"], "h")
    timed = ms.Study(study.intensities, study.samples.drop(columns="run_order").assign(acquired=times.astype(str)))
    assert ms.prepare(timed).correction == "drift"
    pd.testing.assert_frame_equal(ms.prepare(timed).study.intensities, ms.prepare(study).study.intensities)


@pytest.mark.parametrize(
    "columns",
    [{"injection": np.array(["saline", "LPS"])[GROUP]}, {"run time": CASES_LATER}, {"injection volume": CASES_LATER}],
)
def test_other_columns_are_not_the_run_order(columns):
    assert study_of(**columns).run_order is None


def test_rival_run_orders_are_named_and_neither_is_taken():
    study = study_of(run_order_pos=CASES_LATER, run_order_neg=np.arange(60))
    assert study.run_order is None
    assert '"run_order_pos"' in study.notes[0]


def test_a_run_order_that_cannot_be_read_is_a_caution():
    table = ms.univariate_tests(study_of(run_order=TIMES.strftime("%d/%m/%Y %H:%M")), "group")
    assert "run_order_unreadable" in [getattr(each, "code", None) for each in table.attrs["cautions"]]


@pytest.mark.parametrize("name", ["site_id", "Instrument No", "kit_number"])
def test_a_place_that_holds_both_groups_is_not_split_into_subjects(name):
    place = np.arange(60) % 4
    assert design_of(study_of(place, **{name: place + 1})).subject_labels is None


@pytest.mark.parametrize("name", ["Subject identifier", "Participant study ID", "USUBJID", "child_id", "Mouse ear tag"])
def test_a_column_that_is_named_for_a_subject_pairs_the_groups(name):
    design = design_of(study_of(**{name: [f"K{7 * (row % 30)}" for row in range(60)]}))
    assert design.subjects.max() + 1 == 30


@pytest.mark.parametrize("name", ["home_cage", "Cage card"])
def test_a_column_that_is_named_for_a_cage_is_the_unit(name):
    assert design_of(study_of(**{name: np.arange(60) // 15})).clusters.max() + 1 == 4


@pytest.mark.parametrize(("first", "is_factor"), [(6, False), (18, False), (1, True), (101, True)])
def test_ten_whole_numbers_are_codes_only_if_they_start_as_a_numbering_does(first, is_factor):
    design = design_of(study_of(edad=first + np.arange(60) % 10), covariates="edad")
    assert ("edad" in design.nuisance.factors) == is_factor


def test_every_batch_is_adjusted_for():
    plate = (np.arange(60) % 5 == 0) ^ GROUP
    study = study_of(3 * plate, batch=np.arange(60) % 3, plate=plate)
    assert design_of(study).nuisance.batches == ("batch", "plate")
    assert n_hits(study) == 0
    assert n_hits(study, recipe=ms.Recipe(adjust_batch=False)) > 10


def test_a_batch_adds_nothing_to_its_plates():
    assert design_of(study_of(batch=np.arange(60) % 2, plate=np.arange(60) % 6)).nuisance.names == ["plate"]


def test_plates_of_one_group_are_refused_unless_declared_as_the_replicates():
    study = study_of(plate=np.arange(60) // 10)
    with pytest.raises(ms.InputError, match='subject="plate"'):
        design_of(study)
    assert design_of(study, subject="plate").subjects.max() == 5


def test_each_block_has_its_own_batches_and_run_order():
    positive = study_of(batch=np.arange(60) % 3, run_order=np.random.default_rng(0).permutation(60))
    merged = ms.merge({"pos": positive, "neg": study_of(seed=1, batch=np.arange(60) % 4)})
    merged.samples["age"] = np.linspace(20, 70, 60) % 13
    design = design_of(ms.prepare(merged).study, covariates="age").take(np.arange(50))
    assert design.for_block("pos").nuisance.names == ["batch (pos)", "run order (pos)", "age"]
    assert design.for_block("neg").nuisance.names == ["batch (neg)", "age"]
    assert design.nuisance.names == ["batch (neg)", "batch (pos)", "run order (pos)", "age"]


@pytest.mark.parametrize("curve", [lambda at: 4 * at, lambda at: 5 * np.exp(-4 * at), lambda at: 2 * np.sin(6 * at)])
def test_drift_makes_no_hits_where_cases_tend_to_run_later(curve):
    order = pd.Series(GROUP + np.random.default_rng(0).normal(0, 0.7, 60)).rank().to_numpy()
    study = study_of(curve(order / 60), run_order=order)
    assert n_hits(study) == 0
    assert n_hits(study, recipe=ms.Recipe(adjust_batch=False)) > 3


def test_groups_run_one_after_the_other_are_adjusted_only_for_drift_that_shows():
    order = np.arange(60)
    without_drift = [design_of(study_of(seed=seed, run_order=order)).decisions[0].code for seed in range(20)]
    assert without_drift.count("run_order_confounded") >= 15  # the test for drift has a level of 10%
    drifting = study_of(order / 30, run_order=order)
    assert [each.code for each in design_of(drifting).decisions] == ["run_order_adjusted"]


def test_visits_that_were_run_side_by_side_keep_their_difference():
    visit, order = np.arange(60) % 2, np.arange(60)
    study = study_of(order / 30, group=visit, subject=order // 2, run_order=order)
    study.intensities.iloc[:, :5] += 2 * visit[:, None]
    assert n_hits(study) >= 5
    nuisance = design_of(study).nuisance
    assert (nuisance.columns.groupby(order // 2).nunique() == 1).all(axis=None)
    assert len(nuisance.drift) == 2


def test_subjects_that_are_run_twice_in_the_same_order_are_not_mistaken_for_drift():
    order, verdicts = np.arange(60), []
    for seed in range(10):
        study = study_of(seed=seed, subject=order % 30, run_order=order)
        study.intensities.iloc[:] += np.random.default_rng(seed + 10).normal(0, 2, (30, 60))[order % 30]
        verdicts.append(design_of(study).decisions[0].code)
    assert verdicts.count("run_order_confounded") >= 7


def test_drift_that_qcs_corrected_is_not_adjusted_for_again():
    study = ms.datasets.simulate_study(n_features=20)
    assert design_of(ms.prepare(study).study).nuisance.names == ["batch"]
    assert design_of(ms.prepare(study, ms.Recipe(drift=False)).study).nuisance.names == ["batch", "run_order"]


def test_new_samples_have_the_average_drift():
    study = study_of(run_order=np.random.default_rng(0).permutation(60))
    assert not design_of(study).nuisance.encode(study.samples[["group"]]).any()


@pytest.mark.parametrize("df", [1, 2, 5])
def test_the_spline_spans_the_natural_cubic_splines(df):
    """The truncated power basis is that of Hastie, Tibshirani and Friedman 2009, equations 5.4 and 5.5."""
    x, knots = np.linspace(0, 1, 40), np.linspace(0, 1, df + 1)
    cubes = np.maximum(x[:, None] - knots[:-1], 0) ** 3 / (1 - knots[:-1])
    expected = np.column_stack([x, cubes[:, :-1] - cubes[:, -1:]])
    model = FixedEffects([], natural_spline(pd.Series(x, name="order"), df).to_numpy())
    assert model.rank == df + 1
    assert np.abs(model.residuals(expected)).max() < 1e-9


@given(st.integers(0, 999), st.lists(st.integers(1, 9), max_size=3), st.integers(0, 2))
def test_absorbing_a_factor_gives_the_residuals_and_rank_of_the_dense_model(seed, sizes, n_quantities):
    rng = np.random.default_rng(seed)
    factors, quantities = [rng.integers(size, size=25) for size in sizes], rng.normal(size=(25, n_quantities))
    factors += [codes // 2 for codes in factors[:1]]
    dense = np.column_stack([np.ones(25), quantities, *(np.eye(9)[codes] for codes in factors)])
    values, model = rng.normal(size=(25, 3)), FixedEffects(factors, quantities)
    assert model.rank == np.linalg.matrix_rank(dense)
    assert model.residuals(values) == pytest.approx(values - dense @ np.linalg.lstsq(dense, values, 1e-10)[0], abs=1e-8)


def peak_memory(n_samples):
    """Of the design, its shuffles and the audit, with a plate for every 30 samples and two visits a subject."""
    row, rng = np.arange(n_samples), np.random.default_rng(0)
    columns = {"plate": rng.permutation(n_samples) // 30, "subject": row // 2, "visit": row % 2, "street": row // 8}
    study = study_of(group=row // 2 % 2, n_features=6, run_order=rng.permutation(n_samples), **columns)
    tracemalloc.start()
    design_of(study).null_scheme(row // 2 % 2).draw(2, rng)
    ms.audit(study, ["group", "visit"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_memory_is_linear_in_the_subjects_and_batches():
    peak_memory(200)  # imports
    assert peak_memory(4800) < 5 * peak_memory(1200)
