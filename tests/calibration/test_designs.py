from benchmarks.calibration.areas.designs import Experiment, batches, false_findings
from benchmarks.calibration.tables import repeat


def test_a_confounded_batch_makes_no_finding():
    found = repeat(false_findings, Experiment("batches", batches), 100, n_jobs=1)
    assert found.sum().max() <= 11  # the 99.5% point at a rate of 5%
