"""The permutation tests of `compare_methods` and `build_panel` for a survival time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import metabostat as ms
from benchmarks.calibration.tables import Table

N_FEATURES = 20
AGE_DOUBLES_HAZARD = 8.0


@dataclass(frozen=True)
class FollowUp:
    """A cohort whose features say nothing of the hazard, beyond what `flaw` gives them in common with it."""

    n_events: int = 40
    n_samples: int = 120
    flaw: str = ""

    def __str__(self):
        return ", ".join(filter(None, [f"{self.n_events} of {self.n_samples}", self.flaw]))

    @property
    def outcome(self):
        return ms.Survival("exit", "event", "age") if self.flaw == "age scale" else ms.Survival("time", "event")

    @property
    def covariates(self):
        return ["age"] * (self.flaw == "age as a covariate")

    def draw(self, seed):
        rng, n = np.random.default_rng([seed, self.n_samples]), self.n_samples
        values, age = rng.normal(size=(n, N_FEATURES)), rng.uniform(40, 70, n)
        growth = np.log(2) / AGE_DOUBLES_HAZARD
        until_event, until_loss, sheet = rng.exponential(size=n), rng.exponential(size=n), pd.DataFrame({"age": age})
        if "age" in self.flaw:  # Gompertz's hazard
            until_event, until_loss = np.log1p(until_event * np.exp(-growth * (age - 70))) / growth, 20 * until_loss
            values += np.outer((age - 55) / 9, rng.normal(0, 0.7, N_FEATURES))
        elif self.flaw == "censoring follows the features":
            until_loss *= np.exp(values[:, :4].sum(axis=1) / 2)
        elif self.flaw == "a batch leans to the events":
            sheet["batch"] = rng.integers(3, size=n)
            until_event /= 1 + 3 * (sheet["batch"].to_numpy() == 0)
            values += rng.normal(size=(3, N_FEATURES))[sheet["batch"]]
        elif self.flaw == "skewed":
            values = np.exp(values)
        until_loss *= np.sort(until_event / until_loss)[self.n_events - 1 : self.n_events + 1].mean()
        time = np.minimum(until_event, until_loss)
        sheet = sheet.assign(time=time, exit=age + time, event=until_event < until_loss)
        return ms.Study(pd.DataFrame(12 + values).add_prefix("f"), sheet, intensity_scale="log2")


def false_evidence(setting, seed):
    study = setting.draw(seed)
    options = {"outcome": setting.outcome, "n_permutations": 19, "n_folds": 3, "n_repeats": 1, "n_jobs": 1}
    arms = {"ridge": "ridge", "cox": "lasso"}
    compared = ms.compare_methods(
        study, covariates=setting.covariates, arms=arms, n_bootstraps=0, random_state=seed, **options
    )
    panel = ms.build_panel(study, clinical=setting.covariates, max_features=3, random_state=seed, **options)
    return {"comparison*": compared.evidence, "panel*": panel.evidence}


FLAWS = ("", "age as a covariate", "age scale", "censoring follows the features", "a batch leans to the events")
SETTINGS = [*(FollowUp(flaw=flaw) for flaw in FLAWS), FollowUp(15, 300, "skewed")]
TABLES = [Table("survival", false_evidence, SETTINGS)]
