"""The examples of the README, of each page and of each public docstring run, each in an empty folder."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import metabostat as ms

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NAMESPACES = {"ms": ms, "ms.plot": ms.plot, "ms.r": ms.r, "ms.preprocess": ms.preprocess, "ms.datasets": ms.datasets}


def public_objects():
    """Each public function and class, under the first name that it has."""
    names = {}
    for prefix, module in NAMESPACES.items():
        for name in module.__all__:
            if callable(found := getattr(module, name)):
                names.setdefault(found, f"{prefix}.{name}")
    return {name: found for found, name in names.items()}


PUBLIC = public_objects()


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


def case(value, name, code):
    needs_r = re.search(r'ms\.r\.|ms\.crosscheck|engine="r"', code)
    return pytest.param(value, id=name, marks=[pytest.mark.r] if needs_r else [])


def page_case(page):
    return case(page, page.relative_to(ROOT).as_posix(), examples(page))


def docstring_case(name):
    return case(name, name, "".join(re.findall(r"^ *(?:>>>|\.\.\.) .*", PUBLIC[name].__doc__ or "", re.MULTILINE)))


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", [page_case(page) for page in PAGES if examples(page)])
def test_the_examples_run(page):
    names = {"__name__": "__main__"}
    exec(compile(examples(page), page.name, "exec"), names)
    assert names["ms"].__name__ == "metabostat"


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("name", [docstring_case(name) for name in PUBLIC])
def test_a_public_docstring_has_an_example_that_gives_what_it_shows(name):
    found = doctest.DocTestFinder().find(PUBLIC[name], name, globs={})
    assert any(test.examples for test in found if test.name == name), f"{name} has no example"
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert sum(runner.run(test).failed for test in found) == 0


def test_every_public_function_says_what_it_returns():
    functions = {name: found for name, found in PUBLIC.items() if not inspect.isclass(found)}
    assert [name for name, found in functions.items() if "Returns" not in found.__doc__] == []


def test_the_reference_shows_every_public_name():
    paths = re.findall(r"^::: (\S+)\.(\w+)$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.MULTILINE)
    shown = {getattr(importlib.import_module(module), name) for module, name in paths}
    assert [name for name, found in PUBLIC.items() if found not in shown] == []
