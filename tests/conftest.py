"""What the tests need from outside. Where it is missing they skip, which CI allows only for Bioconductor."""

import os
import shutil
from functools import cache

import pytest
from hypothesis import settings

from tests.studies import SHARED

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@cache
def _has_r(*packages):
    from metabostat import r

    return all(r.available(package) for package in packages)


R_PACKAGES = (
    "logistf",
    "metafor",
    "penalized",
    "car",
    "pls",
    "glmnet",
    "lmerTest",
    "emmeans",
    "pROC",
    "survival",
    "ranger",
    "reticulate",
    "testthat",
    "tibble",
    "rmarkdown",
)
FROM_BIOCONDUCTOR = ("ropls", "summarized_experiment")
NEEDS = {
    "realdata": ("the public studies in ../shared", lambda: (SHARED / "data").is_dir()),
    "r": ("R with the packages of environment.yml", lambda: _has_r(*R_PACKAGES)),
    "ropls": ("the Bioconductor package ropls", lambda: _has_r("ropls")),
    "summarized_experiment": ("the Bioconductor package SummarizedExperiment", lambda: _has_r("SummarizedExperiment")),
    "browser": ("Chromium on PATH", lambda: shutil.which("chromium") is not None),
}


def pytest_runtest_setup(item):
    for marker, (what, present) in NEEDS.items():
        if item.get_closest_marker(marker) and not present():
            if os.environ.get("METABOSTAT_REQUIRE_ALL") and marker not in FROM_BIOCONDUCTOR:
                pytest.fail(f"needs {what}", pytrace=False)
            pytest.skip(f"needs {what}")


@pytest.fixture
def no_figures(monkeypatch):
    """Figures take most of the time of saving, so a test of tables or text leaves them blank."""
    from metabostat.report.figures import Drawing

    def blank(charts, folder):
        return {chart.name: Drawing(b"", (1, 1), "", []) for chart in charts}

    monkeypatch.setattr("metabostat.report.folder.write_figures", blank)
