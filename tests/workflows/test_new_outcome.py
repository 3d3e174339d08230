"""A new kind of outcome is one file. This one defines a censored time, and runs it through a comparison."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.stats import somersd
from sklearn.base import BaseEstimator

import metabostat as ms
from metabostat.core.metrics import Metric
from metabostat.core.outcome import Outcome


def concordance(risk, truth, all_truth):
    time, event = truth[..., 0], truth[..., 1]
    comparable = (time[..., :, None] < time[..., None, :]) * event[..., :, None]
    ordered = (1 + np.sign(risk[..., :, None, 0] - risk[..., None, :, 0])) / 2
    return (comparable * ordered).sum(axis=(-2, -1)) / comparable.sum(axis=(-2, -1))


def excess_events(y):
    """Martingale residuals under a constant hazard."""
    time, event = y[..., :1], y[..., 1:]
    return event - time * event.sum(axis=-2, keepdims=True) / time.sum(axis=-2, keepdims=True)


class RiskScore(BaseEstimator):
    def fit(self, X, y):
        self.weights_ = (np.asarray(X) - np.asarray(X).mean(axis=0)).T @ excess_events(y)[:, 0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.weights_


@dataclass(frozen=True)
class CensoredTime(Outcome):
    kind = "a censored time"
    metrics = (Metric("concordance", "C", "C is the share of pairs in order.", 0.5, concordance, by_ranks=True),)

    @property
    def default_arms(self):
        return {"risk": RiskScore()}

    def strata(self, y):
        return y[..., 1].astype(int)

    def as_numbers(self, y):
        return excess_events(y)

    def truth(self, y):
        return y

    def describe(self):
        return f"There were {self.y[:, 1].sum():.0f} events."


@dataclass(frozen=True)
class TimeColumns:
    time: str
    event: str

    def read(self, study):
        table = study.samples[[self.time, self.event]].sort_index()
        return CensoredTime(table.to_numpy(dtype=float), ids=table.index, name=self.time)


def cohort(log_hazard_ratio, censored_at):
    rng, ids = np.random.default_rng(0), [f"s{row:02d}" for row in range(60)]
    logs = pd.DataFrame(rng.normal(size=(60, 12)), ids).add_prefix("f")
    time = rng.exponential(np.exp(-log_hazard_ratio * logs["f3"]))
    sheet = pd.DataFrame({"time": time.clip(max=censored_at), "event": (time <= censored_at).astype(int)}, ids)
    return ms.Study(20 + logs, sheet, intensity_scale="log2")


def compare(study, **options):
    columns = TimeColumns("time", "event")
    return ms.compare_methods(study, outcome=columns, n_permutations=39, n_repeats=1, n_folds=3, n_jobs=1, **options)


def test_it_has_its_own_metric_permutation_test_and_report(tmp_path):
    study = cohort(1.5, censored_at=2)
    result = compare(study)
    checked = result.validation["risk"]
    assert result.summary.loc["risk", "concordance"] == pytest.approx(checked.tested)
    assert "q2" not in result.summary
    assert checked.null.mean() == pytest.approx(0.5, abs=0.03)
    assert (result.p, result.evidence) == (1 / 40, True)
    assert result.markers.index[0] == "f3"
    assert 'Rising with "time": "f3".' in result.headline

    ms.save(result, tmp_path / "report")
    page = (tmp_path / "report" / "report.html").read_text()
    assert "held-out C" in page
    assert f"There were {study.samples['event'].sum()} events." in page
    assert "Q²" not in page


def test_its_metric_is_the_mean_over_the_folds():
    study = cohort(0, censored_at=np.inf)
    result = compare(study)
    folds = result.predictions.assign(time=study.samples["time"]).groupby(result.folds[0])
    expected = np.mean([(1 - somersd(fold["time"], fold["risk"]).statistic) / 2 for _, fold in folds])
    assert result.summary.loc["risk", "concordance"] == pytest.approx(expected)
    assert result.evidence is False


def test_an_arm_without_a_model_for_it_is_refused():
    with pytest.raises(ms.InputError, match="SVM has no model for this outcome, which is a censored time"):
        compare(cohort(0, censored_at=2), arms=["svm"])
