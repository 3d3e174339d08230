"""The worked examples run as a user would run them."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from metabostat import r

pytestmark = pytest.mark.r
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def test_python_to_r_and_back(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / "python_to_r.py"))
    results, study = pd.read_csv("results.csv", index_col=0), r.read_rds("study.rds")
    sheet = study.samples.assign(y=np.log2(study.observed[results.index[0]]), case=study.samples["group"] == "case")
    expected = smf.ols("y ~ case + batch", sheet).fit().params["case[T.True]"]
    assert results["adjusted_effect"].iloc[0] == pytest.approx(expected)
    assert results["adjusted_q"].notna().all()
