"""A quick, seeded part of the calibration of sets. `make calibrate` runs all of it."""

from benchmarks.calibration.areas import enrichment
from benchmarks.calibration.tables import judge


def test_correlated_sets_keep_their_rate_where_fisher_does_not():
    judged = judge(enrichment.false_sets, enrichment.NULL[1], 100, n_jobs=1)
    assert judged.broken == []
    assert judged.first["Fisher, hits at p < 0.05"].mean() > 0.1
