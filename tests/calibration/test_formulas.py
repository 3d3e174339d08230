"""A quick, seeded part of the calibration of `fit_features`."""

from benchmarks.calibration.areas import formulas
from benchmarks.calibration.tables import judge, repeat


def test_a_small_noisy_group_keeps_the_rate_that_lm_breaks():
    judged = judge(formulas.null_term, formulas.NOISY, 100, n_jobs=1)
    assert judged.broken == []
    assert judged.first["as written"].mean() > 0.3


def test_serial_correlation_is_allowed_for():
    found = repeat(formulas.null_visits, formulas.SERIAL, 40, n_jobs=1).sum()
    assert found["any hit: group:time*"] <= 5 < found["as written: group:time"]
