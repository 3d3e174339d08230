from pathlib import Path

import pytest

import metabostat as ms


@pytest.fixture(scope="session")
def oracle():
    return ms.r.source(Path(__file__).with_name("oracle.R"))
