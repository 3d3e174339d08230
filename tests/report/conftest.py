import pytest

import metabostat as ms
from tests import reports


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """The folder of one of the results in tests/reports.py, written once."""
    root = tmp_path_factory.mktemp("saved")
    return lambda name: root / name if (root / name).exists() else ms.save(getattr(reports, name)(), root / name)
