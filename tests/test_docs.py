"""The Python examples of the README and of each page run, top to bottom, in an empty folder."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


def case(page):
    needs_r = re.search(r'ms\.r\.|ms\.crosscheck|engine="r"', examples(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.r] if needs_r else [])


@pytest.mark.parametrize("page", [case(page) for page in PAGES if examples(page)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    exec(compile(examples(page), page.name, "exec"), names)
    assert names["ms"].__name__ == "metabostat"
