"""A quick, seeded part of the calibration of sets. `make calibrate` runs all of it."""

import numpy as np

import metabostat as ms
from benchmarks.calibration.areas import enrichment
from benchmarks.calibration.tables import judge


def test_correlated_sets_keep_their_rate_where_fisher_does_not():
    judged = judge(enrichment.false_sets, enrichment.NULL[1], 100, n_jobs=1)
    assert judged.broken == []
    assert judged.first["Fisher, hits at p < 0.05"].mean() > 0.1


def test_the_calibration_measures_what_enrich_reports():
    setting, sets = enrichment.NULL[2], {str(i): enrichment.NAMES[list(own)] for i, own in enumerate(enrichment.SETS)}
    result = ms.compare_methods(setting.study(3), "group", arms=["opls_uv"], n_permutations=0, n_repeats=1, n_jobs=1)
    table = ms.enrich(result, sets, n_permutations=enrichment.N_SHUFFLES, random_state=3)
    np.testing.assert_allclose(table["q"].sort_index(), enrichment.q_values(setting, 3)[0])
