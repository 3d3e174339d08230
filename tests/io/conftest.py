import pytest


@pytest.fixture
def write(tmp_path):
    """Save text, or bytes, in the test's folder."""

    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return save
