"""A kind of result that only the tests know, with a report made of the shared pieces."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

import metabostat as ms
from metabostat.core.names import display_names
from metabostat.core.result import Result
from metabostat.report.contents import shared
from metabostat.report.document import Chart, Document, Section, Sheet, document_of
from metabostat.report.evidence import Evidence
from metabostat.report.profiles import Profiles, profiles_of

COMPOUNDS = ["Citrate", "</script><b>x", "Alanine", "Alanine"]


@dataclass(frozen=True, repr=False)
class Screen(Result):
    study: ms.Study
    tests: pd.DataFrame
    against: str
    within: tuple = ()
    call = "screen"
    headline = ("Something was found.",)
    decisions = ("The <batch> was adjusted for.",)
    notes = ()
    settings: dict = field(default_factory=dict)


def screen(n_samples=24, n_features=30, against="group", within=()):
    rng = np.random.default_rng(0)
    ids = pd.Index([f"M{number}" for number in range(n_features)])
    values = pd.DataFrame(rng.normal(10, 1, (n_samples, n_features)), [f"s{row}" for row in range(n_samples)], ids)
    sheet = pd.DataFrame(
        {"group": np.resize(["a", "b"], n_samples), "age": rng.uniform(20, 70, n_samples)}, values.index
    )
    sheet["time"] = np.resize(np.repeat(["early", "late", "later"], 2), n_samples)
    values.iloc[1::2, :4] += 3
    values.iloc[[0, 2], 0] = np.nan
    features = pd.DataFrame({"mz": rng.uniform(100, 900, n_features).round(4)}, ids)
    features["compound"] = pd.Series(COMPOUNDS, ids[:4])
    p = np.sort(rng.uniform(size=n_features)) ** 3
    tests = pd.DataFrame({"estimate": rng.uniform(size=n_features), "p": p, "q": p, "hit": ids.isin(ids[:4])}, ids)
    return Screen(ms.Study(values, sheet, features, intensity_scale="log2"), tests, against, within)


@profiles_of.register
def _profiles(result: Screen, factor=None):
    study = result.study
    return Profiles(
        study.intensities, study.samples[result.against], "log2", study.features, study.samples[list(result.within)]
    )


@document_of.register
def _report(result: Screen):
    tests, names = result.tests, display_names(result.study.features)
    evidence = Evidence.of_tests("group", tests, names)
    charts = [
        Chart("volcano", "", partial(ms.plot.volcano, evidence)),
        Chart("box_plot", "", partial(ms.plot.box_plot, result, "citrate")),
        Chart("heat_map", "", partial(ms.plot.heat_map, result)),
    ]
    return Document(
        "A screen",
        result.headline,
        "found",
        [Section("Markers", [shared.feature_table(tests, result, "", "markers", {}), charts])],
        [Sheet("markers", "", tests)],
        methods=["Screened [@Doe J (2001). Screens. J Scr 1:2.] with FDR control [@fdr]."],
        decisions=result.decisions,
        evidence=[evidence],
        profiles=profiles_of(result),
    )
